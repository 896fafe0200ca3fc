"""The catalogue of named datasets, and the public loading functions."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from texturekit._io.directories import is_image_name
from texturekit._io.images import read_image
from texturekit._runtime.progress import ProgressOption
from texturekit._runtime.typing import FilePath
from texturekit._runtime.validation import check_choice
from texturekit.datasets import image_per_class
from texturekit.datasets.dataset import Dataset, check_classes
from texturekit.datasets.directory_per_class import read_directory_per_class
from texturekit.datasets.downloads import RemoteFile, download_files
from texturekit.datasets.file_index import FileIndex, build_file_index, index_volumes
from texturekit.datasets.kylberg import read_kylberg
from texturekit.datasets.outex import is_outex, read_outex
from texturekit.datasets.sample import make_sample
from texturekit.datasets.transforms import cut_tiles, resize, rotate


@dataclass(frozen=True)
class CatalogueEntry:
    """A dataset that `load` accepts by name."""

    summary: str
    read: Callable[[FileIndex], Dataset] | None = None
    """Builds the dataset from its files. None for the built-in sample."""
    page: str = ""
    """The URL at which the files are published."""
    remotes: Sequence[RemoteFile] = ()
    tile: int | None = None
    """The default tile size in pixels."""


def _build_outex_entry(suite: int, summary: str = "") -> CatalogueEntry:
    remote = RemoteFile(f"http://www.outex.oulu.fi/temp/gz/Outex_TC_{suite:05}.tar.gz")
    return CatalogueEntry(summary, partial(read_outex, suite=suite), _OUTEX_PAGE, [remote])


def _list_brodatz_files() -> list[RemoteFile]:
    lines = Path(__file__).with_name("brodatz.md5").read_text().splitlines()
    md5s = {name: md5 for md5, name in map(str.split, lines)}
    labels = [f"D{number}" for number in range(1, 113) if number != 14]
    return [RemoteFile(f"{_BRODATZ_URL}/{n}.gif", md5s.get(f"{n}.gif"), n) for n in labels]


_OUTEX_PAGE = "https://color.univ-lille.fr/datasets/extended-outex/"
_BRODATZ_URL = "http://www.ux.uis.no/~tranden/brodatz"
_KYLBERG_PAGE = "https://kylberg.org/kylberg-texture-dataset-v-1-0/"
_KYLBERG_URL = (
    "https://filedn.com/lkCRue0RhPO7ercIrqFRl2Y/datasets/KylbergTextureDatasetV1/"
    "without-rotations-zip/{}-without-rotations.zip"
)
_KYLBERG_CLASSES = (
    "blanket1 blanket2 canvas1 ceiling1 ceiling2 cushion1 floor1 floor2 grass1 lentils1 linseeds1 "
    "oatmeal1 pearlsugar1 rice1 rice2 rug1 sand1 scarf1 scarf2 screen1 seat1 seat2 sesameseeds1 "
    "stone1 stone2 stone3 stoneslab1 wall1"
)
_SIPI_URL = "https://sipi.usc.edu/database/rotate.tar.gz"
_KTH_PAGE = "https://www.csc.kth.se/cvap/databases/kth-tips/"

CATALOGUE = {
    "sample": CatalogueEntry("12 classes of rotated and relit patches; built in"),
    "outex-tc10": _build_outex_entry(10, "24 classes at nine angles"),
    "outex-tc12": _build_outex_entry(12, "24 classes at nine angles, tested under two other lamps"),
    "outex": CatalogueEntry(
        "any other Outex suite, by path or as outex-tc13", read_outex, _OUTEX_PAGE
    ),
    "kylberg": CatalogueEntry(
        "28 classes of 160 patches, from four photographs each",
        read_kylberg,
        _KYLBERG_PAGE,
        [RemoteFile(_KYLBERG_URL.format(label), label=label) for label in _KYLBERG_CLASSES.split()],
    ),
    "kylberg-6class": CatalogueEntry(
        "6 Kylberg classes of 40 patches, from one photograph each; needs a path",
        partial(read_kylberg, subset=True),
        _KYLBERG_PAGE,
    ),
    "kylberg-rotated": CatalogueEntry(
        "the Kylberg patches at 12 angles; needs a path",
        partial(read_kylberg, rotated=True),
        _KYLBERG_PAGE,
    ),
    "brodatz": CatalogueEntry(
        "111 images of 25 tiles, one class each",
        image_per_class.read_brodatz,
        _BRODATZ_URL,
        _list_brodatz_files(),
        tile=128,
    ),
    "brodatz-rotated": CatalogueEntry(
        "13 Brodatz images at seven angles, from USC-SIPI",
        image_per_class.read_rotated_brodatz,
        _SIPI_URL,
        [RemoteFile(_SIPI_URL)],
        tile=128,
    ),
    "vistex": CatalogueEntry(
        "colour images of 16 tiles, one class each; needs a path",
        image_per_class.read_vistex,
        "http://vismod.media.mit.edu/pub/VisTex/VisTex.tar.gz (unpack it and the archives in it)",
        tile=128,
    ),
    "kth-tips": CatalogueEntry(
        "10 materials at several scales, poses and lights",
        read_directory_per_class,
        _KTH_PAGE,
        [RemoteFile(_KTH_PAGE + "kth_tips_grey_200x200.tar", "3aab2bffd539865b237cb3a63dffb14a")],
    ),
}


def load(
    name: str,
    path: FilePath | None = None,
    *,
    classes: Sequence[str] | None = None,
    tile: int | None = None,
    angles: Iterable[float] | None = None,
    size: int | tuple[int, int] | None = None,
    mirror: str | None = None,
    progress: ProgressOption = True,
) -> Dataset:
    """Load a benchmark, with its default split. No image is decoded until it is described.

    Parameters
    ----------
    name
        A key of `CATALOGUE`, or any Outex suite in the form `"outex-tc13"`.
    path
        The dataset's directory, or its tar or zip archive. Without it the dataset is downloaded,
        once, into `cache_folder()`.
    classes
        Load only these classes.
    tile
        Cut the images into tiles of this size, as `cut_tiles` does. The default for Brodatz and
        VisTex is 128, unless the files are tiles already, and 0 disables tiling.
    angles
        Then train on unrotated images and test on their copies at these angles, as `rotate` does
        with `test_only=True`.
    size
        Then resize each image, as `resize` does.
    mirror
        The URL of a directory to download the same file names from.
    progress
        Whether a download shows a bar on a terminal.

    Examples
    --------
    >>> load("sample", classes=["brick", "grass"])
    Dataset('sample', 50 images, 2 classes, splits: area)
    """
    if isinstance(name, str) and (suite := re.fullmatch(r"outex-tc(\d{1,5})", name)):
        name = f"outex-tc{int(suite[1]):02}"
        entry = CATALOGUE.get(name) or _build_outex_entry(int(suite[1]))
    else:
        entry = CATALOGUE[check_choice("the dataset", name, CATALOGUE)]
    if entry.read is not None:
        path = _download_dataset(name, entry, classes, mirror, progress) if path is None else path
        dataset = entry.read(build_file_index(path))
    elif path is None:
        dataset = make_sample()
    else:
        raise ValueError(f"{name} is built in and takes no path: omit the name to load one")
    is_tiled = any(split.name == "area" for split in dataset.splits)
    tile = entry.tile if tile is None and not is_tiled else tile or None
    return _apply_load_options(dataset, name, classes, tile, angles, size)


def load_folder(
    path: FilePath,
    *,
    classes: Sequence[str] | None = None,
    tile: int | None = None,
    angles: Iterable[float] | None = None,
    size: int | tuple[int, int] | None = None,
) -> Dataset:
    """Load a directory or an archive with one subdirectory per class, and images of any sizes.

    Directories inside a class are groups, which a split never divides. `train` and `test`
    directories, above or inside the classes, are the dataset's own split. With `tile`, each image
    of a flat directory is a class. An Outex suite is read from its lists. Hidden and non-image
    files are skipped. Files such as `a_mask.png` and `masks/a.png` are the masks of their images.
    A directory without images is searched for volumes.

    The options are those of `load`.
    """
    index = build_file_index(path)
    if is_outex(index):
        dataset = read_outex(index)
    elif tile is not None and image_per_class.is_image_per_class(index):
        dataset = image_per_class.read_image_per_class(index)
    else:
        dataset = read_directory_per_class(index_volumes(index), classes)
    name = index.path.resolve().name
    if index.path.is_file():
        name = re.sub(r"(\.tar)?\.\w+$", "", name)
    return _apply_load_options(dataset, name, classes, tile, angles, size)


def _apply_load_options(
    dataset: Dataset, name: str, classes: Any, tile: Any, angles: Any, size: Any
) -> Dataset:
    if dataset.name == "dataset":  # The Outex and Kylberg readers set a more specific name.
        dataset.name = name
    if classes is not None:
        dataset = dataset.subset(classes=classes)
    rotate_test_set = partial(rotate, test_only=True)
    for transform, argument in (cut_tiles, tile), (rotate_test_set, angles), (resize, size):
        if argument is not None:
            dataset = transform(dataset, argument)
    return dataset


def _download_dataset(
    name: str, entry: CatalogueEntry, classes: Any, mirror: str | None, progress: ProgressOption
) -> Path:
    hint = f"get it from {entry.page} and pass its location with --path (path= in Python)"
    if not (remotes := entry.remotes):
        raise ValueError(f"{name} has no download: {hint}")
    if classes is not None and remotes[0].label:
        selected = check_classes(name, classes, [remote.label for remote in remotes])
        remotes = [remote for remote in remotes if remote.label in selected]
    if mirror is not None:
        remotes = [r._replace(url=f"{mirror.rstrip('/')}/{r.file_name}") for r in remotes]

    def validate_file(path: Path, remote: RemoteFile) -> None:
        if is_image_name(remote.file_name):
            read_image(path)
        elif entry.read:
            labels = entry.read(build_file_index(path)).classes.tolist()
            check_classes(remote.file_name, remote.label or labels, labels)

    try:
        directory = download_files(name, remotes, validate_file, progress)
    except OSError as error:
        raise OSError(f"{error}. Try again, or {hint}") from error
    return directory if remotes[0].label else directory / remotes[0].file_name
