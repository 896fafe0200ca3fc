"""The few-shot protocol: a few random training images of each class, and the rest to test."""

from collections.abc import Iterator, Sequence

import numpy as np

from texturekit._runtime.errors import format_name_list
from texturekit._runtime.typing import Array, Integers, Mask
from texturekit._runtime.validation import check_integer
from texturekit.datasets.dataset import Dataset

# A draw can fail by chance only where groups contain several classes.
_MAX_ATTEMPTS = 20

# The distinct class indices of one group, and its number of images of each.
type _GroupCounts = tuple[Integers, Integers]


def split_shots(
    dataset: Dataset, random: np.random.RandomState, *, n: int = 5, repeats: int = 1
) -> Iterator[tuple[str, Integers, Integers]]:
    """Train on n random images of each class, and test on all other groups."""
    n, repeats = check_integer("n", n, 1), check_integer("repeats", repeats, 1, 10_000)
    _, _, codes, class_sizes = np.unique_all(dataset.labels)
    origins = dataset.sources if dataset.has_one_group_per_class else dataset.groups
    origins = dataset.sources if origins is None else origins
    groups = np.arange(len(codes)) if origins is None else np.unique_inverse(origins)[1]
    group_counts = [np.unique_counts(codes[members]) for members in _list_members(groups)]
    class_members = _list_members(codes)
    for draw in range(1, repeats + 1):
        for _ in range(_MAX_ATTEMPTS):
            is_reserved, is_tested = _reserve_test_groups(group_counts, class_sizes - n, random)
            if is_tested.all():
                break
        else:
            names = format_name_list([repr(each) for each in dataset.classes[~is_tested].tolist()])
            raise ValueError(
                f"shots:n={n} needs {n} training images of each class and a test image"
                f"{' from another group' * (origins is not None)}, which {names} cannot give: "
                "lower n, add images, or exclude the class"
            )
        # Groups are used up in random order, so that the fewest are lost to the test set.
        ranks = np.where(is_reserved, np.inf, random.permutation(len(group_counts)))
        keys = ranks[groups] + random.random_sample(len(groups))
        train = np.sort([each[np.argsort(keys[each])[:n]] for each in class_members], axis=None)
        test = np.flatnonzero(~np.isin(groups, groups[train]))
        yield f"draw {draw}" * (repeats > 1), train, test


def _list_members(codes: Array) -> list[Integers]:
    """Return the indices of each code from 0 to the maximum."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def _reserve_test_groups(
    group_counts: Sequence[_GroupCounts], max_test_counts: Integers, random: np.random.RandomState
) -> tuple[Mask, Mask]:
    """Reserve a random group for each class. Return the reserved groups and the classes in them."""
    is_reserved, test_counts = np.zeros(len(group_counts), bool), np.zeros_like(max_test_counts)
    for group in random.permutation(len(group_counts)):
        classes, counts = group_counts[group]
        current = test_counts[classes]
        if not current.all() and (current + counts <= max_test_counts[classes]).all():
            is_reserved[group] = True
            test_counts[classes] += counts
    return is_reserved, test_counts > 0
