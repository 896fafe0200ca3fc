"""Accuracy on VisTex when only the test images are blurred: `python -m benchmarks.blur`."""

import numpy as np

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import get_data_directory

SPECS = [
    "lpq",
    "lpq:window=5",
    "lpq:window=9",
    "lpq:window=13",
    "lpq:window=5,7,9",
    "lpq:decorrelate=false",
    "signature",
]
BLURS = [f"blur:sigma={sigma}" for sigma in (0.5, 1, 1.5, 2)]


def score_specs(data, blurs, **options):
    """Return, per spec, the per cent correct without blur and then with each of `blurs`."""
    summary = tk.evaluate(data, SPECS, degradations=blurs, n_jobs=-1, **options).summary
    return {spec: 100 * summary.accuracy[summary.descriptor == spec].to_numpy() for spec in SPECS}


def main():
    data = tk.datasets.load("vistex", get_data_directory() / "vistex25.tar.gz")
    training = data.subset(np.flatnonzero(np.arange(len(data)) % 16 < 8))
    is_upper = np.arange(len(training)) % 8 < 4
    halves = np.flatnonzero(is_upper), np.flatnonzero(~is_upper)
    validation = score_specs(training, BLURS[1:2], cv=[halves, halves[::-1]])
    test = score_specs(data, BLURS)
    header = ["Descriptor", "Validation, sharp", "Validation, sigma 1", "Test, sharp"]
    header += [blur.replace("blur:sigma=", "Sigma ") for blur in BLURS]
    rows = [
        [f"`{spec}`", *(f"{x:.1f}" for x in (*validation[spec], *test[spec]))] for spec in SPECS
    ]
    print(table := pages.format_table(header, rows))
    pages.write_section("descriptors/lpq.md", "blur", table)


if __name__ == "__main__":
    main()
