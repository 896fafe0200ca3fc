"""Tables as CSV that a spreadsheet can open safely."""

import os
import re
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from texturekit._runtime.text import escape_surrogates
from texturekit._runtime.threads import split_range
from texturekit._runtime.typing import Array, FilePath

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_MAX_CHUNK_CELLS = 2**20


def write_csv(table: pd.DataFrame, file: FilePath | TextIO) -> None:
    """Write `table` without its index, as UTF-8, with floats that read back exactly.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Examples
    --------
    >>> import sys
    >>> write_csv(pd.DataFrame({"class": ["=1+1", "a,b"], "score": [-0.5, None]}), sys.stdout)
    class,score
    '=1+1,-0.5
    "a,b",
    """
    if isinstance(file, str | os.PathLike):
        with Path(file).open("w", encoding="utf-8", newline="") as opened:
            return write_csv(table, opened)
    # The csv module would search every number for commas, which is most of the time of a big table.
    file.write(",".join(map(_format_cell, table.columns)) + "\n")
    is_float = np.array([dtype == np.float64 for dtype in table.dtypes])
    for rows in split_range(len(table), max(1, _MAX_CHUNK_CELLS // len(is_float))):
        chunk = table.iloc[rows]
        cells = np.empty(chunk.shape, object)
        cells[:, is_float] = _format_floats(chunk.loc[:, is_float].to_numpy())
        others = chunk.loc[:, ~is_float].to_numpy(object, na_value="")
        cells[:, ~is_float] = np.frompyfunc(_format_cell, 1, 1)(others)
        file.writelines(",".join(row) + "\n" for row in cells.tolist())
    return None


def _format_floats(values: Array) -> Array:
    """Format each distinct value once: a table of histograms has few."""
    codes, distinct = pd.factorize(values.ravel())
    # A missing value has the code -1.
    return np.array([*map(repr, distinct.tolist()), ""], object)[codes].reshape(values.shape)


def _format_cell(value: Any) -> str:
    if isinstance(value, int):
        return str(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES)
    text = "'" * is_formula + escape_surrogates(value)
    # Some spreadsheets split at semicolons and tabs, so those are quoted too.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
