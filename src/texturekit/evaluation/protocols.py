"""Protocols: which images to train on and which to test on, and how they are separated."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection as splitters
from sklearn.model_selection import PredefinedSplit

from texturekit._runtime.errors import format_name_list
from texturekit._runtime.typing import Array, Integers
from texturekit._runtime.validation import check_integer
from texturekit.datasets.dataset import Dataset, Split
from texturekit.evaluation.few_shot import split_shots
from texturekit.evaluation.specs import format_estimator, resolve_spec

# From best to worst, each with its caution for the report.
SEPARATIONS = {
    "grouped": "",
    "given": "",
    "ungrouped": "The images were split without groups. If some are cut from one photograph, "
    "these scores may be higher than new material would give.",
    "groups on both sides": "Training and test images come from the same groups, so these scores "
    "are higher than new material would give.",
    "copies on both sides": "Copies of one image area are among both the training and the test "
    "images, so these scores are higher than new material would give.",
}
ONE_GROUP_CAUTION = (
    "Each class comes from one group, such as one photograph. These scores show how well other "
    "patches of the same photographs are recognised. They cannot show accuracy on a new photograph "
    "or specimen, since lighting and focus identify a class here as well as its texture does."
)
# Above this many groups, the default leaves out several at a time.
_MAX_GROUP_FOLDS = 10

# A name, then the training, test and optionally validation indices.
type _Splits = Iterator[tuple[Any, ...]]


@dataclass(frozen=True)
class Fold:
    """One split of a protocol, as indices into the dataset."""

    name: str
    train: Integers
    test: Integers
    validation: Integers
    """Used only by classifiers that stop early."""
    separation: str
    """A key of `SEPARATIONS`."""

    @property
    def subsets(self) -> tuple[Integers, Integers, Integers]:
        """The training, test and validation indices."""
        return self.train, self.test, self.validation


def make_folds(
    dataset: Dataset, cv: Any = None, *, repeats: int = 1, random_state: int = 0
) -> list[Fold]:
    """Return the splits that `evaluate` uses; it documents the parameters.

    Examples
    --------
    >>> import texturekit as tk
    >>> data = tk.Dataset([f"{i}.png" for i in range(20)], [0, 1] * 10)
    >>> (fold,) = make_folds(data, "50/20/30")
    >>> len(fold.train), len(fold.validation), len(fold.test), fold.separation
    (10, 4, 6, 'ungrouped')
    """
    if len(dataset.classes) < 2:
        raise ValueError(f"{dataset.name} has only the class {_format_labels(dataset.classes)}")
    cv = _resolve_cv(dataset, cv)
    is_given = cv == "own" if isinstance(cv, str) else not hasattr(cv, "split")
    has_indices = isinstance(cv, PredefinedSplit) or (is_given and not isinstance(cv, str))
    if has_indices and getattr(dataset, "is_reindexed", False):
        raise ValueError(
            f"cv lists indices, but {dataset.name} skipped repeated files, which changed its "
            "indices: list each file once, or pass the splits to Dataset as splits="
        )
    repeats = check_integer("repeats", repeats, 1, 10_000)
    if repeats > 1 and not _is_random_protocol(cv):
        raise ValueError(
            f"repeats needs a named protocol that draws at random, such as half or kfold; "
            f"{get_protocol_name(dataset, cv)} sets its splits itself"
        )
    random = np.random.RandomState(random_state)
    is_rotated = dataset.rotation_test and not (is_given or has_indices)
    iter_splits = _iter_rotation_splits if is_rotated else _iter_splits
    folds = []
    for repeat in range(1, repeats + 1):
        for name, train, test, *optional in iter_splits(dataset, cv, random):
            name = ", ".join(filter(None, [f"repeat {repeat}" * (repeats > 1), name])) or "test"
            validation = optional[0] if optional else np.empty(0, np.int64)
            fit_indices = np.concatenate([train, validation])
            separation = _classify_separation(dataset, fit_indices, test, is_given)
            folds.append(Fold(name, train, test, validation, separation))
    if not folds:
        raise ValueError("cv gave no splits")
    for fold in folds:
        check_fold(dataset, fold)
    return folds


def get_protocol_name(dataset: Dataset, cv: Any) -> str:
    """Return the name of the protocol that `cv` selects."""
    cv = _resolve_cv(dataset, cv)
    return cv if isinstance(cv, str) else format_estimator(cv) if hasattr(cv, "split") else "given"


def check_fold(dataset: Dataset, fold: Fold) -> None:
    """Reject a split with no test image, or with a test class that has no training image."""
    train_classes = np.unique(dataset.labels[fold.train])
    if len(untrained := np.setdiff1d(dataset.labels[fold.test], train_classes)):
        advice = "images"
        if dataset.groups is not None or _has_copies(dataset):
            advice = "groups or photographs. Exclude it, or set cv to kfold to split within them"
        raise ValueError(
            f"split {fold.name!r} leaves no training image for the class "
            f"{_format_labels(untrained)}, which is too small to split: it needs more {advice}"
        )
    if len(train_classes) < 2 or not len(fold.test):
        raise ValueError(f"split {fold.name!r} needs two classes to train on and an image to test")


def _get_own_splits(dataset: Dataset, random: Any) -> _Splits:
    """The dataset's own splits."""
    if not dataset.splits:
        raise ValueError(f"{dataset.name} has no splits of its own")
    return iter(dataset.splits)


