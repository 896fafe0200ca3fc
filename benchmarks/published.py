"""Outex TC12 against the published accuracies: `python -m benchmarks.published PATH`."""

import argparse

import texturekit as tk
from benchmarks import pages

SCALES = (8, 1), (16, 2), (24, 3)
# Guo, Zhang and Zhang 2010, Table I: per scale, under the tl84 and the horizon lamp.
GUO = {
    "S": [(65.46, 63.68), (82.26, 75.20), (85.04, 80.78)],
    "M": [(59.30, 62.77), (73.79, 72.40), (81.18, 78.65)],
    "M/C": [(72.38, 76.66), (86.94, 90.97), (90.74, 90.69)],
    "S_M/C": [(81.87, 82.52), (90.99, 91.08), (94.05, 92.40)],
    "S/M": [(82.75, 83.14), (90.55, 91.11), (93.58, 93.35)],
    "S/M/C": [(90.30, 92.29), (93.54, 93.91), (95.32, 94.53)],
}
GUO_LTP = [(62.56, 63.42), (85.20, 85.87), (92.59, 91.52)]


def compute_accuracies(data, descriptors):
    """Return each descriptor's 1-NN accuracy under the two lamps, in per cent."""
    named = {str(index): descriptor for index, descriptor in enumerate(descriptors)}
    table = tk.evaluate(data, named, n_jobs=-1).table.set_index(["descriptor", "split"])
    return [
        tuple(100 * table.accuracy[name, lamp] for lamp in ("tl84", "horizon")) for name in named
    ]


def compute_clbp_accuracies(data):
    """Return the measured accuracies in the structure of `GUO`."""
    cells = iter(
        compute_accuracies(data, [tk.CLBP(*s, components=name) for name in GUO for s in SCALES])
    )
    return {name: [next(cells) for _ in SCALES] for name in GUO}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the directory or archive of Outex TC12")
    data = tk.datasets.load("outex-tc12", path=parser.parse_args().path)
    measured = [
        (f"CLBP {name}", cells, GUO[name]) for name, cells in compute_clbp_accuracies(data).items()
    ]
    measured.append(
        ("LTP", compute_accuracies(data, [tk.LTP(*scale) for scale in SCALES]), GUO_LTP)
    )
    rows = []
    for name, *measured_and_published in measured:
        for title, cells in zip((f"**{name}**", "published"), measured_and_published, strict=True):
            rows.append([title, *(f"{tl84:.2f} / {horizon:.2f}" for tl84, horizon in cells)])
    table = pages.format_table(["tl84 / horizon", *map(str, SCALES)], rows)
    print(table)
    pages.write_section("papers/guo.md", "guo", table)


if __name__ == "__main__":
    main()
