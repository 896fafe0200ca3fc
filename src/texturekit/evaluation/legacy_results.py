"""Results that version 0.1 saved: two CSV files and the report, without the predictions."""

import ast
import html
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from texturekit.datasets.file_index import get_natural_sort_key
from texturekit.evaluation.protocols import SEPARATIONS
from texturekit.evaluation.scores import Z_95, compute_wilson_interval
from texturekit.report.labels import escape_unprintable
from texturekit.report.summaries import rank_clean_rows, sort_summary

_KEYS = ["descriptor", "classifier", "degradation"]
_TEXT_COLUMNS = [*_KEYS, "dataset", "split", "protocol", "separation", "class"]
_MACRO_SCORES = ["precision", "sensitivity", "specificity", "f_score", "one_vs_rest_accuracy"]


def read_legacy_results(directory: Path, page: str) -> dict[str, Any]:
    """Return the attributes of `Results` that the CSV files and the report `page` determine."""
    try:
        return _read_attributes(directory, page)
    except (ValueError, LookupError) as error:
        message = f"the files in {directory} are not those that Results.save wrote: {error!r}"
        raise ValueError(message) from error


def _read_attributes(directory: Path, page: str) -> dict[str, Any]:
    table, per_class = (_read_table(directory / name) for name in ("results.csv", "per-class.csv"))
    settings: dict[str, Any] = dict.fromkeys(("metric", "value_range", "noise_range", "n_jobs"))
    settings |= {"degrade": "test", "degradations": [*table["degradation"].unique()[1:]]}
    displayed = dict(_find_texts(r'"row">(\w+)</th><td class="text"><code>(.*?)</code>', page))
    for name in displayed.keys() - {"degradations", "value_range"}:
        settings[name] = (
            int(displayed[name]) if re.fullmatch(r"-?\d+", displayed[name]) else displayed[name]
        )
    if "noise_range" in displayed:
        settings["noise_range"] = tuple(map(float, displayed["noise_range"].split(" to ")))
    for (command,) in _find_texts(r"To repeat this study</h2>\s*<pre>(.*?)</pre>", page):
        settings["command"] = command
    if "command" not in settings:  # The command's labels are always strings.
        per_class["class"] = _restore_label_dtype(per_class["class"])
    summary = _build_summary(table, per_class, page, settings["repeats"])
    titles = _find_texts(r"<summary><b>(.*?)</b> with (.*?) <span", page)
    # The page has escapes for the control characters in names.
    names = {escape_unprintable(name): name for name in table[_KEYS[:2]].to_numpy().ravel()}
    pairs = [(names[descriptor], names[classifier]) for descriptor, classifier in titles]
    classes = per_class["class"].unique().tolist()
    matrices = re.findall(r'<svg class="matrix".*?</svg>', page, re.DOTALL)
    steps = _find_texts(r"</h3>\s*<pre>(.*?)</pre>", page)
    ranges = set(re.findall(r"value_range=(None|\([^()]*\))", " ".join(text for (text,) in steps)))
    if len(ranges) == 1:  # The argument is recorded only on the steps that it was set on.
        settings["value_range"] = ast.literal_eval(ranges.pop())
    return {
        "table": table,
        "per_class": per_class,
        "summary": summary,
        "settings": settings,
        "models": {},
        "pipelines": {pair: text.split("\n") for pair, (text,) in zip(pairs, steps, strict=True)},
        "facts": _find_texts(r'</h1>\s*<p class="\w+">(.*?)</p>', page)[0][0].split(" · "),
        "cautions": list(filter(None, map(SEPARATIONS.get, table["separation"].unique()))),
        "skipped": {
            re.sub(r"(?s)^cannot read (.*?): .*", r"\1", message): message
            for (message,) in _find_texts("<li>(.*?)</li>", page)
        },
        "_saved_confusions": {
            pair: _parse_confusion(svg, classes) for pair, svg in zip(pairs, matrices, strict=True)
        },
    }


