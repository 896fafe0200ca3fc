"""Deep's models and poolings on Brodatz's training tiles: `python -m benchmarks.deep [--write]`.

TEXTUREKIT_DATA names the directory that contains brodatz.tar.gz.
"""

import argparse

import numpy as np

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import get_data_directory
from benchmarks.leaderboard import measure_ms_per_image

SMALL = "deep:model=convnext_atto.d2_in1k"
SPECS = [
    "deep:half=true",
    SMALL,
    f"{SMALL},negative=false",
    f"{SMALL},negative=false,pooling=mean",
    f"{SMALL},negative=false,pooling=mean,std",
    f"{SMALL},negative=false,layers=stages.0,stages.1,stages.2,stages.3",
    "deep:model=resnet18.tv_in1k,negative=false",
    "deep:model=efficientnet_b0.ra_in1k,negative=false",
    "deep:model=mobilenetv3_large_100.ra_in1k,negative=false",
]


def make_nonadjacent_folds(class_count):
    """Split tiles so that train and test do not touch: adjacent tiles are too easy to match."""
    row, column = np.divmod(np.tile(np.arange(12), class_count), 5)
    splits = [
        (column <= 1, column >= 3),
        (column >= 3, column <= 1),
        (column == 0, column >= 2),
        (column == 4, column <= 2),
        (row == 0, row == 2),
        (row == 2, row == 0),
    ]
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in splits]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", action="store_true", help="add the time, on an idle machine")
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments = parser.parse_args()
    data = tk.datasets.load("brodatz", get_data_directory() / "brodatz.tar.gz")
    data, rows = data.subset(data.splits[0].train), []
    for spec in SPECS:
        deep = tk.make_descriptor(spec)
        scores = tk.evaluate(
            data, deep, "linear", cv=make_nonadjacent_folds(len(data.classes))
        ).table
        accuracy = 100 * np.average(scores["accuracy"], weights=scores["n_test"])
        time = [f"{measure_ms_per_image(deep):.1f}"] if arguments.time else []
        rows.append([f"`{spec}`", str(deep.n_features), f"{accuracy:.2f}", *time])
    header = ["Setting", "Length", "Accuracy, %", *["ms per image"] * arguments.time]
    text = pages.format_table(header, rows)
    if arguments.time:
        text += f"\n\n{pages.describe_machine('torch', 'timm')}"
    print(text)
    if arguments.write:
        pages.write_section("descriptors/deep.md", "choice", text)


if __name__ == "__main__":
    main()
