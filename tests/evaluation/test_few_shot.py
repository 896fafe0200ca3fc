import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texturekit as tk
from texturekit.evaluation import make_folds


def make_dataset(labels, groups=None, **options):
    return tk.Dataset(np.zeros((len(labels), 2, 2)), labels, groups, **options)


def test_shots_train_on_n_images_per_class_and_test_on_the_rest():
    data = make_dataset(np.repeat(list("abc"), [6, 9, 30]))
    folds = make_folds(data, "shots:n=5,repeats=200")
    for fold in folds:
        assert np.unique_counts(data.labels[fold.train]).counts.tolist() == [5, 5, 5]
        assert sorted([*fold.train, *fold.test]) == list(range(45))
    frequencies = np.bincount(np.concatenate([fold.train for fold in folds])) / 200
    np.testing.assert_allclose(frequencies, np.repeat([5 / 6, 5 / 9, 5 / 30], [6, 9, 30]), atol=0.1)
    assert len({fold.name for fold in folds}) == 200


def test_shots_depend_on_seed_and_accept_repeats_argument():
    data = make_dataset([0, 1] * 20)
    first, same, other = (
        [
            fold.train.tolist()
            for fold in make_folds(data, "shots:n=2", repeats=3, random_state=seed)
        ]
        for seed in (1, 1, 2)
    )
    assert first == same != other
    assert len(first) == 3


@given(st.lists(st.lists(st.integers(1, 6), min_size=2, max_size=4), min_size=2, max_size=8))
def test_shots_separate_nested_groups_whenever_possible(group_sizes):
    sizes = np.concatenate(group_sizes)
    labels = np.repeat(range(len(group_sizes)), list(map(sum, group_sizes)))
    data = make_dataset(labels, np.repeat(range(len(sizes)), sizes))
    max_count = min(sum(each) - min(each) for each in group_sizes)
    for fold in make_folds(data, f"shots:n={max_count},repeats=3"):
        assert fold.separation == "grouped"
        assert set(np.bincount(labels[fold.train])) == {max_count}
        assert set(labels[fold.test]) == set(labels)
    with pytest.raises(ValueError, match="from another group"):
        make_folds(data, f"shots:n={max_count + 1}")


@pytest.mark.parametrize("keyword", ["groups", "sources"])
def test_shots_use_one_group_that_all_classes_share(keyword):
    origins = np.tile(np.repeat(list("abcd"), 10), 5)
    data = make_dataset(np.repeat(range(5), 40), **{keyword: origins})
    folds = make_folds(data, "shots:n=5,repeats=20")
    assert {(len(set(origins[fold.train])), len(fold.test)) for fold in folds} == {(1, 150)}
    assert {origins[fold.train[0]] for fold in folds} == set("abcd")


@pytest.mark.parametrize(
    ("cv", "message"),
    [("shots:n=3", "which 'b' cannot give"), ("shots:n=0", "n must"), ("shots:k=1", "parameter")],
)
def test_shots_reject_bad_settings(cv, message):
    with pytest.raises(ValueError, match=message):
        make_folds(make_dataset(list("aaaabbb")), cv)
