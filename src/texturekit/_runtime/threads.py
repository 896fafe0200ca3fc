"""Thread pools: the package's one level of parallelism."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from joblib import cpu_count, effective_n_jobs

_PENDING_TASKS_PER_THREAD = 3


def get_thread_count(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` means in scikit-learn."""
    if not n_jobs:
        return effective_n_jobs(n_jobs)
    # joblib would count processes, and warn in a DataLoader's worker that it can start none.
    return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)


def run_in_threads[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int | None,
    on_exit: Callable[[], object] | None = None,
) -> Iterator[Result]:
    """Iterate lazily over `function(task)`, in the order of `tasks`.

    Only a few tasks run ahead of the consumer, so memory stays bounded and an error or Ctrl-C
    ends the call soon; `on_exit` can cancel long tasks. The pool lives for one call, which keeps
    forking safe.
    """
    thread_count = min(get_thread_count(n_jobs), len(tasks)) if len(tasks) > 1 else 1
    if thread_count == 1:
        return map(function, tasks)

    def iter_results() -> Iterator[Result]:
        pool = ThreadPoolExecutor(thread_count)
        pending: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                pending.append(pool.submit(function, task))
                if len(pending) > _PENDING_TASKS_PER_THREAD * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            if on_exit:
                on_exit()
            pool.shutdown(cancel_futures=True)

    return iter_results()


def split_range(length: int, size: int) -> list[slice]:
    """Split `range(length)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
