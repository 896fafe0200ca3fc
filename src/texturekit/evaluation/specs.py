"""Arguments that are one choice, several, or the text `name:key=value`."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.base import BaseEstimator

from texturekit._runtime.validation import check_choice
from texturekit.descriptors.registry import parse_spec


def resolve_spec(
    kind: str, spec: str, builders: Mapping[str, Callable[..., Any]]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return the builder that `spec` names, and the keyword arguments that it gives."""
    name, settings = parse_spec(spec)
    builder = builders[check_choice(f"the {kind}", name, builders)]
    parameter_names = list(get_default_settings(builder))
    if settings and not parameter_names:
        raise ValueError(f"{name} takes no parameters, got {spec!r}")
    for key in settings:
        check_choice(f"a parameter of {name}", key, parameter_names)
    return builder, settings


def get_default_settings(builder: Callable[..., Any]) -> dict[str, Any]:
    """Return the keyword-only parameters of `builder`, which a spec may set, with defaults."""
    parameters = inspect.signature(builder).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def index_by_name(argument: str, choices: Any) -> dict[str, Any]:
    """Convert one choice, a list or a dict to a dict with a distinct name for each choice."""
    if isinstance(choices, Mapping):
        named = {str(name): choice for name, choice in choices.items()}
    else:
        named, counts = {}, Counter[str]()
        for choice in as_list(choices):
            name = _get_choice_name(choice)
            counts[name] += 1
            named[name if counts[name] == 1 else f"{name} ({counts[name]})"] = choice
    if not named:
        raise ValueError(f"{argument} must not be empty")
    return named


def as_list(choices: Any) -> list[Any]:
    """Return the items of a list, tuple or iterator. Anything else is one item, a Pipeline too."""
    return list(choices) if isinstance(choices, list | tuple | Iterator) else [choices]


def format_estimator(estimator: Any) -> str:
    """Return an estimator's unabridged repr, without line breaks or memory addresses."""
    is_abridged = type(estimator).__repr__ is BaseEstimator.__repr__
    text = estimator.__repr__(N_CHAR_MAX=100_000) if is_abridged else repr(estimator)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))


def _get_choice_name(choice: Any) -> str:
    if isinstance(choice, str):
        return choice
    name = getattr(choice, "__name__", None) or format_estimator(choice).removesuffix("()")
    return name if len(name) <= 80 else type(choice).__name__