def _read_table(path: Path) -> pd.DataFrame:
    """Undo `write_csv`. Names such as `007` and `NA` stay text."""

    def parse_text(cell: str) -> str:
        return re.sub(r"^'(?=\s*[-=+@])", "", cell)

    converters = dict.fromkeys(_TEXT_COLUMNS, parse_text)
    texts = pd.read_csv(path, converters=converters, keep_default_na=False)
    numbers = pd.read_csv(path, low_memory=False)
    return numbers.assign(**{name: texts[name] for name in _TEXT_COLUMNS if name in texts})


def _restore_label_dtype(labels: pd.Series) -> pd.Series:
    """Return integers if `labels` are written and sorted as integers are: strings sort 10 first."""
    if labels.str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        integers = labels.astype(np.int64)
        if integers.drop_duplicates().is_monotonic_increasing:
            return integers
    return labels


def _find_texts(pattern: str, page: str) -> list[list[str]]:
    return [[*map(html.unescape, m.groups())] for m in re.finditer(pattern, page, re.DOTALL)]


def _build_summary(
    table: pd.DataFrame, per_class: pd.DataFrame, page: str, repeats: int
) -> pd.DataFrame:
    macro_scores: Any = per_class.groupby(_KEYS)[_MACRO_SCORES].mean()
    rows = []
    for key, splits in table.groupby(_KEYS, sort=False):
        pooled = {
            "accuracy": np.average(splits["accuracy"], weights=splits["n_test"]),
            "accuracy_std": splits["accuracy"].std(),
            "ms_per_image": splits["ms_per_image"].mean(),
            "n_splits": len(splits),
            "separation": max(splits["separation"], key=list(SEPARATIONS).index),
        }
        rows.append(splits.iloc[0].to_dict() | macro_scores.loc[key].to_dict() | pooled)
    columns = table.columns.insert(5, "accuracy_std")
    summary = sort_summary(
        pd.DataFrame(rows)[columns.insert(list(columns).index("n_train"), "n_splits")]
    )

    # The files lack the number of distinct image areas, but the intervals depend on it.
    area_counts = _estimate_sample_sizes(
        *splits[["accuracy", "accuracy_low", "accuracy_high"]].values.T
    )
    accuracies = rank_clean_rows(summary)["accuracy"].to_numpy()
    displayed = np.array(_find_texts(r'class="track" title="(\S+) to (\S+)"', page), float) / 100
    area_count = area_counts.sum() / repeats
    intervals = [compute_wilson_interval(accuracy, area_count) for accuracy in accuracies]
    if np.abs(intervals - displayed).max() > 0.000501:  # Random draws tested some areas repeatedly.
        estimate = np.median(_estimate_sample_sizes(accuracies, *displayed.T))
        area_count = np.clip(estimate.round(), area_counts.max(), area_counts.sum())
    intervals = [compute_wilson_interval(accuracy, area_count) for accuracy in summary["accuracy"]]
    summary[["accuracy_low", "accuracy_high"]] = intervals
    summary["n_test"] = round(area_count * splits["n_test"].sum() / area_counts.sum())
    return summary


def _estimate_sample_sizes(accuracy: Any, low: Any, high: Any) -> Any:
    """Invert Wilson's interval at the end that is further from the accuracy."""
    end = np.where(accuracy > 0.5, low, high)
    return np.rint(Z_95**2 * end * (1 - end) / np.maximum((end - accuracy) ** 2, 1e-18))


def _parse_confusion(svg: str, classes: list[Any]) -> Any:
    order = np.array(
        sorted(range(len(classes)), key=lambda i: get_natural_sort_key(str(classes[i])))
    )
    cells = _find_texts(r' x="(\d+)" y="(\d+)" width="(\d+)".*?: (\d+) of \d+</title>', svg)
    x, y, size, values = np.array(cells, np.int64).T
    counts = np.zeros((len(classes), len(classes)), np.int64)
    counts[order[y // size], order[x // size]] = values
    return counts
