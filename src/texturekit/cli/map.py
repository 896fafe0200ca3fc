"""`texturekit map`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from texturekit.cli import options
from texturekit.cli.terminal import print_status, print_value_range

DEFAULT_DESCRIPTORS = ["glcm"]


def run_map(
    image: Annotated[
        Path,
        Argument(
            metavar="RASTER", help="An image, a GeoTIFF, a .npy file, a Zarr array or a volume."
        ),
    ],
    out: Annotated[
        Path,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .tif file with a band per feature; for a volume, .nii.gz.",
        ),
    ],
    window: Annotated[
        str,
        Option("--window", "-w", metavar="PIXELS", help="Window size, or [SLICES,]ROWS,COLUMNS."),
    ],
    descriptors: options.Descriptors = None,
    step: Annotated[
        str, Option(metavar="PIXELS", help="Stride between windows, or [SLICES,]ROWS,COLUMNS.")
    ] = "1",
    padding: Annotated[
        str,
        Option(metavar="valid|same", help="Whole windows only, or a map that covers the raster."),
    ] = "valid",
    boundary: Annotated[
        str,
        Option(metavar="window|image", help="Describe each window alone, or filter once and pool."),
    ] = "window",
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="A raster that is nonzero at valid pixels.")
    ] = None,
    crop: Annotated[
        bool, Option("--crop", help="Of a volume, write only the box around the mask.")
    ] = False,
    preview: Annotated[
        Path | None, Option(metavar="FILE", help="Also plot the first bands in this .png file.")
    ] = None,
    value_range: options.ValueRange = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
) -> None:
    """Write the features of every window of a raster as a TIFF, or of a volume as NIfTI."""
    from texturekit._extraction.map_file import (
        MapOptions,
        get_map_range,
        plan_map_file,
        write_map_file,
    )
    from texturekit._extraction.protocol import find_channel_axis
    from texturekit._image.rasters import open_raster
    from texturekit._io.map_writer import check_map_outputs
    from texturekit._io.volumes import NIFTI_SUFFIXES
    from texturekit._runtime.clusters import use_cluster
    from texturekit.descriptors.concat import Concat
    from texturekit.report.map_preview import PreviewSampler

    is_nifti = out.name.lower().endswith(NIFTI_SUFFIXES)
    if is_nifti:
        from texturekit._extraction.volume_map_file import write_volume_map
    else:
        options.check_suffix("--out", out, ".tif", ".tiff", *NIFTI_SUFFIXES)
    if crop and not (is_nifti and mask):
        raise ValueError("--crop needs a volume, --mask and a NIfTI file as --out")
    options.check_suffix("--preview", preview, ".png")
    check_map_outputs(out, preview, [image, mask], overwrite)
    by_spec = options.make_descriptors(descriptors or DEFAULT_DESCRIPTORS, is_nifti)
    options.check_no_fit_needed(by_spec, "map")
    descriptor = Concat(by_spec) if len(by_spec) > 1 else next(iter(by_spec.values()))
    window_and_step = _parse_size("--window", window), _parse_size("--step", step)
    explicit_range = options.parse_range(value_range)
    settings = MapOptions(
        list(by_spec), *window_and_step, padding, explicit_range, jobs, overwrite, boundary, crop
    )
    with (
        open_raster((image, mask), find_channel_axis(descriptor)) as raster,
        use_cluster(scheduler),
    ):
        if is_nifti != bool(raster.grid):
            kind = (
                "2-D, so its map is a .tif"
                if is_nifti
                else f"a stack of {raster.shape[0]} images, a volume, so its map is a .nii.gz"
            )
            raise ValueError(f"cannot map {image}: it is {kind} file, but --out is {out}")
        plan = plan_map_file(descriptor, raster, settings, out)
        sampler = PreviewSampler(plan.shape, plan.active_cells)
        write_file = write_volume_map if is_nifti else write_map_file
        *cell_counts, feature_count = write_file(plan, settings, out, sampler.add_tile)
    print_value_range(get_map_range(plan))
    if preview is not None:
        sampler.save_plot(preview, plan.band_names, overwrite)
    size = " x ".join(f"{count:,}" for count in cell_counts)
    print_status(f"Wrote {size} cells of {feature_count:,} features to {out}.")


def _parse_size(option: str, text: str) -> tuple[int, ...]:
    sizes = options.parse_numbers(option, text)
    if len(sizes) > 3 or not all(size.is_integer() and size > 0 for size in sizes):
        raise ValueError(f"{option} takes a number of pixels, or [SLICES,]ROWS,COLUMNS; got {text}")
    return tuple(map(int, sizes))
