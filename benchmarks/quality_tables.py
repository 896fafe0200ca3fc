"""Write the calibration and retrieval tables of docs/quality.md.

python -m benchmarks.quality_tables --iqa FOLDER --brodatz PATH
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import texturekit as tk
from benchmarks import pages
from texturekit import quality
from texturekit.descriptors.distances import pairwise_distances
from texturekit.descriptors.stsim import STSIM

OFFICIAL = Path(__file__).parents[1] / "tests" / "golden" / "official-scores.csv"
DIGITS = {"psnr": 2, "ssim": 4, "entropy": 4, "piqe": 2, "niqe": 3, "brisque": 2}
WRAPPED = ("piqe", "niqe", "brisque")
# The four corners of each image's 5 x 5 tiles, as far apart as tiles can be.
CORNERS = (0, 4, 20, 24)


def build_calibration_table(directory: Path) -> str:
    official = pd.read_csv(OFFICIAL, index_col=0)
    names = [*DIGITS, *(f"pyiqa:{name}" for name in WRAPPED)]
    scores = quality.score(
        directory / "distorted",
        names,
        directory / "reference",
        weights=directory / "weights",
        device="cpu",
    )
    rows = []
    for name, digits in DIGITS.items():
        original = official.loc[name].to_numpy()
        rows.append([f"**{name}**", "original", *(f"{v:.{digits}f}" for v in original), ""])
        for source, column in ("texturekit", name), ("pyiqa alone", f"pyiqa:{name}"):
            if column in scores:
                values = [*scores[column], np.abs(scores[column] - original).max()]
                rows.append(["", source, *(f"{value:.{digits}f}" for value in values)])
    table = pages.format_table(["Metric", "Code", *official.columns, "Largest gap"], rows)
    return f"{table}\n\n{pages.describe_machine('pyiqa', 'torch', 'scikit-image')}"


def score_all_pairs(metric, tiles) -> np.ndarray:
    scores = np.zeros((len(tiles), len(tiles)))
    for i, j in itertools.combinations(range(len(tiles)), 2):
        scores[i, j] = scores[j, i] = metric(tiles[i], tiles[j])
    return scores


def compute_precisions(similarity: np.ndarray, labels: np.ndarray) -> list[str]:
    """Precision at one, and mean average precision, with each tile left out of its own search."""
    np.fill_diagonal(similarity, -np.inf)
    is_relevant = labels[np.argsort(-similarity, axis=1, kind="stable")[:, :-1]] == labels[:, None]
    precisions = is_relevant.cumsum(axis=1) / np.arange(1, len(labels))
    average = (precisions * is_relevant).sum(axis=1) / is_relevant.sum(axis=1)
    return [f"{100 * value.mean():.1f}" for value in (is_relevant[:, 0], average)]


def build_retrieval_table(path: Path) -> str:
    data = tk.datasets.load("brodatz", path)
    indices = np.concatenate([np.flatnonzero(data.labels == c)[[*CORNERS]] for c in data.classes])
    tiles, labels = [data.read(index) for index in indices], data.labels[indices]
    similarities = {
        "PSNR": score_all_pairs(quality.psnr, tiles),
        "SSIM": score_all_pairs(quality.ssim, tiles),
        "STSIM-1": quality.stsim_matrix(tiles, variant=1),
        "STSIM-2": quality.stsim_matrix(tiles),
        "STSIM-M": -pairwise_distances(STSIM().transform(tiles), metric="standardised"),
    }
    rows = [[name, *compute_precisions(values, labels)] for name, values in similarities.items()]
    return pages.format_table(["Metric", "Precision at 1 (%)", "Mean average precision (%)"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iqa", type=Path, help="a directory of distorted, reference and weights")
    parser.add_argument("--brodatz", type=Path, help="the Brodatz directory or archive")
    arguments = parser.parse_args()
    if not (arguments.iqa or arguments.brodatz):
        parser.error("give --iqa, --brodatz or both")
    if arguments.iqa:
        pages.write_section("quality.md", "calibration", build_calibration_table(arguments.iqa))
    if arguments.brodatz:
        pages.write_section("quality.md", "retrieval", build_retrieval_table(arguments.brodatz))


if __name__ == "__main__":
    main()
