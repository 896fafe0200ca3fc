"""Compare the readings of Laws and MRLM: `python -m benchmarks.laws_readings [--write]`.

TEXTUREKIT_DATA names a directory with brodatz.tar.gz and vistex25.tar.gz. The readings are
ranked by cross-validation on the training tiles alone.
"""

import argparse
import itertools
from pathlib import Path

import pandas as pd
from sklearn.model_selection import StratifiedKFold

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import get_data_directory

ARCHIVES = {"Brodatz": "brodatz.tar.gz", "VisTex": "vistex25.tar.gz"}
CHOICES = {
    "energy": ("absolute", "mean", "std"),
    "normalize": ("relative", "log", "raw", "minmax"),
    "entropy": ("shares", "pointwise"),
}
SECTIONS = {
    "readings": ([tk.Laws, tk.MRLM], CHOICES),
    "windows": ([tk.MRLM], {"window_unit": ("pixels", "coefficients")}),
}


def compute_accuracies(
    data: tk.Dataset, descriptors: dict[str, tk.Descriptor], cv: object
) -> pd.Series:
    results = tk.evaluate(data, descriptors, "1nn", cv=cv, metric="standardised")
    return 100 * results.summary.set_index("descriptor")["accuracy"]


def compare_readings(
    directory: Path, classes: list[type[tk.Descriptor]], choices: dict[str, tuple[str, ...]]
) -> list[list[str]]:
    readings = {
        " ".join(values): dict(zip(choices, values, strict=True))
        for values in itertools.product(*choices.values())
    }
    cv_scores, test_scores = {}, {}
    for name, archive in ARCHIVES.items():
        data = tk.datasets.load(name.lower(), directory / archive)
        training = data.subset(data.splits[0].train)
        for descriptor_class in classes:
            descriptors = {
                reading: descriptor_class(**settings) for reading, settings in readings.items()
            }
            column = f"{descriptor_class.__name__}, {name}"
            # Without shuffling, a fold consists of adjacent tiles, like the test split.
            cv_scores[column] = compute_accuracies(training, descriptors, StratifiedKFold(3))
            test_scores[column] = compute_accuracies(data, descriptors, None)
    ranking = pd.DataFrame(cv_scores).mean(axis=1).sort_values(ascending=False)
    lines = [[*(f"`{choice}`" for choice in choices), "Mean CV", *cv_scores]]
    for reading, score in ranking.items():
        cells = [
            f"{cv_scores[key][reading]:.1f} / {test_scores[key][reading]:.1f}" for key in cv_scores
        ]
        lines.append([*reading.split(), f"{score:.2f}", *cells])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    arguments = parser.parse_args()
    for section, (classes, choices) in SECTIONS.items():
        header, *lines = compare_readings(get_data_directory(), classes, choices)
        table = pages.format_table(header, lines)
        print(table, end="\n\n")
        if arguments.write:
            pages.write_section("descriptors/laws.md", section, table)


if __name__ == "__main__":
    main()
