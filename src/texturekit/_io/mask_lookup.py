"""Finding the mask file and the label file of each image."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from texturekit._io.directories import (
    find_images,
    get_file_identity,
    is_image_name,
    list_image_paths,
)
from texturekit._io.volumes import VOLUME_SUFFIXES, find_volumes, is_volume_path, remove_suffix
from texturekit._runtime.text import normalize_name

_PLACEHOLDER = "{}"
_MODALITY_SUFFIX = re.compile(r"_000\d$")
# The majority of this many inputs decides whether they are volumes: a TIFF's name does not tell.
_PROBED_COUNT = 5

type _Keys = dict[str, Path]
"""By image, its path relative to its input directory, without the suffix."""
type _Matches = dict[str, list[Path]]


class InputFiles(NamedTuple):
    """Lists of equal length, or None for an omitted option."""

    images: list[str]
    masks: list[str] | None
    labels: list[str] | None
    is_cohort: bool = False
    """Whether the inputs are volumes. One case's error then does not end the run."""
    unpaired: Mapping[str, str] = {}
    """By case without exactly one mask or label file, the error message."""


def find_input_files(
    inputs: list[Path], mask: Path | None, labels: Path | None, includes_volumes: bool = False
) -> InputFiles:
    """Pair the images with `mask` and `labels`: each one file, a directory or a pattern.

    Without `includes_volumes`, a directory is searched for volumes only if it has no images, or
    if the masks are volumes. Its images are then previews.
    """
    keys_by_root: dict[Path, _Keys] = defaultdict(dict)
    paths: dict[Hashable, str] = {}
    is_cohort, has_volume_masks = False, any(map(_has_only_volumes, filter(None, (mask, labels))))
    for source in inputs:
        matches, has_volumes = _list_inputs(source, includes_volumes, has_volume_masks)
        is_cohort |= has_volumes
        root = source.parent if matches == [str(source)] or not source.is_dir() else source
        for path in matches:
            if (identity := get_file_identity(path)) not in paths:
                paths[identity] = path
                keys_by_root[root][path] = _get_key(Path(path), root)
    probed = list(paths.values())[:_PROBED_COUNT]
    is_cohort = is_cohort or 2 * sum(map(is_volume_path, probed)) > len(probed)
    sources = {"--mask": mask, "--labels": labels}
    lookups = [
        _Lookup(option, source, keys_by_root, is_cohort)
        for option, source in sources.items()
        if source
    ]
    images = _exclude_masks(list(paths.values()), lookups)
    unpaired = {
        image: str(error)
        for lookup in lookups
        for image in images
        if is_cohort and (error := lookup.find_error(image))
    }
    images = [image for image in images if image not in unpaired] or images
    paired = {lookup.option: lookup.select_files(images) for lookup in lookups}
    return InputFiles(images, paired.get("--mask"), paired.get("--labels"), is_cohort, unpaired)


def _has_only_volumes(source: Path) -> bool:
    """Whether a file, a pattern or a directory of masks can match no 2-D image."""
    if source.is_dir():
        return not find_images(source) and bool(find_volumes(source))
    return source.name.lower().endswith(VOLUME_SUFFIXES)


def _list_inputs(
    source: Path, includes_volumes: bool, excludes_images: bool
) -> tuple[list[str], bool]:
    """Return the images and volumes of one input, and whether a directory has volumes."""
    images = find_images(source) if source.is_dir() else []
    is_searched = source.is_dir() and (includes_volumes or excludes_images or not images)
    volumes = find_volumes(source) if is_searched else []
    if volumes and excludes_images:  # A TIFF file may be a stack.
        images = [path for path in images if path.suffix.lower() in (".tif", ".tiff")]
    if not (images or volumes):
        return list_image_paths([source]), False
    # An image beside DICOM slices is a preview.
    images = sorted(volumes + [p for p in images if p.parent not in volumes]) if volumes else images
    return list(map(str, images)), bool(volumes)


def _get_key(path: Path, root: Path) -> Path:
    """The name of a DICOM directory may have dots, and has no suffix."""
    return path.relative_to(root) if path.is_dir() else remove_suffix(path.relative_to(root))


