"""Views of a summary table for the plots and the page."""

from typing import Any

import numpy as np
import pandas as pd

CLEAN = "clean"
"""The `degradation` value of rows without one."""

SIGNIFICANCE_LEVEL = 0.05

# The level at which a degradation changes nothing, where that is not the lowest.
_NEUTRAL_LEVELS = {"jpeg:quality": np.inf, "rescale:factor": 1, "rotation:angle": 0}


def format_timing(value: float) -> str:
    """Format a timing with two significant digits, and never with an exponent."""
    if np.isnan(value):
        return ""
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def format_p_value(value: float) -> str:
    """Format a p-value with three decimals, or as below 0.001."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def sort_summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Return pooled rows as a summary: clean first, the best first, and no column of one split."""
    # Equal counts of correct tests can give means that differ in the last bit.
    accuracies = rows["accuracy"].to_numpy().round(12)
    order = np.lexsort((-accuracies, pd.factorize(rows["degradation"])[0]))
    columns = ["split", "n_train", "value_low", "value_high"]
    return rows.iloc[order].drop(columns=columns).reset_index(drop=True)


def add_p_values(summary: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Add `p_vs_best`: the adjusted p-value against the best model, which itself has 1."""
    keys = ["descriptor", "classifier", "degradation"]
    others = ["other_descriptor", "other_classifier", "degradation"]
    # A model's first comparison as the less accurate one is that with the best.
    p_values = comparisons.drop_duplicates(others).set_index(others)["p_adjusted"].to_dict()
    rows = summary[keys].itertuples(index=False, name=None)
    return summary.assign(p_vs_best=[p_values.get(key, 1.0) for key in rows])


def get_retrieval_labels(summary: pd.DataFrame) -> dict[str, str]:
    """Return the short label of each retrieval column that `summary` has."""
    columns = summary.filter(regex="^(mean_average_precision|precision_at_)").columns
    return {c: "mAP" if c.startswith("mean") else c.replace("precision_at_", "P@") for c in columns}


def pool_splits(table: pd.DataFrame) -> pd.DataFrame:
    """Return one row per model and degradation, from a summary or from a table with splits.

    Scores are averaged over the splits, weighted by their test images.
    """
    keys = ["descriptor", "classifier", "degradation"]
    # From a CSV file, pandas reads names such as "8" as numbers, and "None" as missing.
    table = table.assign(**{key: table[key].map(str) for key in keys})
    if "split" not in table:
        return table
    scores, groups = ["accuracy", "accuracy_low", "accuracy_high"], table.groupby(keys, sort=False)
    weights = table["n_test"] / groups["n_test"].transform("mean")
    table = table.assign(**{score: table[score] * weights for score in scores})
    return table.groupby(keys, sort=False)[[*scores, "ms_per_image", "level"]].mean().reset_index()


def rank_clean_rows(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows for images that were not degraded, the most accurate first."""
    rows = summary[summary["degradation"] == CLEAN]
    return rows.iloc[np.argsort(-rows["accuracy"].round(12).to_numpy(), kind="stable")]


def index_accuracies(table: pd.DataFrame, column: str) -> dict[Any, float]:
    """Return accuracy by descriptor, classifier and one more column."""
    return table.set_index(["descriptor", "classifier", column])["accuracy"].to_dict()


def group_degradation_series(summary: pd.DataFrame) -> dict[str, list[str]]:
    """Return the conditions of each series, such as `noise:psnr`, in the order of its curve.

    That is from clean to the strongest, unless the levels lie on both sides of a neutral one.
    """
    rows = summary[summary["degradation"] != CLEAN].drop_duplicates("degradation")
    keys = [name.rpartition("=")[0] or name for name in rows["degradation"]]
    series = {}
    for key in dict.fromkeys(keys):
        members = rows[np.array(keys) == key]
        names = members.sort_values("level", kind="stable")["degradation"].tolist()
        neutral_level = np.inf if key.endswith("psnr") else _NEUTRAL_LEVELS.get(key, -np.inf)
        names.insert((members["level"] < neutral_level).sum(), CLEAN)
        series[key] = names[::-1] if names[-1] == CLEAN else names
    return series
