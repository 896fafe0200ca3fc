"""`texturekit quality`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from texturekit.cli import options
from texturekit.cli.terminal import format_score, print_status, print_table, print_value_range

if TYPE_CHECKING:
    import pandas as pd

_MAX_PRINTED_IMAGES = 30


def run_quality(
    inputs: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Directories (one set each) or image files.")
    ],
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metric",
            "-m",
            metavar="NAME",
            help="mse, psnr, correlation, ssim, stsim1, stsim, entropy, gradient, piqe, niqe, "
            "brisque, all, or any of pyiqa's. May be repeated. By default entropy and gradient, "
            "or psnr, ssim and stsim with a reference.",
        ),
    ] = None,
    reference: Annotated[
        Path | None,
        Option(
            "--reference",
            "-r",
            metavar="PATH",
            help="A directory whose files are paired by name, or one image for all.",
        ),
    ] = None,
    out: options.Out = None,
    plot: options.Plot = None,
    value_range: options.ValueRange = None,
    weights: options.Weights = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = -1,
) -> None:
    """Score the quality of images, and compare sets of them."""
    options.check_comparison_outputs(out, plot, overwrite)
    explicit_range = options.parse_range(value_range)

    from texturekit import quality, report
    from texturekit.quality.set_comparison import flatten_scores, group_into_sets
    from texturekit.report.export import save_plot, save_table

    usable = [each.name for each in quality.list_metrics() if reference or not each.needs_reference]
    requested = [name.strip() for text in metrics or () for name in text.split(",")]
    names = [each for name in requested for each in (usable if name == "all" else [name])]
    scores = quality.score(
        group_into_sets(inputs),
        names or None,
        reference,
        value_range=explicit_range or "learn",
        weights=weights,
        device=device,
        n_jobs=jobs,
    )
    if out:
        save_table(flatten_scores(scores), out, overwrite)
    if plot:
        save_plot(report.plot_quality, scores, plot, overwrite)
    _print_scores(scores)
    print_value_range(scores.attrs["value_range"])
    if len(scores) > _MAX_PRINTED_IMAGES and not out:
        print_status("note: --out scores.csv writes the scores of each image")
    if written := [str(path) for path in (out, plot) if path]:
        print_status(f"Wrote {' and '.join(written)}.")


def _print_scores(scores: "pd.DataFrame") -> None:
    import numpy as np

    directions = scores.attrs["higher_is_better"].items()
    header = [f"{name} ({'higher' if higher else 'lower'})" for name, higher in directions]
    if len(scores) <= _MAX_PRINTED_IMAGES:
        rows = [[key[1], *map(format_score, values)] for key, *values in scores.itertuples()]
        print_table("Scores, and which way is better", ["image", *header], rows, 1)
    if len(scores) == 1:
        return

    def format_mean_and_std(column: "pd.Series[float]") -> str:
        has_std = column.count() > 1 and not np.isinf(column).any()
        text = format_score(column.mean()) + (f" ± {format_score(column.std())}" if has_std else "")
        return text + (f" (of {column.count():,})" if column.hasnans else "")

    rows = [
        [
            str(name),
            f"{len(group):,}",
            *(format_mean_and_std(column) for _, column in group.items()),
        ]
        for name, group in scores.groupby("set", sort=False)
    ]
    title = "Mean ± standard deviation, and which way is better"
    print_table(title, ["set", "images", *header], rows, 1)
