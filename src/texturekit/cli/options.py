"""Options common to several commands, with their parsing and validation."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from texturekit._runtime.outputs import check_writable

if TYPE_CHECKING:
    from texturekit.descriptors.base import Descriptor


def _validate_jobs(jobs: int) -> int:
    if jobs == 0 or abs(jobs) > 4096:
        raise ValueError(f"--jobs must be from 1 to 4096, or -1 for all cores; got {jobs}")
    return jobs


DEFAULT_VOLUME_DESCRIPTORS = ["radiomics"]

Descriptors = Annotated[
    list[str] | None,
    Option(
        "--descriptor",
        "-d",
        metavar="SPEC",
        help="A descriptor, as in clbp:points=24,radius=3, or all. May be repeated.",
    ),
]
ValueRange = Annotated[
    str | None,
    Option(metavar="LOW,HIGH", help="Black and white, as in 0,4095. Fitted if it is required."),
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="List unreadable files and continue.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Jobs = Annotated[
    int,
    Option("--jobs", "-j", metavar="N", callback=_validate_jobs, help="Threads; -1 is all cores."),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask cluster, as in tcp://10.0.0.5:8786."),
]
Out = Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="A .csv file to write.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Plot to a .png, .svg or .pdf file.")]
Weights = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="pyiqa's model files, for use offline; or TEXTUREKIT_WEIGHTS."),
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu or cuda; by default the GPU if there is one.")
]


def make_descriptors(
    specs: list[str], for_volumes: bool = False, *, can_fit: bool = False
) -> "dict[str, Descriptor]":
    """Return the descriptor of each distinct `--descriptor` spec, with `all` expanded."""
    from texturekit.descriptors.registry import BUILT_IN, VOLUME_ONLY, make_descriptor

    all_specs = [name for name in BUILT_IN if name != "deep"]  # deep needs torch and a download.
    if not can_fit and "all" in specs:
        all_specs = [name for name in all_specs if not make_descriptor(name).learns]
    if for_volumes and "all" in specs:
        all_specs = [name for name in all_specs if make_descriptor(name).supports_volumes]
        all_specs += VOLUME_ONLY
    expanded = [each for spec in specs for each in (all_specs if spec == "all" else [spec])]
    return {spec: make_descriptor(spec) for spec in expanded}


def parse_numbers(option: str, text: str) -> list[float]:
    """Parse the value of `option`, such as `0,45,90`."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes comma-separated numbers, got {text!r}") from None


def parse_range(text: str | None) -> tuple[float, float] | None:
    """Parse and validate `--value-range`."""
    if text is None:
        return None
    low, *others = parse_numbers("--value-range", text)
    if len(others) != 1 or not -math.inf < low < others[0] < math.inf:
        raise ValueError(f"--value-range takes LOW,HIGH with LOW < HIGH, as in 0,4095; got {text}")
    from texturekit._image.value_range import RunRange

    return RunRange((low, others[0]))


def check_suffix(option: str, path: Path | None, *suffixes: str) -> None:
    """Reject a `path` whose suffix is not in `suffixes`. None is accepted."""
    if path is not None and path.suffix.lower() not in suffixes:
        raise ValueError(f"{option} must name a {' or '.join(suffixes)} file, got {path}")


def check_no_fit_needed(descriptors: "Mapping[str, Descriptor]", command: str) -> None:
    """Reject descriptors that need `fit`, since `command` has no training data."""
    for spec, descriptor in descriptors.items():
        if descriptor.learns:
            raise ValueError(f"{spec} must be fitted first, which {command} cannot do: use Python")


def check_comparison_outputs(out: Path | None, plot: Path | None, overwrite: bool) -> None:
    """Reject an `--out` or `--plot` path that cannot be written."""
    check_suffix("--out", out, ".csv")
    check_suffix("--plot", plot, ".png", ".svg", ".pdf")
    check_writable([path for path in (out, plot) if path], overwrite)