def _split_by_percent(
    validation_percent: int, test_percent: int, dataset: Dataset, random: Any
) -> _Splits:
    # One draw per class, so that every class, however small, is in every subset.
    _check_class_sizes(dataset, 3 if validation_percent else 2)
    class_splits = []
    for label in dataset.classes:
        members = random.permutation(np.flatnonzero(dataset.labels == label))
        test_count = max(1, (len(members) * test_percent + 50) // 100)
        validation_count = (len(members) * validation_percent + 50) // 100
        validation_count = max(1, validation_count) if validation_percent else 0
        class_splits.append(np.split(members, [test_count, test_count + validation_count]))
    test, validation, train = (np.sort(np.hstack(each)) for each in zip(*class_splits, strict=True))
    yield "", train, test, validation


def _split_kfold(dataset: Dataset, random: Any, *, k: int = 5) -> _Splits:
    """Stratified k-fold, whatever the groups."""
    _check_class_sizes(dataset, check_integer("k", k, 2))
    return _run_splitter(dataset, splitters.StratifiedKFold(k, shuffle=True, random_state=random))


def _split_group_kfold(dataset: Dataset, random: Any, *, k: int = 5) -> _Splits:
    """Stratified k-fold that never splits a group."""
    groups = _get_groups(dataset)
    _check_class_sizes(dataset, check_integer("k", k, 2, len(np.unique(groups))))
    splitter = splitters.StratifiedGroupKFold(k, shuffle=True, random_state=random)
    return (split for split in _run_splitter(dataset, splitter, groups) if len(split[2]))


def _split_by_group(dataset: Dataset, random: Any) -> _Splits:
    """Test on each group in turn."""
    groups = _get_groups(dataset)
    for train, test in splitters.LeaveOneGroupOut().split(groups, groups=groups):
        yield f"group {groups[test[0]]}", train, test


def _make_holdout_protocol(validation_percent: int, test_percent: int) -> Callable[..., _Splits]:
    protocol = functools.partial(_split_by_percent, validation_percent, test_percent)
    protocol.__doc__ = "Percentages of each class to train, validate and test."
    if not validation_percent:
        protocol.__doc__ = "Half of each class to train, half to test."
    return protocol


PROTOCOLS: dict[str, Callable[..., _Splits]] = {
    "own": _get_own_splits,
    "half": _make_holdout_protocol(0, 50),
    "50/20/30": _make_holdout_protocol(20, 30),
    "80/10/10": _make_holdout_protocol(10, 10),
    "kfold": _split_kfold,
    "group-kfold": _split_group_kfold,
    "leave-group-out": _split_by_group,
    "shots": split_shots,
}


def _resolve_cv(dataset: Dataset, cv: Any) -> Any:
    """Convert None and a number of folds to a protocol's name."""
    if isinstance(cv, str) and cv.isdecimal():
        cv = int(cv)
    is_grouped = _has_several_groups(dataset) or _has_copies(dataset)
    if isinstance(cv, int | np.integer):
        return f"{'group-' * is_grouped}kfold:k={check_integer('cv', cv, 2)}"
    if cv is not None:
        return cv
    if dataset.splits:
        return "own"
    if not is_grouped:
        return "kfold:k=5"
    if len(np.unique(_get_groups(dataset))) <= _MAX_GROUP_FOLDS:
        return "leave-group-out"
    rotation = dataset.rotation_test
    labels = dataset.labels[rotation.angles == 0] if rotation else dataset.labels
    smallest = min(np.unique_counts(labels).counts, default=0)
    return f"group-kfold:k={np.clip(smallest, 2, 5)}"


def _is_random_protocol(cv: Any) -> bool:
    deterministic = _get_own_splits, _split_by_group
    return isinstance(cv, str) and resolve_spec("protocol", cv, PROTOCOLS)[0] not in deterministic


def _iter_splits(dataset: Dataset, cv: Any, random: Any) -> _Splits:
    if isinstance(cv, str):
        protocol, settings = resolve_spec("protocol", cv, PROTOCOLS)
        return protocol(dataset, random, **settings)
    if hasattr(cv, "split"):
        if getattr(cv, "random_state", 0) is None:
            cv = copy.copy(cv)
            cv.random_state = random
        # scikit-learn warns when a splitter is given groups that it ignores.
        takes_groups = "Group" in type(cv).__name__ or not type(cv).__module__.startswith("sklearn")
        pairs = cv.split(dataset.labels, dataset.labels, dataset.groups if takes_groups else None)
    elif isinstance(cv, Iterable):
        pairs = [cv] if isinstance(cv, Split) else cv
    else:
        raise TypeError(f"cv must be a protocol's name, a splitter or a list of splits, got {cv!r}")
    splits: list[Any] = [(f"fold {i}", *pair)[-3:] for i, pair in enumerate(pairs, 1)]
    return iter(Dataset(dataset.images, dataset.labels, splits=splits).splits)


def _iter_rotation_splits(dataset: Dataset, cv: Any, random: Any) -> _Splits:
    """Split the unrotated images, and replace each test image with its rotated copies."""
    rotation: Any = dataset.rotation_test
    if not len(unrotated := np.flatnonzero(rotation.angles == 0)):
        raise ValueError(f"{dataset.name} has no unrotated images to train on")
    for name, *subsets in _iter_splits(dataset.subset(unrotated), cv, random):
        train, test, *validation = (unrotated[indices] for indices in subsets)
        yield name, train, rotation.find_test_copies(test), *validation


def _run_splitter(dataset: Dataset, splitter: Any, groups: Array | None = None) -> _Splits:
    codes = np.unique_inverse(dataset.labels).inverse_indices
    for number, (train, test) in enumerate(splitter.split(codes, codes, groups), 1):
        yield f"fold {number}", train, test


def _get_groups(dataset: Dataset) -> Array:
    groups = dataset.groups if _has_several_groups(dataset) else dataset.sources
    if groups is None or len(np.unique(groups)) < 2:
        raise ValueError(
            f"leaving groups out needs at least two groups in {dataset.name}: add groups, or set "
            f"cv to {'own, ' * bool(dataset.splits)}kfold or half, which split within a group"
        )
    return groups


def _has_several_groups(dataset: Dataset) -> bool:
    return dataset.groups is not None and bool((dataset.groups != dataset.groups[0]).any())


def _has_copies(dataset: Dataset) -> bool:
    return dataset.sources is not None and len(np.unique(dataset.sources)) < len(dataset)


def _classify_separation(
    dataset: Dataset, fit_indices: Integers, test: Integers, is_given: bool
) -> str:
    for kind, origins in ("copies", dataset.sources), ("groups", dataset.groups):
        if origins is not None and np.isin(origins[test], origins[fit_indices]).any():
            return f"{kind} on both sides"
    if dataset.knows_origins:
        return "grouped"
    return "given" if is_given else "ungrouped"


def _check_class_sizes(dataset: Dataset, min_count: int) -> None:
    classes, counts = np.unique_counts(dataset.labels)
    if (smallest := counts.min()) < min_count:
        advice = f", or set cv to {smallest}" if smallest > 1 else ""
        raise ValueError(
            f"some classes are too small to split ({_format_labels(classes[counts < min_count])}). "
            f"The protocol needs {min_count} images of each, and the smallest has {smallest}: "
            f"add images{advice}"
        )


def _format_labels(labels: Array) -> str:
    return format_name_list([repr(label) for label in labels.tolist()])
