"""The Kylberg Texture Dataset 1.0, unrotated and rotated."""

import re
from collections import Counter
from pathlib import PurePosixPath

import numpy as np

from texturekit._runtime.errors import format_name_list
from texturekit.datasets.dataset import Dataset, Split
from texturekit.datasets.file_index import FileIndex, IndexedFile, build_file_index

_PATCHES_PER_CLASS, _ANGLE_COUNT = 160, 12
_SUBSET_CLASSES = ("canvas1", "cushion1", "linseeds1", "sand1", "seat2", "stone1")
# Directory names vary and one is misspelt, so labels come from file names. Some have "." for "-".
_FILE_STEM = r"(?i)([a-z]+\d+)[-.]([a-d])-p(\d+)(?:-r(\d+))?"
_DIRECTORY_NAME = re.compile(r"([a-z]+\d+)(-with(out)?-rotations)?")

# Label, photograph, patch number and angle, which is -1 in the unrotated set.
type _PatchKey = tuple[str, str, int, int]


def read_kylberg(index: FileIndex, rotated: bool = False, subset: bool = False) -> Dataset:
    """Read the patches, grouped by photograph. `subset` selects the official six-class subset."""
    patches = _find_patches(index)
    counts = Counter(label for label, _, _, angle in patches if (angle >= 0) == rotated)
    class_size = _PATCHES_PER_CLASS * (_ANGLE_COUNT if rotated else 1)
    # The set is published as one zip archive per class. Read those that are not fully unpacked.
    for name, file in index.files.items():
        path = PurePosixPath(name.lower())
        match = path.suffix == ".zip" and _DIRECTORY_NAME.match(path.stem)
        if match and isinstance(file, str) and counts[match[1]] < class_size:
            patches = _find_patches(build_file_index(file)) | patches
    keys = sorted(key for key in patches if (key[3] >= 0) == rotated)
    if subset:
        keys = [key for key in keys if key[0] in _SUBSET_CLASSES and key[1] == "a"]
    elif patches and not keys and not rotated:
        return read_kylberg(index, rotated=True)
    if patches and not keys:
        missing = "patches of the six-class subset" if subset else "rotated patches"
        raise ValueError(f"{index.path} has no {missing}: load it by the name kylberg")
    if not keys:
        example = ("canvas1" if subset else "blanket1") + "-a-p001" + "-r030" * rotated
        raise ValueError(f"{index.path} has no Kylberg images, which have names like {example}.png")
    labels = [label for label, *_ in keys]
    parents = {name.rpartition("/")[0] for name in (*index.images, *index.directories)}
    matches = (_DIRECTORY_NAME.fullmatch(n.rpartition("/")[2]) for n in index.directories - parents)
    if empty_classes := format_name_list(sorted({m[1] for m in matches if m} - set(labels))):
        raise ValueError(f"there are no images in the class {empty_classes} of {index.path}")
    dataset = Dataset(
        [patches[key] for key in keys],
        labels,
        [photograph for _, photograph, *_ in keys],
        name="kylberg" + "-rotated" * rotated + "-6class" * subset,
        sources=["{}-{}-{}".format(*key[:3]) for key in keys] if rotated else None,
    )
    if dataset.has_one_group_per_class:
        # No photograph can be left out, so the first half of each class's patches trains.
        numbers, is_train = np.array([key[2] for key in keys]), np.zeros(len(keys), bool)
        for label in dataset.classes:
            distinct = np.unique(numbers[is_member := dataset.labels == label])
            is_train |= is_member & (numbers < distinct[len(distinct) // 2])
        if is_train.any():
            dataset.splits = (
                Split("patches", np.flatnonzero(is_train), np.flatnonzero(~is_train)),
            )
    return dataset


def _find_patches(index: FileIndex) -> dict[_PatchKey, IndexedFile]:
    matches = index.match_images(_FILE_STEM)
    return {(m[1].lower(), m[2].lower(), int(m[3]), int(m[4] or -1)): file for m, file in matches}
