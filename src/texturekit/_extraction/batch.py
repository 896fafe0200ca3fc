"""The batch loop: chunks of items on threads or a cluster, with progress and diagnostics."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import LoadedImage, load_input, load_stack
from texturekit._runtime.clusters import (
    distribute_tasks,
    get_worker_count,
    is_on_cluster,
    serialize_task,
)
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.errors import UnknownRangeError
from texturekit._runtime.threads import split_range

MAX_CHUNK_SIZE = 128
_CHUNKS_PER_WORKER = 4
# A task processes the images that it has loaded once they have this many pixels.
_MAX_GROUP_PIXELS = 2**21
_MAX_CLUSTER_TASK_BYTES = 2**23

type ErrorTypes = tuple[type[Exception], ...]
type ItemFunction[Result] = Callable[[Any, int, ExtractionContext], Result]


class Chunk(NamedTuple):
    """Consecutive items of a batch, and the index of the first."""

    start: int
    items: Sequence[Any]


def process_batch[Result](
    process_group: Callable[[list[Any], ExtractionContext], Result],
    items: Sequence[Any],
    context: ExtractionContext,
    *,
    load_item: ItemFunction[Any] | None = None,
    skipped_errors: ErrorTypes = (),
    advance: Callable[[int], object] | None = None,
    max_chunk_size: int = MAX_CHUNK_SIZE,
) -> Iterator[tuple[list[int], Result]]:
    """Load the items in groups of bounded size, and yield each group's indices and result in order.

    `load_item` replaces `load_input`. An item for which loading raises one of `skipped_errors` is
    recorded in `context.diagnostics`. `advance` receives the number of newly finished items.
    """
    chunks, is_local = (
        _split_into_chunks(items, context.n_jobs, max_chunk_size),
        not is_on_cluster(),
    )
    cancelled = threading.Event()
    task_context = ExtractionContext(
        get_worker_count(context.n_jobs) if len(chunks) == 1 and is_local else 1,
        context.range_policy,
        cancelled=cancelled if is_local else None,
    )
    run = functools.partial(_process_chunk, process_group, load_item, skipped_errors, task_context)
    outcomes = distribute_tasks(run, chunks, context.n_jobs, on_exit=cancelled.set)
    for chunk, (groups, diagnostics) in zip(chunks, outcomes, strict=True):
        context.diagnostics.merge_from(diagnostics)
        yield from groups
        if advance:
            advance(len(chunk.items))


def process_items[Result](
    function: ItemFunction[Result], items: Sequence[Any], context: ExtractionContext, **options: Any
) -> Iterator[tuple[int, Result]]:
    """Yield the index and `function(item, index, context)` of each item; see `process_batch`."""
    groups = process_batch(
        lambda results, _: results, items, context, load_item=function, **options
    )
    for indices, results in groups:
        yield from zip(indices, results, strict=True)


def _split_into_chunks(items: Sequence[Any], n_jobs: int | None, max_size: int) -> list[Chunk]:
    if not len(items):
        return []
    size = min(max_size, math.ceil(len(items) / (_CHUNKS_PER_WORKER * get_worker_count(n_jobs))))
    if is_on_cluster():
        size = min(size, math.ceil(_MAX_CLUSTER_TASK_BYTES / len(serialize_task(items[0]))))
    slices = split_range(len(items), size)
    if isinstance(items, list | tuple | np.ndarray):
        return [Chunk(each.start, items[each]) for each in slices]
    return [Chunk(each.start, [items[i] for i in range(each.start, each.stop)]) for each in slices]


def _process_chunk[Result](
    process_group: Callable[[list[Any], ExtractionContext], Result],
    load_item: ItemFunction[Any] | None,
    skipped_errors: ErrorTypes,
    template: ExtractionContext,
    chunk: Chunk,
) -> tuple[list[tuple[list[int], Result]], Diagnostics]:
    context = ExtractionContext(
        template.n_jobs, template.range_policy, cancelled=template.cancelled
    )
    groups = _load_groups(chunk, load_item, skipped_errors, context)
    results = [(indices, process_group(group, context)) for indices, group in groups]
    return results, context.diagnostics


def _load_groups(
    chunk: Chunk,
    load_item: ItemFunction[Any] | None,
    skipped_errors: ErrorTypes,
    context: ExtractionContext,
) -> Iterator[tuple[list[int], list[Any]]]:
    stack: Any = chunk.items
    if load_item is None and type(stack) is np.ndarray:
        for rows in split_range(len(stack), math.ceil(_MAX_GROUP_PIXELS / max(stack[0].size, 1))):
            start = chunk.start + rows.start
            yield list(range(start, chunk.start + rows.stop)), load_stack(stack[rows], start)
        return
    indices, group, pixel_count = [], [], 0
    for index, item in enumerate(chunk.items, chunk.start):
        context.check_cancelled()
        try:
            loaded = load_item(item, index, context) if load_item else load_input(item, index)
        except UnknownRangeError:  # It concerns all items, and the caller may fit a range.
            raise
        except skipped_errors as error:
            context.diagnostics.skipped[index] = str(error)
            continue
        indices.append(index)
        group.append(loaded)
        pixel_count += loaded.pixels.size if isinstance(loaded, LoadedImage) else 0
        if pixel_count >= _MAX_GROUP_PIXELS:
            yield indices, group
            indices, group, pixel_count = [], [], 0
    if group:
        yield indices, group
