"""Two papers' experiments on Kylberg's six-class subset: `python -m benchmarks.kylberg PATH`.

The tables are written into docs/papers/tiwari.md and docs/papers/dash-jena.md.
"""

import argparse
import runpy

import numpy as np

import texturekit as tk
from benchmarks import pages

# The text of Dash and Jena: accuracy on Brodatz and on VisTex.
DASH_JENA = {
    "DWT": ("90.71", "50.5"),
    "Laws, 15, mean": ("93.27", "57.0"),
    "Laws, 25, mean": ("95.83", "59.0"),
    "MRLM, 15, mean": ("95.83", "66.0"),
    "MRLM, 15, absolute": ("86.54", ""),
    "MRLM, 15, std": ("90.71", ""),
    "MRLM, 25, mean": ("96.79", "67.5"),
    "MRLM, 25, absolute": ("89.74", ""),
    "MRLM, 25, std": ("92.95", ""),
}


def compare_under_noise(path: str) -> str:
    """Return the table of Tiwari et al.'s experiment."""
    results = tk.evaluate(
        tk.datasets.load("kylberg-6class", path, size=256),
        ["sfta", "moments"],
        ["mlp-tiwari", "mlp"],
        cv="50/20/30",
        repeats=10,
        degradations="noise:psnr=40",
        degrade="all",
    )
    summary = results.summary.set_index(["classifier", "descriptor", "degradation"])
    columns = [
        (name, noise) for name in ("sfta", "moments") for noise in ("clean", "noise:psnr=40")
    ]
    rows = [["28 classes, published", "The paper's", '"Average accuracy"', "99", "97", "98", "95"]]
    for classifier, score, label in (
        ("mlp-tiwari", "one_vs_rest_accuracy", "One-vs-rest accuracy"),
        ("mlp-tiwari", "accuracy", "Accuracy"),
        ("mlp", "accuracy", "Accuracy"),
    ):
        cells = [f"{100 * summary[score][classifier, *column]:.1f}" for column in columns]
        rows.append(["6 classes", f"`{classifier}`", label, *cells])
    header = ["Kylberg", "Classifier", "Score", "SFTA", "SFTA, 40 dB", "Moments", "Moments, 40 dB"]
    pairs = results.comparisons.query("classifier == other_classifier == 'mlp-tiwari'")
    tests = "; ".join(
        f"{row.descriptor} leads by {100 * row.difference:.1f} points "
        f"{'clean' if row.degradation == 'clean' else 'at 40 dB'} (p = {row.p_adjusted:.2f})"
        for row in pairs.itertuples()
    )
    return f"{pages.format_table(header, rows)}\n\nPaired tests with `mlp-tiwari`: {tests}."


def compare_laws_methods(path: str) -> str:
    """Return the table of Dash and Jena's experiment, with settings chosen on the training set."""
    tiles = tk.datasets.load("kylberg-6class", path, tile=128)
    data = tiles.subset(slice(None, None, 16))  # The first of each patch's 16 tiles.
    example = runpy.run_path(str(pages.DOCS / "examples" / "laws_wavelets.py"))
    candidates = dict(enumerate(example["generate_descriptors"]()))
    descriptors = {str(index): descriptor for index, (_, descriptor) in candidates.items()}
    training = tk.evaluate(data.subset(data.splits[0].train), descriptors, cv="kfold", repeats=4)
    selected, cv_accuracies = {}, {}
    for row in training.summary.itertuples():  # The best first, and the earliest of equal ones.
        method, descriptor = candidates[int(row.descriptor)]
        selected.setdefault(method, descriptor)
        cv_accuracies.setdefault(method, row.accuracy)
    summary = tk.evaluate(data, selected).summary.set_index("descriptor")
    rows = []
    for method in dict.fromkeys(method for method, _ in candidates.values()):
        descriptor, row = selected[method], summary.loc[method]
        setting = f"{descriptor.wavelet}, {descriptor.level}" if "Laws" not in method else ""
        percentages = 100 * np.array([cv_accuracies[method], row["accuracy"]])
        name = f"`{method}`" if method.endswith(")") else method
        measured = [setting, *(f"{value:.1f}" for value in percentages)]
        rows.append([name, *DASH_JENA.get(method, ("", "")), *measured])
    header = [
        "Method",
        "Paper: Brodatz",
        "VisTex",
        "Kylberg: wavelet, level",
        "training CV",
        "test",
    ]
    return pages.format_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the directory or archive of the six-class subset")
    path = parser.parse_args().path
    for page, compare in ("tiwari", compare_under_noise), ("dash-jena", compare_laws_methods):
        print(table := compare(path), flush=True)
        pages.write_section(f"papers/{page}.md", "kylberg", table)


if __name__ == "__main__":
    main()
