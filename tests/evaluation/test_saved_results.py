import numpy as np
import pandas as pd
import pytest

import texturekit as tk
from tests.patch_datasets import make_patch_dataset
from texturekit import cli
from texturekit.report.latex import escape_latex

NAMES = ["=1, a\nb", "007", "NA"]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (NAMES, {"cv": "shots:n=2,repeats=2", "degradations": "jpeg", "retrieval": (1, 2)}),
        ([1, 2, 10], {"cv": "50/20/30", "value_range": (0, 200.5), "repeats": np.int64(2)}),
    ],
)
@pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")
def test_loaded_results_equal_saved_ones(tmp_path, labels, options):
    data = make_patch_dataset(6, size=16, names=labels, groups=np.arange(18) // 2, name="-x")
    data = tk.datasets.rotate(data, [0, 90], test_only=True)
    results = tk.evaluate(data, dict(zip(NAMES[:2], [np.mean, "moments"], strict=True)), **options)
    results.save(tmp_path / "a")
    loaded = tk.Results.load(tmp_path / "a")
    for name in "table", "summary", "per_class", "comparisons":
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(results, name), check_exact=True
        )
    for name in "settings", "pipelines", "facts", "cautions", "skipped", "value_ranges":
        assert getattr(loaded, name) == getattr(results, name)
    assert repr(loaded) == repr(results)
    assert loaded.predictions("007").equals(results.predictions("007"))
    assert loaded.confusion().equals(results.confusion())
    np.testing.assert_equal([vars(f) for f in loaded.folds], [vars(f) for f in results.folds])
    loaded.save(tmp_path / "b")
    for name in "results.csv", "comparisons.csv", "table.tex", "report.html":
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_load_rejects_missing_truncated_and_pickled_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="no saved results"):
        tk.Results.load(tmp_path)
    tk.evaluate(make_patch_dataset(), np.mean).save(tmp_path)
    path = tmp_path / "study.npz"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="cannot read the results"):
        tk.Results.load(tmp_path)
    np.savez(path, metadata=np.array([{}]))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        tk.Results.load(tmp_path)


def test_study_file_alone_loads_and_restores_other_files(tmp_path):
    results = tk.evaluate(make_patch_dataset(), [np.mean, np.std])
    results.save(tmp_path / "a")
    (tmp_path / "a" / "study.npz").move_into(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"needs study\.npz"):
        tk.Results.load(tmp_path / "a")
    assert "Paired comparisons" in tk.Results.load(tmp_path).save(tmp_path / "b").read_text()
    assert tk.Results.load(tmp_path / "b").summary.equals(results.summary)


def test_report_renders_from_summary_that_release_cached(tmp_path):
    results = tk.evaluate(make_patch_dataset(), [np.mean, np.std])
    results.summary = results.summary.drop(columns="p_vs_best")
    assert "Paired comparisons" in results.save(tmp_path).read_text()


def test_saved_retrieval_setting_keeps_retrieval_off():
    setting = tk.evaluate(make_patch_dataset(), np.mean).settings["retrieval"]
    results = tk.evaluate(make_patch_dataset(), np.mean, retrieval=setting)
    assert "mean_average_precision" not in results.table


def test_command_prints_saved_results_again(tmp_path, capsys):
    options = "-d lbp -d moments --cv shots:n=3,repeats=4 --retrieval 1,3 --degradation rotation"
    assert cli.run(["evaluate", *options.split(), "-o", str(tmp_path)]) == 0
    expected = capsys.readouterr().out
    assert all(label in expected for label in ("p vs best", "mAP", "P@3"))
    assert cli.run(["results", str(tmp_path)]) == 0
    assert capsys.readouterr().out == expected
    assert cli.run(["results", str(tmp_path), "--latex"]) == 0
    assert capsys.readouterr().out == (tmp_path / "table.tex").read_text()


def test_latex_table_escapes_names():
    results = tk.evaluate(make_patch_dataset(), {"[a]&b%\n\n\\input{c}": np.mean}, cv="half")
    expected = r"{[}a]\&b\%  \textbackslash{}input\{c\} & 1nn & \textbf{%.2f} & "
    row = results.to_latex().split("\\midrule\n")[1]
    assert row.startswith(expected.replace("%.2f", f"{100 * results.summary['accuracy'][0]:.2f}"))
    assert escape_latex("a---b^^5c") == r"a-{}-{}-b\textasciicircum{}\textasciicircum{}5c"
