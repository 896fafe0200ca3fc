"""`texturekit list`."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Argument

from texturekit.cli.terminal import print_table

_TOPICS = ("descriptors", "datasets", "classifiers", "protocols", "degradations")


def run_list(
    topic: Annotated[
        str | None, Argument(metavar="TOPIC", help=f"Only one of: {', '.join(_TOPICS)}.")
    ] = None,
) -> None:
    """Show the names that the other commands take."""
    from texturekit._runtime.validation import check_choice

    for name in _TOPICS if topic is None else [check_choice("the topic", topic, _TOPICS)]:
        header = ["name", "description", "defaults"][: 2 if name == "datasets" else 3]
        print_table(name.capitalize(), header, _build_rows(name), len(header))


def _build_rows(topic: str) -> list[list[str]]:
    if topic == "datasets":
        from texturekit.datasets import CATALOGUE

        return [[name, entry.summary] for name, entry in CATALOGUE.items()]
    if topic == "descriptors":
        from texturekit.descriptors.registry import get_descriptor_class, list_descriptors

        classes = {name: get_descriptor_class(name) for name in list_descriptors()}
        return [
            [name, _get_summary(cls), _format_defaults(_get_specific_defaults(cls))]
            for name, cls in classes.items()
        ]
    from texturekit.evaluation import classifiers, degradation_specs, protocols, specs

    factories: dict[str, Mapping[str, Callable[..., Any]]] = {
        "classifiers": classifiers.CLASSIFIERS,
        "protocols": protocols.PROTOCOLS,
        "degradations": degradation_specs.DEGRADATIONS,
    }
    return [
        [name, _get_summary(factory), _format_defaults(specs.get_default_settings(factory))]
        for name, factory in factories[topic].items()
    ]


def _get_specific_defaults(cls: type) -> dict[str, Any]:
    from texturekit.descriptors.base import Descriptor

    common = inspect.signature(Descriptor).parameters
    parameters = inspect.signature(cls).parameters
    return {name: each.default for name, each in parameters.items() if name not in common}


def _get_summary(documented: Any) -> str:
    return " ".join((documented.__doc__ or "").partition("\n\n")[0].split()).replace("`", "")


def _format_defaults(settings: Mapping[str, Any]) -> str:
    """Format defaults as in a spec. A missing, None or long default shows the name only."""
    texts = {name: str(value).replace(" ", "").replace("'", "") for name, value in settings.items()}
    is_printable = {
        name: value not in (None, inspect.Parameter.empty) and len(texts[name]) < 32
        for name, value in settings.items()
    }
    return ", ".join(
        f"{name}={text}" if is_printable[name] else name for name, text in texts.items()
    )
