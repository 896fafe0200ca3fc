import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import texturekit as tk
from texturekit.evaluation import make_folds


def make_path_dataset(per_class=20, class_count=3, **options):
    labels = np.repeat([f"c{number}" for number in range(class_count)], per_class)
    return tk.Dataset([f"{index}.png" for index in range(len(labels))], labels, **options)


def list_split_indices(folds):
    return [(fold.train.tolist(), fold.test.tolist()) for fold in folds]


@pytest.mark.parametrize(
    ("cv", "per_class", "sizes"),
    [
        ("half", 20, (10, 0, 10)),
        ("half", 25, (12, 0, 13)),
        ("50/20/30", 20, (10, 4, 6)),
        ("80/10/10", 20, (16, 2, 2)),
        ("80/10/10", 3, (1, 1, 1)),
    ],
)
def test_holdout_percentages_apply_to_each_class(cv, per_class, sizes):
    data = make_path_dataset(per_class)
    (fold,) = make_folds(data, cv)
    subsets = fold.train, fold.validation, fold.test
    assert sorted(np.concatenate(subsets)) == list(range(len(data)))
    for label in data.classes:
        assert tuple(np.sum(data.labels[subset] == label) for subset in subsets) == sizes


def test_repeats_differ_and_are_seeded():
    folds = make_folds(make_path_dataset(), "kfold:k=2", repeats=3)
    assert [fold.name for fold in folds[1:3]] == ["repeat 1, fold 2", "repeat 2, fold 1"]
    assert len({str(pair) for pair in list_split_indices(folds)}) == 6
    assert list_split_indices(folds) == list_split_indices(
        make_folds(make_path_dataset(), "kfold:k=2", repeats=3)
    )
    assert list_split_indices(folds) != list_split_indices(
        make_folds(make_path_dataset(), "kfold:k=2", repeats=3, random_state=1)
    )


@pytest.mark.parametrize(
    ("options", "fold_count", "separation"),
    [
        ({}, 5, "ungrouped"),
        ({"groups": np.arange(60) % 4}, 4, "grouped"),
        ({"groups": np.arange(60) // 10}, 6, "grouped"),
        ({"groups": np.arange(60) // 5}, 5, "grouped"),
        ({"sources": np.arange(60) // 2}, 5, "ungrouped"),
    ],
)
def test_default_protocol_tests_each_image_once_and_separates_groups(
    options, fold_count, separation
):
    folds = make_folds(make_path_dataset(**options))
    assert [fold.separation for fold in folds] == [separation] * fold_count
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(60))
    for origins in options.values():
        assert not any(set(origins[fold.train]) & set(origins[fold.test]) for fold in folds)


def test_default_protocol_prefers_dataset_splits():
    data = make_path_dataset(splits=[("official", [0, 20, 40], [1, 21])], groups=np.arange(60) % 4)
    assert list_split_indices(make_folds(data)) == [([0, 20, 40], [1, 21])]


@pytest.mark.parametrize("kind", ["groups", "sources"])
def test_separation_reports_mixed_origins(kind):
    (fold,) = make_folds(make_path_dataset(**{kind: np.arange(60) // 5}), "half")
    assert fold.separation == f"{kind.replace('sources', 'copies')} on both sides"


def test_grouped_protocol_prevents_leakage_between_patches():
    random = np.random.default_rng(0)
    photographs = [random.normal(random.uniform(40, 210), 2, (24, 24)) for _ in range(60)]
    images = [photo[shift : shift + 20] for photo in photographs for shift in range(5)]
    groups = np.repeat(range(60), 5)
    data = tk.Dataset(images, groups % 2, groups)
    grouped, ungrouped = (tk.evaluate(data, np.mean, cv=cv) for cv in (None, "kfold"))
    assert grouped.summary["accuracy"].item() < 0.7 < 0.9 < ungrouped.summary["accuracy"].item()
    assert not grouped.cautions
    assert "same groups" in ungrouped.cautions[0]


def test_make_folds_accepts_splitters_and_index_pairs():
    data = make_path_dataset(groups=np.arange(60) % 4)
    assert [fold.separation for fold in make_folds(data, GroupKFold(2))] == ["grouped"] * 2
    assert [fold.separation for fold in make_folds(data, 3)] == ["grouped"] * 3
    assert len(make_folds(data, KFold(4, shuffle=True))) == 4
    splitter = ShuffleSplit(2, test_size=0.3)
    assert list_split_indices(make_folds(data, splitter)) == list_split_indices(
        make_folds(data, splitter)
    )
    assert splitter.random_state is None
    pair = [0, 20, 40], [4]
    assert list_split_indices(make_folds(data, iter([pair]))) == [pair]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (make_path_dataset(4), {}, r"too small to split \('c0', 'c1', 'c2'\).* set cv to 4$"),
        (make_path_dataset(1), {"cv": "half"}, "too small to split.* add images$"),
        (make_path_dataset(class_count=1), {}, "only the class 'c0'"),
        (
            make_path_dataset(groups=np.minimum(np.arange(60) // 10, 4)),
            {},
            "class 'c2'.* more groups",
        ),
        (make_path_dataset(), {"cv": "leave-group-out"}, "at least two groups"),
        (make_path_dataset(), {"cv": "own"}, "no splits of its own"),
        (make_path_dataset(), {"cv": "thirds"}, "the protocol must be one of"),
        (make_path_dataset(), {"cv": "half:k=2"}, "half takes no parameters"),
        (make_path_dataset(), {"cv": []}, "no splits"),
        (make_path_dataset(), {"cv": [([0, 20, 40], [0])]}, "both trains and tests"),
        (make_path_dataset(groups=np.arange(60) % 4), {"repeats": 2}, "sets its splits itself"),
    ],
)
def test_make_folds_rejects_infeasible_protocols(data, options, message):
    with pytest.raises(ValueError, match=message):
        make_folds(data, **options)
