"""Progress bars on standard error."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

type Display = Progress | None
type ProgressOption = bool | Display

_displays: set[Progress] = set()


@contextlib.contextmanager
def open_progress_display(progress: ProgressOption) -> "Iterator[Progress | None]":
    """Open a display if `progress` is True and output is interactive, or yield an open one."""
    if progress is not True:
        yield progress or None
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield None
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    display = bars.Progress(*columns, console=console, transient=True, refresh_per_second=4)
    _displays.add(display)
    try:
        with display:
            yield display
    finally:
        _displays.discard(display)


def close_progress_displays() -> None:
    """Clear the bars and restore the cursor, for a process that is about to exit."""
    for display in list(_displays):
        display.stop()


@contextlib.contextmanager
def track_progress(display: Display, title: str, total: int) -> Iterator[Callable[[int], object]]:
    """Add a bar to a display for the duration of a block, and yield its `advance` function."""
    if display is None:
        yield lambda steps: None
        return
    task = display.add_task(title, total=total)
    try:
        yield functools.partial(display.advance, task)
    finally:
        display.remove_task(task)
