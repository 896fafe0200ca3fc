"""DWT against Laws against multi-resolution Laws masks, after Dash and Jena (2017).

python laws_wavelets.py BRODATZ VISTEX [--out all.csv]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

import texturekit as tk

WAVELETS, LEVELS = ("db1", "db4", "db8", "coif1", "coif4", "sym2"), (1, 2, 3)
MASK_SETS, ENERGIES = (15, 25), ("mean", "absolute", "std")
PAPER = {"normalize": "raw", "entropy": "pointwise"}


def generate_descriptors():
    """Yield each descriptor, with the name of its row in the summary."""
    for wavelet, level in product(WAVELETS, LEVELS):
        yield "DWT", tk.DWT(wavelet, level)
    for n_filters, energy in product(MASK_SETS, ENERGIES):
        yield f"Laws, {n_filters}, {energy}", tk.Laws(n_filters, energy=energy, **PAPER)
        for wavelet, level in product(WAVELETS, LEVELS):
            mrlm = tk.MRLM(n_filters, energy=energy, wavelet=wavelet, level=level, **PAPER)
            yield f"MRLM, {n_filters}, {energy}", mrlm.set_params(window_unit="coefficients")
    wide_window = tk.MRLM(window_unit="coefficients")
    for default in (tk.DWT(), tk.DWT(magnitudes=True), tk.Laws(), tk.MRLM(), wide_window):
        yield repr(default), default


def generate_splits(data, class_count):
    """The paper names neither its classes nor its training tiles, so draw both."""
    by_area = np.isin(np.arange(len(data)), data.splits[0].train)
    for seed in range(20):
        random = np.random.default_rng(seed)
        selected = np.isin(data.labels, random.choice(data.classes, class_count, replace=False))
        shuffled = by_area.copy()
        for label in data.classes:
            shuffled[data.labels == label] = random.permutation(by_area[data.labels == label])
        yield "by area", selected & by_area, selected & ~by_area
        yield "random tiles", selected & shuffled, selected & ~shuffled


def run_study(name, path, class_count):
    data = tk.datasets.load(name, path)
    tiles, labels = [data.read(index) for index in range(len(data))], data.labels
    splits = list(generate_splits(data, class_count))
    for method, descriptor in generate_descriptors():
        setting = " ".join(repr(descriptor).split())
        features = descriptor.set_params(n_jobs=-1).transform(tiles)  # Once, for all draws.
        for split, train, test in splits:
            model = tk.NearestNeighbours().fit(features[train], labels[train])
            yield name, split, method, setting, 100 * model.score(features[test], labels[test])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("brodatz", help="a directory or archive of the Brodatz images")
    parser.add_argument("vistex", help="a directory or archive of at least 25 VisTex images")
    parser.add_argument("--out", help="a CSV file for the accuracy of every setting")
    arguments = parser.parse_args()
    rows = [
        *run_study("brodatz", arguments.brodatz, 24),
        *run_study("vistex", arguments.vistex, 25),
    ]
    runs = pd.DataFrame(rows, columns=["data", "split", "method", "setting", "accuracy"])
    means = runs.pivot_table("accuracy", ["method", "setting"], ["data", "split"]).round(2)
    print("Mean accuracy (%) over 20 draws, at each method's best wavelet and level")
    print(means.groupby("method").max().to_string())
    if arguments.out:
        means.to_csv(arguments.out)
