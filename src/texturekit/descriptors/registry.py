"""Descriptors by name, and the `name:key=value` form of the command line."""

import ast
import importlib
import inspect
import re
from importlib.metadata import entry_points
from typing import Any

from texturekit._runtime.validation import check_choice
from texturekit.descriptors.base import Descriptor, user_descriptors
from texturekit.descriptors.concat import Concat

# Imported on demand, so that a command loads only the descriptors that it uses.
BUILT_IN = {
    "lbp": "patterns.lbp:LBP",
    "ltp": "patterns.ltp:LTP",
    "clbp": "patterns.clbp:CLBP",
    "mrelbp": "patterns.mrelbp:MRELBP",
    "lpq": "lpq:LPQ",
    "sfta": "sfta:SFTA",
    "moments": "moments:Moments",
    "laws": "laws:Laws",
    "dwt": "dwt:DWT",
    "mrlm": "mrlm:MRLM",
    "glcm": "glcm:GLCM",
    "glrlm": "ibsi.descriptors:GLRLM",
    "glszm": "ibsi.descriptors:GLSZM",
    "gldzm": "ibsi.descriptors:GLDZM",
    "ngtdm": "ibsi.descriptors:NGTDM",
    "ngldm": "ibsi.descriptors:NGLDM",
    "firstorder": "ibsi.descriptors:FirstOrder",
    "radiomics": "ibsi.chain:Radiomics",
    "gabor": "gabor:Gabor",
    "signature": "signature:Signature",
    "stsim": "stsim:STSIM",
    "fishervector": "fisher:FisherVector",
    "deep": "deep:Deep",
}
VOLUME_ONLY = {"lbptop": "lbptop:LBPTOP"}
"""Built-in descriptors too. Unlike those of `BUILT_IN`, they cannot describe an image."""
_PLUGIN_GROUP = "texturekit.descriptors"
_CONSTANTS = {"true": True, "false": False, "none": None}


def list_descriptors() -> list[str]:
    """The names of the built-in descriptors, of installed plugins and of your own subclasses."""
    plugins = sorted(entry_points(group=_PLUGIN_GROUP).names)
    return list(dict.fromkeys([*BUILT_IN, *VOLUME_ONLY, *plugins, *user_descriptors]))


def get_descriptor_class(name: str) -> type[Descriptor]:
    """Return the class registered as `name`. Built-in names take precedence."""
    if location := BUILT_IN.get(name) or VOLUME_ONLY.get(name):
        module, class_name = location.split(":")
        return getattr(importlib.import_module(f"texturekit.descriptors.{module}"), class_name)
    check_choice("the descriptor", name, list_descriptors())
    return user_descriptors.get(name) or entry_points(group=_PLUGIN_GROUP)[name].load()


def make_descriptor(spec: str) -> Descriptor:
    """Build a descriptor from `name:key=value,...`. Several joined by `+` give a `Concat`.

    Examples
    --------
    >>> make_descriptor("clbp:points=8,16,radius=1,2,components=S/M")
    CLBP(components='S/M', points=(8, 16), radius=(1, 2))
    """
    parts = [_make_part(part.strip()) for part in re.split(r"\+(?=\s*[A-Za-z])", spec)]
    return parts[0] if len(parts) == 1 else Concat(parts)


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name:key=value,...` into the name and its settings."""
    name, _, text = spec.partition(":")
    settings = {}
    for setting in re.split(r",\s*(?=\w+\s*=)", text) if text else ():
        key, equals, value = (token.strip() for token in setting.partition("="))
        if not (key and equals and value):
            raise ValueError(f"expected key=value in {spec!r}, got {setting!r}")
        if key in settings:
            raise ValueError(f"{key} is given twice in {spec!r}")
        settings[key] = _parse_value(value)
    return name.strip().lower(), settings


def _make_part(spec: str) -> Descriptor:
    name, settings = parse_spec(spec)
    cls = get_descriptor_class(name)
    for key in settings:
        check_choice(f"a parameter of {name}", key, sorted(inspect.signature(cls).parameters))
    descriptor = cls(**settings)
    descriptor.validate()
    return descriptor


def _parse_value(text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        words = tuple(word.strip() for word in text.strip("()[]").split(","))
        return words if len(words) > 1 else words[0]
