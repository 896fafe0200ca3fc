"""An output directory of textures, from which an interrupted run can resume.

Each PNG file stores its own settings and results, and is written atomically. The files are the
only state: the manifest and the contact sheet are built from them at the end.
"""

import contextlib
import dataclasses
import functools
import json
import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image, PngImagePlugin

from texturekit._io.tables import write_csv
from texturekit._networks import compute_checksum
from texturekit._runtime.outputs import check_writable, write_atomically
from texturekit._runtime.progress import Display
from texturekit._runtime.threads import run_in_threads
from texturekit.report.montage import contact_sheet
from texturekit.synthesis.maximisation import SynthesisJob
from texturekit.synthesis.screening import completeness
from texturekit.synthesis.textures import Textures

_PNG_TEXT_KEY = "texturekit"
_MONTAGE_SIZE = 4096
_READ_ERRORS = (OSError, KeyError, ValueError, SyntaxError)


class TextureDirectory:
    """``images/*.png``, ``manifest.csv`` and ``sheet.jpg``."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.image_directory, self.overwrite = path / "images", overwrite
        self.manifest_path, self.montage_path = path / "manifest.csv", path / "sheet.jpg"
        self.records = self._read_records()
        self.checksum = functools.cache(compute_checksum)
        check_writable([self.manifest_path, self.montage_path], overwrite or bool(self.records))
        self.stale_paths = [*path.glob(".*.part"), *self.image_directory.glob(".*.part")]

    def find_missing_channels(self, job: SynthesisJob, channels: Sequence[int]) -> list[int]:
        """Return the channels to generate. Raise if a conflicting file has the path of one."""
        missing_channels = []
        for channel in channels:
            path, settings = self._get_path_and_settings(job, channel)
            record = self.records.get(path)
            is_same = record and record["settings"] == settings
            if record and is_same and record["is_intact"]:
                continue
            if record and not is_same and not self.overwrite:
                changed = [k for k, v in settings.items() if record["settings"].get(k) != v]
                raise FileExistsError(
                    f"{path} was made with other settings ({', '.join(changed)}): choose another "
                    "directory, or replace it with --overwrite"
                )
            check_writable([path], self.overwrite or bool(record))
            missing_channels.append(channel)
        return missing_channels

    def add_textures(
        self, job: SynthesisJob, channels: list[int], batch_size: int | None, display: Display
    ) -> None:
        """Generate textures, and save each batch as soon as it is finished."""
        for batch in job.generate_batches(channels, batch_size, display or False):
            self._save_batch(job, batch)

    def write_manifest(self) -> pd.DataFrame:
        """Screen every texture in the directory, and write the manifest and the contact sheet."""
        records = {path: each for path, each in self._read_records().items() if each["is_intact"]}
        table = pd.DataFrame(
            {"file": f"images/{path.name}"} | record["settings"] | record["results"]
            for path, record in records.items()
        )
        screened = completeness(list(records), n_jobs=-1)
        table[["complete", "fault"]] = screened[["complete", "fault"]]
        faults = table["fault"].where(table["alive"], "dead")
        labels = table["layer"] + " [" + table["channel"].astype(str) + "] " + faults
        cell = min(160, max(32, _MONTAGE_SIZE // math.isqrt(len(table))))
        with write_atomically(self.montage_path, overwrite=True) as temporary_path:
            contact_sheet(list(records), labels, cell=cell).save(temporary_path, "JPEG", quality=90)
        with write_atomically(self.manifest_path, overwrite=True) as temporary_path:
            write_csv(table, temporary_path)
        for temporary_path in self.stale_paths:  # Left by a killed run.
            if re.fullmatch(r"\.[0-9a-f]{32}\.part", temporary_path.name):
                shutil.rmtree(temporary_path, ignore_errors=True)
        return table

    def _save_batch(self, job: SynthesisJob, batch: Textures) -> None:
        def save_texture(index: int) -> None:
            path, settings = self._get_path_and_settings(job, int(batch.channels[index]))
            results = {
                "first_activation": float(batch.history[index, 0]),
                "last_activation": float(batch.history[index, -1]),
                "alive": bool(batch.alive[index]),
                "seamless": batch.seamless,
            }
            png_info = PngImagePlugin.PngInfo()
            png_info.add_text(_PNG_TEXT_KEY, json.dumps({"settings": settings, "results": results}))
            with write_atomically(path, self.overwrite or path in self.records) as temporary_path:
                Image.fromarray(batch.images[index]).save(temporary_path, "PNG", pnginfo=png_info)

        list(run_in_threads(save_texture, range(len(batch)), -1))

    def _get_path_and_settings(
        self, job: SynthesisJob, channel: int
    ) -> tuple[Path, dict[str, Any]]:
        model, layer = job.backbone.name, job.layer.name
        name = re.sub(r"[^\w.#-]+", "-", f"{model}_{layer}_{channel:04}")
        settings = {"model": model, "layer": layer, "channel": channel, "seed": job.seed}
        # A name such as "local-dir:mine" stays the same when its model is trained further.
        settings |= dataclasses.asdict(job.recipe) | {"weights": self.checksum(job.backbone.module)}
        return self.image_directory / f"{name}.png", settings

    def _read_records(self) -> dict[Path, dict[str, Any]]:
        records = {}
        for path in sorted(self.image_directory.glob("*.png")):
            # Foreign files have no record, and a power failure can truncate a texture.
            with contextlib.suppress(*_READ_ERRORS), Image.open(path) as image:
                records[path] = json.loads(image.info[_PNG_TEXT_KEY]) | {"is_intact": False}
                image.verify()
                records[path]["is_intact"] = True
        return records
