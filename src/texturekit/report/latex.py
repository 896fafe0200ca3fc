"""The ranking as a LaTeX table."""

import re
from typing import Any

import numpy as np
import pandas as pd

from texturekit.report.labels import escape_unprintable
from texturekit.report.summaries import (
    SIGNIFICANCE_LEVEL,
    get_retrieval_labels,
    group_degradation_series,
    index_accuracies,
    rank_clean_rows,
)

_REPLACEMENTS = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "\n": " ",
    # At the start of a row, these would be arguments of the preceding command.
    "[": "{[}",
    "*": "{*}",
}


def escape_latex(text: object) -> str:
    r"""Return LaTeX that typesets `text` literally.

    Examples
    --------
    >>> print(escape_latex(r"50% a_b \input"))
    50\% a\_b \textbackslash{}input
    """
    escaped = escape_unprintable(text).translate(str.maketrans(_REPLACEMENTS))
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # Prevents ligatures.


def format_latex(summary: pd.DataFrame) -> str:
    """Return a `tabular` of clean accuracy and retrieval, and one for each degradation series."""
    ranking = rank_clean_rows(summary)
    pairs = list(zip(ranking["descriptor"], ranking["classifier"], strict=True))
    columns = {"Accuracy (%)": [_format_accuracy(row) for row in ranking.to_dict("records")]}
    intervals = zip(ranking["accuracy_low"], ranking["accuracy_high"], strict=True)
    columns["95% interval"] = [f"{100 * low:.1f}--{100 * high:.1f}" for low, high in intervals]
    for name, label in ({"f_score": "F-score"} | get_retrieval_labels(summary)).items():
        columns[f"{label} (%)"] = list(map(_format_percent, ranking[name]))
    note = "Clean images. Needs \\usepackage{booktabs}."
    if "p_vs_best" in summary and len(ranking) > 1:
        note += (
            "\n% Bold: not significantly below the best "
            f"(paired tests with Holm's correction, p >= {SIGNIFICANCE_LEVEL})."
        )
    tables = [f"% {note}\n{_format_tabular(pairs, columns)}"]
    accuracy = index_accuracies(summary, "degradation")
    for conditions in group_degradation_series(summary).values():
        columns = {c: [_format_percent(accuracy[*pair, c]) for pair in pairs] for c in conditions}
        tables.append(
            f"% Accuracy in per cent under degradation.\n{_format_tabular(pairs, columns)}"
        )
    return "\n".join(tables)


def _format_percent(fraction: float) -> str:
    return "--" if np.isnan(fraction) else f"{100 * fraction:.2f}"


def _format_accuracy(row: dict[Any, Any]) -> str:
    text = _format_percent(row["accuracy"])
    if row.get("p_vs_best", 0) >= SIGNIFICANCE_LEVEL:
        text = rf"\textbf{{{text}}}"
    return text + rf" $\pm$ {_format_percent(row['accuracy_std'])}" * (row["n_splits"] > 1)


def _format_tabular(pairs: list[tuple[str, str]], columns: dict[str, list[str]]) -> str:
    """The values of `columns` are LaTeX already."""
    header = map(escape_latex, ["Descriptor", "Classifier", *columns])
    rows = (
        [*map(escape_latex, pair), *cells]
        for pair, *cells in zip(pairs, *columns.values(), strict=True)
    )
    first, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    begin = rf"\begin{{tabular}}{{ll{'r' * len(columns)}}}"
    lines = [begin, r"\toprule", first, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)
