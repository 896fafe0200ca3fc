"""Names of image sets, and the flat tables that compare the sets."""

import itertools
import math
from pathlib import Path
from typing import Any

import pandas as pd

from texturekit._io.directories import list_image_paths
from texturekit._runtime.text import escape_surrogates
from texturekit.quality.distributions import make_kid_function
from texturekit.quality.set_statistics import SetStatistics
from texturekit.quality.sources import select_source


def assign_set_names(paths: list[Path]) -> dict[str, Path]:
    """Key each path by its base name if those are distinct, otherwise by the path as given."""
    names = [path.stem if path.is_file() else path.resolve().name for path in paths]
    is_distinct = len(set(names)) == len(set(paths))
    sets: dict[str, Path] = {}
    for base_name, path in zip(names, paths, strict=True):
        name = escape_surrogates(base_name if is_distinct else path)
        while name in sets:  # A set's distance from itself is a common sanity check.
            name += " again"
        sets[name] = path
    return sets


def group_into_sets(paths: list[Path]) -> dict[str, Any]:
    """Return one named set per distinct directory, and one set of all the files."""
    directories = [path for path in dict.fromkeys(paths) if path.is_dir()]
    files = [path for path in dict.fromkeys(paths) if path not in directories]
    return assign_set_names(directories) | ({"(files)": list_image_paths(files)} if files else {})


def flatten_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Move the index and `attrs` of a table from `quality.score` into columns."""
    # A pandas string column cannot hold the surrogates of a non-UTF-8 file name.
    table = scores.rename(index=escape_surrogates).reset_index()
    if value_range := scores.attrs["value_range"]:
        table["range_low"], table["range_high"] = value_range
    if problems := scores.attrs["problems"]:
        table["problem"] = [escape_surrogates(problems.get(row, "")) for row in range(len(table))]
    return table


def build_pair_table(sets: dict[str, SetStatistics], fids: pd.DataFrame) -> pd.DataFrame:
    """Return one row per pair of sets, with its FID and, if both sets have samples, its KID."""
    compute_kid, source = make_kid_function(), select_source(each.source for each in sets.values())
    return pd.DataFrame(
        {"set_a": first, "set_b": second, "n_a": a.n, "n_b": b.n, "fid": fids.loc[first, second]}
        | {"kid": float(compute_kid(a, b)) if a.n and b.n else math.nan, **vars(source)}
        for (first, a), (second, b) in itertools.combinations(sets.items(), 2)
    ).astype({"n_a": "Int64", "n_b": "Int64"})
