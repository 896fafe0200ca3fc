"""Terminal output of the commands."""

import re
import sys
from collections.abc import Iterable, Sequence

# Control characters, and the surrogates of a non-UTF-8 file name.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with unprintable and unencodable characters escaped."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\n", " "))
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_status(message: str) -> None:
    """Print one line on stderr. stdout is reserved for results."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_value_range(value_range: tuple[float, float] | None) -> None:
    """Print the explicit or fitted range, if there is one."""
    if value_range:
        print_status("note: value range {:g} to {:g}".format(*value_range))


def format_score(value: float) -> str:
    """Format `value` with four significant digits, or as an integer from 10,000."""
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:#.4g}".rstrip(".")


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int
) -> None:
    """Print cells without markup. Columns from `text_column_count` on are right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        is_number = index >= text_column_count
        label = Text(escape_control_characters(name))
        table.add_column(
            label, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    # Do not wrap rows in a pipe or a log.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    console.print(Text(escape_control_characters(title), "bold"))
    console.print(table)
    console.print()