class _Lookup:
    """The files that one option matches for each input."""

    def __init__(
        self, option: str, source: Path, keys_by_root: dict[Path, _Keys], is_cohort: bool
    ) -> None:
        if not (source.exists() or _PLACEHOLDER in str(source)):
            raise FileNotFoundError(f"{option} {source} does not exist")
        self.option, self.source, self._is_cohort = option, source, is_cohort
        self.matches: _Matches = {}
        self._other_owners: dict[str, Path] = {}
        self._cases: dict[str, Path] = {}
        for root, keys in keys_by_root.items():
            self.matches |= self._match_root(Path(os.path.abspath(root)), keys)  # noqa: PTH100  (removes "..")

    def find_error(self, image: str) -> Exception | None:
        """Return the error for an image without exactly one file."""
        match self.matches[image]:
            case []:
                return FileNotFoundError(f"{self.option} {self.source} has no file for {image}")
            case [first, second, *_]:
                return ValueError(f"{self.option} has two files for {image}: {first} and {second}")
        return None

    def select_files(self, images: list[str]) -> list[str]:
        """Return the one file of each image."""
        owners: dict[Path, Path | str] = {}
        for image in images:
            if error := self.find_error(image):
                raise error
            first, case = self.matches[image][0], self._cases.get(image, image)
            owner = self._other_owners.get(image) or owners.setdefault(first, case)
            if owner != case and not self.source.is_file():
                raise ValueError(
                    f"{self.option} {first} matches both {owner} and {image}: put the files "
                    "in a directory with the same name as that of their images"
                )
        return [str(self.matches[image][0]) for image in images]

    def _match_root(self, root: Path, keys: _Keys) -> _Matches:
        """Match below the deepest directory that mirrors the end of `root`: masks/day2."""
        if self.source.is_file():
            return {path: [self.source] for path in keys}
        direct = {path: self._find_files(key, path) for path, key in keys.items()}
        for parent in reversed(root.parents):
            prefix = root.relative_to(parent)
            mirror = self.source / prefix
            if (root / prefix).is_dir() or (mirror.is_dir() and mirror.samefile(root)):
                continue  # These directories hold the images themselves.
            matches = {path: self._find_files(prefix / key, path) for path, key in keys.items()}
            if mirror.is_dir() or any(matches.values()):
                # A direct match is a second candidate, unless it belongs to an image in `parent`.
                others = _find_namesakes(parent, keys)
                return {p: each + direct[p] * (p not in others) for p, each in matches.items()}
        for path, key in keys.items() if self._is_cohort else ():
            # The scans of one case share its mask: p1/t1 and p1/t2, or nnU-Net's p1_0000.
            for case in (Path(_MODALITY_SUFFIX.sub("", str(key))), *key.parents[:-1]):
                if not direct[path] and (files := self._find_files(case, path)):
                    direct[path], self._cases[path] = files, root / case
        directory = Path(str(self.source).partition(_PLACEHOLDER)[0] or ".").resolve()
        if directory.name != root.name and not root.parent.is_relative_to(directory):
            self._other_owners |= _find_namesakes(root.parent, keys)
        return direct

    def _find_files(self, key: Path, image: str) -> list[Path]:
        if self._files_by_key is None:
            files = [Path(str(self.source).replace(_PLACEHOLDER, str(key)))]
        else:
            files = self._files_by_key.get(normalize_name(str(key)), [])
        exists = Path.exists if self._is_cohort else Path.is_file  # A series is a directory.
        return [file for file in files if exists(file) and not file.samefile(image)]

    @functools.cached_property
    def _files_by_key(self) -> dict[str, list[Path]] | None:
        if not self.source.is_dir():
            return None
        files = defaultdict(list)
        for path in find_images(self.source) + (
            find_volumes(self.source) if self._is_cohort else []
        ):
            files[normalize_name(str(_get_key(path, self.source)))].append(path)
        return files


def _find_namesakes(directory: Path, keys: _Keys) -> dict[str, Path]:
    """Return, by image, another image with the same key that lies directly in `directory`."""
    images = {path.stem: path for path in directory.glob("*") if is_image_name(path.name)}
    return {path: images[str(key)] for path, key in keys.items() if str(key) in images}


def _exclude_masks(paths: list[str], lookups: list[_Lookup]) -> list[str]:
    """Return the inputs that are not the mask or the label image of another input."""
    if not lookups:
        return paths
    owners = defaultdict(list)
    for lookup in lookups:
        for path, files in lookup.matches.items():
            for file in files:
                owners[file.resolve()].append(path)
    resolved = {path: Path(path).resolve() for path in paths}
    # A file that only another mask matches is an image, so it needs a mask of its own.
    unmatched = {path for path in paths if resolved[path] not in owners}
    if not unmatched:
        raise ValueError("every input is also a mask or a label image: list the images separately")
    return [path for path in paths if unmatched.isdisjoint(owners.get(resolved[path], ()))]
