"""`texturekit evaluate`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from texturekit._runtime.outputs import check_writable
from texturekit.cli import options
from texturekit.cli.terminal import print_status

if TYPE_CHECKING:
    from texturekit.datasets.dataset import Dataset

DEFAULT_DESCRIPTORS = ["signature", "lbp", "ltp", "clbp"]


def run_evaluate(
    context: Context,
    dataset: Annotated[
        str,
        Argument(
            metavar="DATASET",
            help="A name from `texturekit list`, or a directory with one subdirectory per class.",
        ),
    ] = "sample",
    path: Annotated[
        Path | None, Option("--path", help="A named dataset's local directory or archive.")
    ] = None,
    descriptors: options.Descriptors = None,
    classifiers: Annotated[
        list[str] | None,
        Option(
            "--classifier",
            "-c",
            metavar="SPEC",
            help="A classifier, as in knn:k=5 or mlp. May be repeated.  [default: 1nn]",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help="Distance for 1nn and knn; by default per descriptor."),
    ] = None,
    cv: Annotated[
        str | None,
        Option(metavar="SPEC", help="The protocol, as in half or shots:n=5,repeats=20."),
    ] = None,
    repeats: Annotated[int, Option(metavar="N", help="Repetitions of the protocol.")] = 1,
    degradations: Annotated[
        list[str] | None,
        Option(
            "--degradation",
            metavar="SPEC",
            help="Also score degraded images, as in noise:psnr=40,30,20. May be repeated.",
        ),
    ] = None,
    degrade: Annotated[str, Option(metavar="test|all", help="Which images are degraded.")] = "test",
    retrieval: Annotated[
        str | None,
        Option(metavar="RANKS", help="Also score retrieval, with precision at ranks such as 1,5."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="Keep only this class. May be repeated."),
    ] = None,
    tile: Annotated[
        int | None, Option(metavar="PIXELS", help="Split each image into square tiles.")
    ] = None,
    size: Annotated[int | None, Option(metavar="PIXELS", help="Resize each image.")] = None,
    angles: Annotated[
        str | None, Option(metavar="DEGREES", help="Rotate the test images, as in 0,30,60.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds splits, noise and classifiers.")] = 0,
    value_range: options.ValueRange = None,
    skip_unreadable: options.SkipUnreadable = False,
    allow_copies: Annotated[
        bool, Option("--allow-copies", help="Allow identical training and test images.")
    ] = False,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="Write the tables and report.html here."),
    ] = None,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
) -> None:
    """Compare descriptors and classifiers on a dataset."""
    from texturekit._runtime.clusters import use_cluster
    from texturekit._runtime.progress import open_progress_display
    from texturekit.cli.evaluation_summary import print_results
    from texturekit.datasets.colors import has_color_images, has_volume_files
    from texturekit.evaluation.degradation_specs import make_degradations
    from texturekit.evaluation.results import OUTPUT_FILE_NAMES
    from texturekit.evaluation.study import evaluate, make_models

    if out is not None:
        check_writable([out / name for name in OUTPUT_FILE_NAMES], overwrite)
    models = (
        options.make_descriptors(descriptors or DEFAULT_DESCRIPTORS, can_fit=True),
        classifiers or ["1nn"],
    )
    settings: dict[str, Any] = {
        "cv": cv,
        "repeats": repeats,
        "metric": metric,
        "degradations": make_degradations(degradations),
        "degrade": degrade,
        "retrieval": retrieval is not None and _parse_ranks(retrieval),
        "value_range": options.parse_range(value_range),
        "skip_unreadable": skip_unreadable,
        "allow_copies": allow_copies,
        "random_state": seed,
        "n_jobs": jobs,
    }
    make_models(*models, metric=metric)  # Validate the specs before any download.
    rotations = None if angles is None else options.parse_numbers("--angles", angles)
    data = _load_dataset(dataset, path, classes=classes, tile=tile, size=size, angles=rotations)
    if has_volume_files(data):
        specs = descriptors or options.DEFAULT_VOLUME_DESCRIPTORS
        models = options.make_descriptors(specs, True, can_fit=True), models[1]
    elif not descriptors and dataset != "sample" and has_color_images(data):
        specs = [
            *DEFAULT_DESCRIPTORS,
            *(f"{each}:color_space=opponent" for each in DEFAULT_DESCRIPTORS),
        ]
        models = options.make_descriptors(specs), models[1]
    with open_progress_display(True) as display, use_cluster(scheduler):
        results = evaluate(data, *models, **settings, progress=display or False)
    print_results(results)
    if out is not None:
        results.settings["command"] = shlex.join(["texturekit", *context.obj])
        print_status(f"Wrote {results.save(out, overwrite=overwrite)} and its tables.")


def _parse_ranks(text: str) -> list[int]:
    ranks = options.parse_numbers("--retrieval", text)
    if not all(rank.is_integer() and rank >= 1 for rank in ranks):
        raise ValueError(f"--retrieval takes positive integers, as in 1,5,10; got {text!r}")
    return list(map(int, ranks))


def _load_dataset(name: str, path: Path | None, **transforms: Any) -> "Dataset":
    from texturekit import datasets

    transforms = {key: value for key, value in transforms.items() if value is not None}
    if name in datasets.CATALOGUE or re.fullmatch(r"outex-tc\d+", name) or path is not None:
        return datasets.load(name, path, **transforms)
    if not Path(name).exists():
        known = ", ".join(datasets.CATALOGUE)
        raise FileNotFoundError(f"{name} is neither a directory nor a dataset name: {known}")
    return datasets.load_folder(name, **transforms)
