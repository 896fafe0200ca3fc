"""The `value_range` argument of the quality functions: None, a range, or "learn"."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Literal

from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.range_fitting import fit_value_range
from texturekit._image.loader import Item
from texturekit._image.value_range import RangePolicy, RunRange, check_value_range
from texturekit._runtime.clusters import is_on_cluster, use_cluster
from texturekit._runtime.typing import ValueRange
from texturekit.quality.inputs import IMAGE_ERRORS

type RangeArgument = ValueRange | Literal["learn"] | None


def should_learn_range(value_range: RangeArgument) -> bool:
    return isinstance(value_range, str) and value_range == "learn"  # It may be an array.


def as_run_range(value_range: RangeArgument) -> RangeArgument:
    """Return the argument of a call on many images, whose range must not darken uint8 ones."""
    if value_range is None or should_learn_range(value_range):
        return value_range
    return RunRange(check_value_range(value_range))


def run_with_range[Result](
    function: Callable[[ExtractionContext], Result],
    value_range: RangeArgument,
    items: Iterable[Item],
    n_jobs: int | None = 1,
    fit_range: Callable[[], ValueRange | None] | None = None,
) -> tuple[Result, ValueRange | None]:
    """Return the result and the range used. "learn" calls `fit_range`, or fits to `items`."""

    def run_function(range_policy: RangePolicy) -> Result:
        result = function(context := ExtractionContext(n_jobs, range_policy))
        context.diagnostics.emit_warnings()
        return result

    # Models and cached references exist only in this process.
    with use_cluster(None) if is_on_cluster() else contextlib.nullcontext():
        if not should_learn_range(value_range):
            policy = RangePolicy.from_argument(value_range)
            return run_function(policy), policy.explicit_range
        return RangePolicy(can_fit=False).run_with_fallback(
            run_function,
            fit_range or (lambda: fit_value_range(list(items), None, n_jobs, IMAGE_ERRORS)),
        )
