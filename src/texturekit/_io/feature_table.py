"""The feature files of `texturekit extract`: CSV with a JSON sidecar, or NPZ."""

import contextlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from texturekit._io.tables import write_csv
from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.typing import Array, Floats, ValueRange


@dataclass
class FeatureTable:
    """Features, and the settings that reproduce them."""

    images: list[str]
    """The image of each row."""
    object_columns: dict[str, Array]
    """The label and the pixel count of each row's object. Empty if rows are whole images."""
    names: list[str]
    features: Floats
    descriptors: list[str]
    value_range: ValueRange | None
    """Explicit or fitted; None if no descriptor needed one."""
    skipped: dict[str, str]
    settings: dict[str, Any]
    """For a cohort: the version, all parameters, and each case's mask and label file."""


def list_table_files(path: Path) -> list[Path]:
    """Return the files that `write_feature_table` may write for `path`."""
    return [path] if path.suffix.lower() == ".npz" else [path, path.with_name(f"{path.name}.json")]


def write_feature_table(table: FeatureTable, path: Path | None, overwrite: bool) -> None:
    """Write `table` in the format of the suffix of `path`, or print it as CSV."""
    if path is not None and path.suffix.lower() == ".npz":
        with write_atomically(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
            np.savez(
                file,
                features=table.features,
                images=np.array(table.images, str),
                feature_names=np.array(table.names, str),
                descriptors=np.array(table.descriptors, str),
                value_range=np.array(table.value_range or (), float),
                skipped=np.array(list(table.skipped), str),
                **table.object_columns,  # type: ignore[arg-type]
                **{"settings": json.dumps(table.settings, default=repr)} if table.settings else {},  # type: ignore[arg-type]
            )
        return
    frame = pd.DataFrame(table.features, columns=table.names, copy=False)
    keys: dict[str, Any] = {"image": pd.Series(table.images, dtype=object), **table.object_columns}
    for position, (name, column) in enumerate(keys.items()):
        frame.insert(position, name, column, allow_duplicates=True)
    if path is None:
        write_csv(frame, sys.stdout)
        return
    _, sidecar = list_table_files(path)
    with contextlib.ExitStack() as stack:
        write_csv(frame, stack.enter_context(write_atomically(path, overwrite)))
        # The sidecar of an earlier run must not outlive its table.
        if table.value_range or table.skipped or table.settings or sidecar.exists():
            record = {key: getattr(table, key) for key in ("descriptors", "value_range", "skipped")}
            text = json.dumps(record | table.settings, indent=2, default=repr)
            temporary_path = stack.enter_context(write_atomically(sidecar, overwrite))
            temporary_path.write_text(text + "\n", encoding="utf-8")
