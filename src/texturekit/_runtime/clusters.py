"""Running tasks on a Dask cluster instead of threads."""

import contextlib
import functools
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context, ContextVar
from pathlib import Path
from typing import Any

from texturekit._runtime.errors import UnknownRangeError
from texturekit._runtime.extras import require_extra
from texturekit._runtime.threads import get_thread_count, run_in_threads

_client: ContextVar[Any] = ContextVar("client", default=None)
caller_directory: ContextVar[Path | None] = ContextVar("caller_folder", default=None)
"""On a worker, the directory that relative paths start from."""

# Enough pending tasks for workers that join later, and for an adaptive cluster to grow.
_MIN_PENDING_TASKS = 16


@contextlib.contextmanager
def use_cluster(scheduler: Any) -> Iterator[Any]:
    """Run `transform`, `map` and `evaluate` on a Dask cluster for the length of a block.

    Workers open the files themselves, so they must see them under the same paths. The work of a
    worker that dies is done again by another.

    Parameters
    ----------
    scheduler
        A `distributed.Client`, a cluster object or a scheduler's address. None uses no cluster.

    Examples
    --------
    >>> import texturekit as tk
    >>> with tk.use_cluster("tcp://127.0.0.1:8786"):  # doctest: +SKIP
    ...     features = tk.LBP().transform(["a.png", "b.png"])
    """
    with contextlib.ExitStack() as stack:
        client = scheduler
        if scheduler is not None:
            with require_extra("dask"):
                from distributed import Client
            if not isinstance(scheduler, Client):
                client = stack.enter_context(Client(scheduler, set_as_default=False))
        stack.callback(_client.reset, _client.set(client))
        yield client


def is_on_cluster() -> bool:
    """Whether `distribute_tasks` would use a cluster."""
    return _client.get() is not None


def get_worker_count(n_jobs: int | None) -> int:
    """Return the number of tasks that `distribute_tasks` runs concurrently."""
    client = _client.get()
    return get_thread_count(n_jobs) if client is None else max(1, sum(client.nthreads().values()))


def serialize_task(value: object) -> bytes:
    """Pickle `value` for a worker, including classes and functions of a script or notebook."""
    import cloudpickle

    return cloudpickle.dumps(value)


def distribute_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    on_exit: Callable[[], object] | None = None,
) -> Iterator[Result]:
    """Like `run_in_threads`, but on the active cluster, if any, which receives pickled copies."""
    client = _client.get()
    return (
        run_in_threads(function, tasks, n_jobs, on_exit)
        if client is None
        else _submit_tasks(client, function, tasks)
    )


def _submit_tasks[Task, Result](
    client: Any, function: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    import dask

    # Each task carries its data. Scattered data would be lost with the worker that held it.
    job, max_pending = (
        (serialize_task(function), uuid.uuid4().hex),
        max(_MIN_PENDING_TASKS, 3 * get_worker_count(1)),
    )
    pending: deque[Any] = deque()
    try:
        for index, task in enumerate(tasks):
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                key = f"texturekit-{job[1]}", index
                pending.append(
                    client.submit(_run_task, *job, serialize_task(task), Path.cwd(), key=key)
                )
            if len(pending) > max_pending:
                yield _get_result(pending.popleft())
        while pending:
            yield _get_result(pending.popleft())
    finally:
        if pending and client.status == "running":
            client.cancel(list(pending))


def _get_result(future: Any) -> Any:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    try:
        result = future.result()
    except (KilledWorker, FutureCancelledError) as error:
        raise ConnectionError(f"the cluster could not finish the function: {error}") from error
    if isinstance(result, UnknownRangeError):
        raise result
    return result


def _run_task(function: bytes, call_id: str, task: bytes, directory: Path) -> Any:
    context = Context()
    context.run(caller_directory.set, directory)
    try:
        return context.run(_deserialize_function(function, call_id), pickle.loads(task))
    except UnknownRangeError as error:
        # The caller fits a range and retries. Raised here, it would be logged as a failure.
        return error


@functools.lru_cache(1)
def _deserialize_function(function: bytes, call_id: str) -> Any:
    """Cached, so that the tasks of one call use the same descriptors and load a network once."""
    return pickle.loads(function)
