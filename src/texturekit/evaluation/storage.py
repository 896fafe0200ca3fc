"""`study.npz`: the labels, splits and predictions of a study, as arrays and JSON without pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, override

import numpy as np

from texturekit._image.loader import LazyImage
from texturekit._runtime.errors import ImageReadError
from texturekit._runtime.typing import Array
from texturekit.datasets.dataset import Dataset, RotationTest
from texturekit.evaluation.protocols import Fold
from texturekit.evaluation.runs import Run, SavedDegradation

_FORMAT_VERSION = 1


class Study(NamedTuple):
    """Everything that the tables of `Results` are computed from."""

    dataset: Dataset
    runs: Sequence[Run]
    settings: Mapping[str, Any]
    skipped: Mapping[str, str]
    pipelines: Mapping[tuple[str, str], list[str]]


@dataclass
class _UnsavedImage(LazyImage):
    name: str

    @override
    def read(self) -> Array:
        raise ImageReadError(f"cannot read {self.name}: saved results contain no pixels")


def write_study(study: Study, path: Path) -> None:
    """Write `study` as a compressed NumPy archive."""
    dataset, runs = study.dataset, study.runs
    folds = {id(run.fold): run.fold for run in runs}
    fold_indices = {key: index for index, key in enumerate(folds)}
    rotation = dataset.rotation_test
    metadata = {
        "version": _FORMAT_VERSION,
        "name": dataset.name,
        "names": dataset.names,
        "knows_origins": dataset.knows_origins,
        "splits": [split.name for split in dataset.splits],
        "test_angles": rotation and rotation.test_angles,
        "folds": [[fold.name, fold.separation] for fold in folds.values()],
        "runs": [
            vars(run)
            | {"degradation": run.degradation and (run.level, run.key[2])}
            | {"fold": fold_indices[id(run.fold)], "predicted": None}
            for run in runs
        ],
        "settings": study.settings,
        "skipped": study.skipped,
        "pipelines": list(study.pipelines.items()),
    }
    text = json.dumps(metadata, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    arrays: dict[str, Any] = {"labels": dataset.labels, "groups": dataset.groups}
    arrays |= {"sources": dataset.sources, "metadata": np.frombuffer(text.encode(), np.uint8)}
    if rotation:
        arrays |= {"angles": rotation.angles, "parents": rotation.parents}
    for name, sequence in (
        ("predicted", [run.predicted for run in runs]),
        ("folds", [subset for fold in folds.values() for subset in fold.subsets]),
        ("splits", [subset for split in dataset.splits for subset in split[1:]]),
    ):
        arrays[name] = np.concatenate([np.empty(0, np.int32), *sequence], dtype=np.int32)
        arrays[f"{name}_stops"] = np.cumsum([len(each) for each in sequence], dtype=np.int64)
    with path.open("wb") as file:
        present = {name: array for name, array in arrays.items() if array is not None}
        np.savez_compressed(file, allow_pickle=False, **present)


def read_study(path: Path) -> Study:
    """Read a file from `write_study`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return _build_study(dict(archive))
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"cannot read the results in {path}: {error}") from error


def _build_study(arrays: dict[str, Any]) -> Study:
    metadata = json.loads(arrays["metadata"].tobytes())
    if metadata["version"] != _FORMAT_VERSION:
        raise ValueError(f"its format is version {metadata['version']}: upgrade texturekit")
    predictions, fold_subsets, split_subsets = (
        iter(np.split(arrays[name].astype(np.int64), arrays[f"{name}_stops"]))
        for name in ("predicted", "folds", "splits")
    )
    dataset = Dataset(
        [_UnsavedImage(name) for name in metadata["names"]],
        arrays["labels"],
        arrays.get("groups"),
        name=metadata["name"],
        splits=[(name, next(split_subsets), next(split_subsets)) for name in metadata["splits"]],
        sources=arrays.get("sources"),
    )
    dataset.knows_origins = metadata["knows_origins"]
    if angles := metadata["test_angles"]:
        dataset.rotation_test = RotationTest(tuple(angles), arrays["angles"], arrays["parents"])
    folds = [
        Fold(name, next(fold_subsets), next(fold_subsets), next(fold_subsets), separation)
        for name, separation in metadata["folds"]
    ]
    runs = []
    for fields in map(_restore_ranges, metadata["runs"]):
        fields["degradation"] = fields["degradation"] and SavedDegradation(*fields["degradation"])
        fields |= {"fold": folds[fields["fold"]], "predicted": next(predictions)}
        runs.append(Run(**fields))
    pipelines = {tuple(key): steps for key, steps in metadata["pipelines"]}
    return Study(
        dataset, runs, _restore_ranges(metadata["settings"]), metadata["skipped"], pipelines
    )


def _restore_ranges(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no tuples."""
    return {
        k: tuple(v) if v and k in ("value_range", "noise_range") else v for k, v in fields.items()
    }
