"""Validation of single parameters, with messages that name the parameter."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

_MAX_SEQUENCE_LENGTH = 4096
# Tuples, because every call validates its parameters and building a union is slow.
_INTEGER_TYPES = int, np.integer
_NUMBER_TYPES = int, float, np.integer, np.floating
_SCALAR_TYPES = int, float, str
_BOOLEAN_TYPES = bool, np.bool_


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` if it is an integer from `low` to `high`."""
    if isinstance(value, _INTEGER_TYPES) and type(value) is not bool and low <= value <= high:
        return int(value)
    raise ValueError(f"{name} must be an integer {_format_bounds(low, high)}, got {value!r}")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` if it is finite and from `low` (exclusive if `above`) to `high`."""
    is_real = isinstance(value, _NUMBER_TYPES) and type(value) is not bool
    if is_real and math.isfinite(value) and low <= value <= high and not (above and value == low):
        return float(value)
    raise ValueError(f"{name} must be a number {_format_bounds(low, high, above)}, got {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def check_flag(name: str, value: Any) -> bool:
    """Return `value` if it is a boolean: the string "no" must not count as True."""
    if isinstance(value, _BOOLEAN_TYPES):
        return bool(value)
    raise ValueError(f"{name} must be True or False, got {value!r}")


def check_sequence(name: str, value: Any) -> tuple[Any, ...]:
    """Return the values of a parameter that takes a scalar or a non-empty sequence."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if type(value) is not tuple and (
        isinstance(value, _SCALAR_TYPES) or not isinstance(value, Sequence)
    ):
        return (value,)
    if (length := len(value)) > _MAX_SEQUENCE_LENGTH:
        raise ValueError(f"{name} has {length:,} values, and the limit is {_MAX_SEQUENCE_LENGTH:,}")
    if not length:
        raise ValueError(f"{name} must not be empty")
    return tuple(value)


def check_distinct(name: str, values: Sequence[Any]) -> None:
    """Reject duplicates, which would give two features the same name."""
    if len(set(values)) < len(values):
        raise ValueError(f"{name} must not repeat, got {values!r}")


def _format_bounds(low: float, high: float, above: bool = False) -> str:
    if above:
        return f"above {low}" + (f" and at most {high}" if high < math.inf else "")
    return f"from {low} to {high}" if high < math.inf else f"of at least {low}"
