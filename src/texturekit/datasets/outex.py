"""Outex classification suites, with their official lists."""

import re
from itertools import chain
from pathlib import Path

from texturekit._image.loader import get_item_name
from texturekit._io.directories import IMAGE_SUFFIXES
from texturekit._runtime.errors import format_name_list
from texturekit.datasets.dataset import Dataset
from texturekit.datasets.file_index import FileIndex, IndexedFile

# The illuminants of TC12's two test sets.
_SPLIT_NAMES = {(12, "000"): "tl84", (12, "001"): "horizon"}
_LOSSY_SUFFIXES = (".jpeg", ".jpg", ".webp")


def is_outex(index: FileIndex) -> bool:
    """Whether a directory contains both `000/train.txt` and `images`."""
    names = map(str.lower, index.files)
    roots = {name.removesuffix("000/train.txt") for name in names if name.endswith("000/train.txt")}
    return any(f"{root}images" in map(str.lower, index.directories) for root in roots)


def read_outex(index: FileIndex, suite: int | None = None) -> Dataset:
    """Read each problem directory as a split. `problems.txt` can be incomplete and is ignored."""
    files = {name.lower(): file for name, file in index.files.items()}
    index = FileIndex(index.path, files, {name.lower() for name in index.directories})
    root, suite = _find_suite(index, suite)
    children = (name[len(root) :] for name in index.directories if name.startswith(root))
    problems = sorted(filter(str.isdecimal, children))
    labels: dict[str, str] = {}
    problem_lists = [_read_problem(index, root + problem, labels) for problem in problems]
    positions = {name: position for position, name in enumerate(sorted(labels))}
    images, splits = _find_images(index, root + "images/", list(positions)), []
    for problem, lists in zip(problems, problem_lists, strict=True):
        train, test = ([positions[n] for n in dict.fromkeys(names)] for names in lists)
        splits.append((_SPLIT_NAMES.get((suite or 0, problem), problem), train, test))
    dataset_name = "outex" if suite is None else f"outex-tc{suite:02}"
    return Dataset(images, [labels[name] for name in positions], name=dataset_name, splits=splits)


def _find_suite(index: FileIndex, requested_suite: int | None) -> tuple[str, int | None]:
    """Return the parent directory of the problems, and the suite's number if known."""
    suites: dict[str, int | None] = {}
    for directory in index.directories:
        parent, slash, name = directory.rpartition("/")
        has_list = any(f"{directory}/{stem}.txt" in index.files for stem in ("train", "test"))
        if name.isdecimal() and has_list:
            suite_name = parent.rpartition("/")[2] or index.path.resolve().name.lower()
            number = re.search(r"tc[-_ ]?(\d+)", suite_name)
            suites[parent + slash] = int(number[1]) if number else requested_suite
    if not suites:
        raise ValueError(f"{index.path} is not an Outex suite: it has no 000/train.txt")
    matching_roots = [root for root, number in suites.items() if requested_suite in (None, number)]
    if not matching_roots:
        available = format_name_list(sorted(f"TC{number}" for number in suites.values()))
        raise ValueError(f"{index.path} contains Outex {available}, not TC{requested_suite}")
    if len(matching_roots) > 1:
        roots = format_name_list(sorted(matching_roots))
        raise ValueError(f"{index.path} contains several suites; pass one of {roots}")
    return matching_roots[0], suites[matching_roots[0]]


def _read_problem(index: FileIndex, directory: str, labels: dict[str, str]) -> list[list[str]]:
    """Return the names of the training and test images, and add their classes to `labels`."""
    lists = {}
    for list_name in "classes", "train", "test":
        if (file := index.files.get(f"{directory}/{list_name}.txt")) is None:
            raise FileNotFoundError(f"{index.path} has no {directory}/{list_name}.txt")
        lists[list_name] = get_item_name(file), _read_list(file)
    classes = {number: name for name, number in lists.pop("classes")[1]}
    for path, rows in lists.values():
        for image, number in rows:
            if number not in classes:
                raise ValueError(f"{path} gives {image} the class {number}, not in classes.txt")
            if labels.setdefault(image, classes[number]) != classes[number]:
                raise ValueError(f"{path} gives {image} a second class, {classes[number]}")
    path, train_rows = lists["train"]
    if empty := sorted(set(classes.values()) - {classes[number] for _, number in train_rows}):
        raise ValueError(f"{path} has no image of the class {format_name_list(empty)}")
    return [[image for image, _ in rows] for _, rows in lists.values()]


def _read_list(file: IndexedFile) -> list[tuple[str, int]]:
    """Return the name and the class number on each row of a list file."""
    path = get_item_name(file)
    content = Path(file).read_bytes() if isinstance(file, str) else file.read_bytes()
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise ValueError(f"cannot read {path}: save it as UTF-8 text") from error
    rows: list[tuple[str, int]] = []
    declared_count = None
    for line_number, line in enumerate(lines, 1):
        fields = line.split()
        if len(fields) > 1 and fields[1].isdecimal():
            rows.append((fields[0], int(fields[1])))
        elif len(fields) == 1 and fields[0].isdecimal() and declared_count is None and not rows:
            declared_count = int(fields[0])
        elif fields:
            expected = "a name and a class number"
            raise ValueError(f"line {line_number} of {path} must be {expected}, got {line[:60]!r}")
    if not rows:
        raise ValueError(f"{path} has no rows")
    if declared_count not in (None, len(rows)):
        raise ValueError(f"{path} has {len(rows)} rows, but its first line says {declared_count}")
    return rows


def _find_images(index: FileIndex, directory: str, image_names: list[str]) -> list[IndexedFile]:
    """Match by stem if necessary: redistributed suites are in other formats than listed."""
    suffixes = sorted(IMAGE_SUFFIXES, key=lambda suffix: (suffix in _LOSSY_SUFFIXES, suffix))
    images = {}
    for name in image_names:
        stem = directory + name.lower().rsplit(".", 1)[0]
        paths = chain([directory + name.lower()], (stem + suffix for suffix in suffixes))
        if path := next((path for path in paths if path in index.files), None):
            images[name] = index.files[path]
    if missing := [name for name in image_names if name not in images]:
        raise FileNotFoundError(
            f"{index.path} lacks {len(missing)} of the {len(image_names)} images in its lists: "
            + format_name_list(missing, 3)
        )
    return list(images.values())
