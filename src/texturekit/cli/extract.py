"""`texturekit extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from texturekit._runtime.outputs import check_writable
from texturekit.cli import options
from texturekit.cli.terminal import print_status, print_value_range

DEFAULT_DESCRIPTORS = ["signature"]


def run_extract(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="IMAGES...",
            help="Images, volumes, DICOM directories, or directories to search.",
        ),
    ],
    descriptors: options.Descriptors = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="A .csv or .npz file; default CSV on stdout."),
    ] = None,
    mask: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Valid pixels: one file for all images, a directory of files with the same "
            "names, or a pattern such as masks/{}_roi.png.",
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(metavar="PATH", help="Label images, located like masks: write one row per object."),
    ] = None,
    value_range: options.ValueRange = None,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
) -> None:
    """Write the features of images, volumes or their objects, one named row each.

    A volume that fails is reported and the others are written. The exit status is then 1, unless
    --skip-unreadable is given.
    """
    from texturekit._extraction.feature_table import compute_feature_table
    from texturekit._io.feature_table import list_table_files, write_feature_table
    from texturekit._io.mask_lookup import find_input_files
    from texturekit._runtime.clusters import use_cluster
    from texturekit._runtime.progress import open_progress_display

    options.check_suffix("--out", out, ".csv", ".npz")
    check_writable(list_table_files(out) if out else [], overwrite)
    by_spec = options.make_descriptors(descriptors or DEFAULT_DESCRIPTORS)
    explicit_range = options.parse_range(value_range)
    files = find_input_files(
        inputs, mask, labels, all(d.supports_volumes for d in by_spec.values())
    )
    if files.is_cohort:
        by_spec = options.make_descriptors(descriptors or options.DEFAULT_VOLUME_DESCRIPTORS, True)
    options.check_no_fit_needed(by_spec, "extract")
    with open_progress_display(True) as display, use_cluster(scheduler):
        table = compute_feature_table(
            files, by_spec, explicit_range, skip_unreadable, jobs, display
        )
    write_feature_table(table, out, overwrite)
    for path, message in table.skipped.items():
        print_status(f"skipped: {message}" if path in message else f"skipped: {path}: {message}")
    print_value_range(table.value_range)
    if out is not None:
        rows = f"{len(table.images):,} row" + "s" * (len(table.images) != 1)
        print_status(f"Wrote {rows} of {len(table.names):,} features to {out}.")
    if table.skipped and not skip_unreadable:
        print_status(f"error: {len(table.skipped):,} of the cases failed, and have no rows")
        raise Exit(1)
