"""Score descriptors on the available datasets: `python -m benchmarks.leaderboard [SPEC ...]`.

TEXTUREKIT_DATA names a directory of datasets. Results are stored in leaderboard.json, so a run
replaces only those that it measures. Then it rewrites the tables in the documentation.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import (
    get_data_directory,
    make_color_patches,
    make_patches,
    measure_best_times,
)
from texturekit.datasets.colors import has_color_images
from texturekit.descriptors.registry import BUILT_IN

RESULTS_PATH = Path(__file__).with_suffix(".json")
# Each dataset's title, and the name of its directory or archive.
DATASETS = {
    "outex-tc10": ("Outex TC10", "Outex_TC_00010"),
    "outex-tc12": ("Outex TC12", "Outex_TC_00012"),
    "brodatz": ("Brodatz", "brodatz"),
    "vistex": ("VisTex", "vistex25"),
    "kylberg": ("Kylberg", "kylberg"),
    "kth-tips": ("KTH-TIPS", "kth_tips_grey_200x200"),
}
NOISY_DATASET, NOISE, NOISY_TITLE = "outex-tc12", "noise:psnr=30", "TC12, 30 dB"
TRAINED = "linear", "mlp"
# The mean over the two lamps: Guo, Zhang and Zhang 2010, Table I, and Liu et al. 2016.
PUBLISHED = {
    "lbp": 64.57,
    "ltp": 62.99,
    "clbp": 91.30,
    "clbp:points=24,radius=3": 94.93,
    "clbp:points=8,16,24,radius=1,2,3": 95.37,
    "mrelbp": 99.58,
}
SPECS = [spec for spec in BUILT_IN | PUBLISHED if spec != "deep"]
SPECS += [f"signature:color_space={space}" for space in ("opponent", "rgb", "lab")]
SPECS += [f"{name}:color_space=opponent" for name in ("lbp", "ltp", "clbp")]


def iter_datasets(directory):
    for name, (_, stem) in DATASETS.items():
        paths = (directory / f"{stem}{suffix}" for suffix in ("", ".tar.gz", ".tar", ".zip"))
        if path := next(filter(Path.exists, paths), None):
            yield name, tk.datasets.load(name, path)


def score_dataset(name, data, specs):
    """Yield `(spec, column, classifier, per cent)`."""
    if not has_color_images(data) and not (specs := [s for s in specs if "color_space" not in s]):
        return
    # Trained classifiers do not beat 1-NN on Outex.
    classifiers = ["1nn"] if name.startswith("outex") else ["1nn", *TRAINED]
    noise = NOISE if name == NOISY_DATASET else None
    results = tk.evaluate(data, specs, classifiers, degradations=noise, n_jobs=-1, progress=True)
    for row in results.summary.itertuples():
        column = NOISY_TITLE if row.degradation == NOISE else DATASETS[name][0]
        yield row.descriptor, column, row.classifier, round(100 * row.accuracy, 2)


def measure_ms_per_image(descriptor):
    stack = (make_color_patches if descriptor.color_space else make_patches)(32, 128)
    descriptor.fit_transform(stack)
    with threadpool_limits(1):
        return round(
            1000 * measure_best_times(partial(descriptor.transform, stack))[0] / len(stack), 4
        )


def format_cell(value, format_spec=".2f"):
    return "" if value is None else format(value, format_spec)


def list_columns(entries, classifier):
    titles = [*(title for title, _ in DATASETS.values()), NOISY_TITLE]
    return [t for t in titles if any(t in entry.get(classifier, {}) for entry in entries.values())]


def rank_entries(entries, pairs):
    """Return each spec with its cell for each `(classifier, column)`, by descending mean."""
    rows = {
        spec: [entry.get(classifier, {}).get(column) for classifier, column in pairs]
        for spec, entry in entries.items()
    }
    measured = {spec: [value for value in row if value is not None] for spec, row in rows.items()}
    order = sorted(
        filter(measured.get, rows), key=lambda spec: -sum(measured[spec]) / len(measured[spec])
    )
    return [(spec, [format_cell(value) for value in rows[spec]]) for spec in order]


def format_color_table(entries):
    columns = list_columns(entries, "1nn")
    pairs = [(name, column) for column in columns for name in ("1nn", *TRAINED)]
    header = ["Descriptor", "Length", "ms per image", *(f"{c}, `{name}`" for name, c in pairs)]
    lines = [
        [
            f"`{spec}`",
            str(entries[spec]["length"]),
            format_cell(entries[spec].get("ms"), ".3g"),
            *cells,
        ]
        for spec, cells in rank_entries(entries, pairs)
    ]
    return pages.format_table(header, lines)


def write_tables(stored):
    entries = stored["descriptors"].copy()
    color = format_color_table({s: entries.pop(s) for s in list(entries) if "color_space" in s})
    columns = list_columns(entries, "1nn")
    header = ["Descriptor", "Length", "ms per image", *columns, "TC12, published"]
    lines = [
        [
            f"`{spec}`",
            str(entries[spec]["length"]),
            format_cell(entries[spec].get("ms"), ".3g"),
            *cells,
            format_cell(PUBLISHED.get(spec)),
        ]
        for spec, cells in rank_entries(entries, [("1nn", column) for column in columns])
    ]
    nearest = f"{pages.format_table(header, lines)}\n\n{stored.get('machine', '')}".strip()
    pairs = [(name, column) for column in list_columns(entries, TRAINED[0]) for name in TRAINED]
    header = ["Descriptor", *(f"{column}, `{name}`" for name, column in pairs)]
    trained = pages.format_table(
        header, [[f"`{spec}`", *cells] for spec, cells in rank_entries(entries, pairs)]
    )
    for section, text in {"nearest": nearest, "trained": trained, "color": color}.items():
        pages.write_section("leaderboard.md", section, text)
        print(text, end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", metavar="SPEC", help="by default all but deep")
    parser.add_argument("--dataset", action="append", choices=DATASETS, help="only this dataset")
    parser.add_argument("--only", choices=("accuracy", "time"), help="keep the other figures")
    arguments = parser.parse_args()
    directory = None if arguments.only == "time" else get_data_directory()
    specs = arguments.specs or SPECS
    stored = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {"descriptors": {}}
    for spec in specs:
        descriptor, entry = tk.make_descriptor(spec), stored["descriptors"].setdefault(spec, {})
        entry["length"] = descriptor.n_features
        if arguments.only != "accuracy":
            entry["ms"], stored["machine"] = (
                measure_ms_per_image(descriptor),
                pages.describe_machine("numpy", "numba"),
            )
    if directory:
        for name, data in iter_datasets(directory):
            if name in (arguments.dataset or DATASETS):
                for spec, column, classifier, accuracy in score_dataset(name, data, specs):
                    stored["descriptors"][spec].setdefault(classifier, {})[column] = accuracy
    RESULTS_PATH.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
    write_tables(stored)


if __name__ == "__main__":
    main()
