import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit.evaluation import scores


@pytest.fixture(scope="module")
def results():
    data = make_patch_dataset(12, size=8, name="three")
    return tk.evaluate(data, ["lbp", "moments"], cv="kfold:k=3", repeats=2, degradations="blur")


def test_table_has_row_per_combination(results):
    table = results.table
    assert list(table)[:5] == ["dataset", "split", "descriptor", "classifier", "accuracy"]
    assert len(table.drop_duplicates(["split", "descriptor", "degradation"])) == len(table) == 24
    assert (table["ms_per_image"] > 0).all()
    assert set(table["n_features"]) == {10, 6}


def test_scores_match_scikit_learn(results):
    for row in results.table.itertuples():
        predictions = results.predictions(
            row.descriptor, degradation=row.degradation, split=row.split
        )
        pair = predictions["true"], predictions["predicted"]
        macro = metrics.precision_recall_fscore_support(*pair, average="macro", zero_division=0)
        assert row.accuracy == metrics.accuracy_score(*pair)
        assert (row.precision, row.sensitivity, row.f_score) == pytest.approx(macro[:3])
        matrices = metrics.multilabel_confusion_matrix(*pair)
        assert row.specificity == pytest.approx(np.mean(matrices[:, 0, 0] / matrices[:, 0].sum(1)))
        assert row.one_vs_rest_accuracy == pytest.approx(1 - 2 * (1 - row.accuracy) / 3)
        interval = binomtest(round(row.accuracy * 12), 12).proportion_ci(method="wilson")
        assert (row.accuracy_low, row.accuracy_high) == pytest.approx(tuple(interval))


def test_summary_has_mean_and_std_and_counts_images_once(results):
    summary = results.summary.set_index(["descriptor", "degradation"]).sort_index()
    splits = results.table.groupby(["descriptor", "degradation"])["accuracy"]
    np.testing.assert_allclose(summary["accuracy"], splits.mean())
    np.testing.assert_allclose(summary["accuracy_std"], splits.std(), atol=1e-12)
    assert set(summary["n_test"]) == {36}
    assert results.summary["accuracy"][:2].is_monotonic_decreasing


def test_confusion_and_per_class_match_scikit_learn(results):
    predictions = results.predictions("lbp")
    pair = predictions["true"], predictions["predicted"]
    assert np.array_equal(results.confusion("lbp"), metrics.confusion_matrix(*pair))
    assert results.confusion().equals(results.confusion(results.summary["descriptor"][0]))
    rows = results.per_class.query("descriptor == 'lbp' and degradation == 'clean'")
    np.testing.assert_allclose(rows["f_score"], metrics.f1_score(*pair, average=None))
    with pytest.raises(ValueError, match="descriptor must be one of"):
        results.confusion("sfta")


def test_macro_scores_exclude_untested_classes():
    macro = scores.compute_macro_scores(np.array([[3, 1, 0], [0, 0, 0], [0, 0, 0]]))
    assert (macro["precision"], macro["sensitivity"]) == (1, 0.75)


def test_one_vs_rest_accuracy_is_high_at_zero_sensitivity():
    macro = scores.compute_macro_scores(np.roll(np.eye(28, dtype=int), 1, axis=1))
    assert macro["sensitivity"] == 0
    assert macro["one_vs_rest_accuracy"] == pytest.approx(26 / 28)


def test_results_support_pickle_and_repr(results):
    assert pickle.loads(pickle.dumps(results)).table.equals(results.table)
    assert "moments" in repr(results)


def test_save_round_trips_scores(results, tmp_path):
    page = results.save(tmp_path / "deep" / "out")
    saved = pd.read_csv(page.with_name("results.csv"))
    pd.testing.assert_frame_equal(saved, results.table)
    with page.with_name("per-class.csv").open() as file:
        assert {row["class"] for row in csv.DictReader(file)} == {"brick", "grass", "gravel"}


def test_save_overwrites_only_on_request(results, tmp_path):
    for name in "report.html", "notes.txt":
        (tmp_path / name).write_text("existing")
    with pytest.raises(FileExistsError, match=r"report\.html"):
        results.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing", "existing"]
    assert "<html" in results.save(tmp_path, overwrite=True).read_text()
    assert (tmp_path / "notes.txt").read_text() == "existing"


def test_failed_save_replaces_no_file(results, tmp_path, monkeypatch):
    def raise_disk_full(data):
        raise OSError("the disk is full")

    (tmp_path / "results.csv").write_text("old")
    monkeypatch.setattr("texturekit.report.page.render_page", raise_disk_full)
    with pytest.raises(OSError, match="full"):
        results.save(tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
