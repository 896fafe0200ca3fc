"""Checks and method resolution for a new subclass of `Descriptor`."""

import copy
import dataclasses
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Sequence
from types import CodeType
from typing import Any

import numpy as np

from texturekit._extraction.components import check_row_shape
from texturekit._image.color_spaces import COLOR_SPACES
from texturekit._image.grey import GreyImage
from texturekit._runtime.typing import Array


def check_parameter_names(cls: type) -> None:
    """Reject a parameter that would hide an inherited method or be hidden by a property."""
    parent = super(cls, cls)
    inherited_fields = getattr(parent, "__dataclass_fields__", {})
    names = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
    for name in names.keys() - inherited_fields.keys():
        member = getattr(parent, name, None)
        is_read_only = isinstance(member, property) and name not in vars(cls) and not member.fset
        if inspect.isfunction(member) or is_read_only:
            raise TypeError(
                f"{cls.__name__} cannot have a parameter named {name!r}, which is the name of an "
                f"inherited {'property' if is_read_only else 'method'}: rename the parameter"
            )


def list_shared_color_spaces(cls: Any) -> tuple[str, ...] | None:
    """Return the values of `color_space` that the base class handles for `cls`; None is all."""
    if not has_own_color_space(cls):
        return None
    parameter = inspect.signature(cls.__init__).parameters.get("color_space")
    return tuple(COLOR_SPACES) if parameter and parameter.default in (None, "opponent") else ()


def has_own_color_space(cls: type) -> bool:
    """Whether a user's class has a `color_space` of its own, which may have another meaning."""
    return any(
        "color_space" in {*vars(owner), *_list_annotations(owner)}
        or (
            "_has_own_init" in vars(owner)
            and _has_name_in_code(vars(owner).get("__init__"), "color_space")
        )
        for owner in cls.__mro__
        if not owner.__module__.startswith("texturekit.")
    )


def generate_init_with_own_color_space(cls: Any) -> None:
    """Make `cls` a dataclass as if `Descriptor` had no `color_space`.

    That field would move the subclass's parameter to the front, or overwrite its attribute.
    """
    dataclasses.dataclass(cls, init=False, repr=False, eq=False)
    fields = {field.name: field for field in dataclasses.fields(cls)}
    names = dict.fromkeys(
        name
        for owner in reversed(cls.__mro__)
        for name in _list_annotations(owner)
        if name in fields
        and (name != "color_space" or not owner.__module__.startswith("texturekit."))
    )
    cls.__init__ = dataclasses.make_dataclass(  # type: ignore[misc]
        cls.__name__,
        [(name, fields[name].type, copy.copy(fields[name])) for name in names],
        namespace={"__post_init__": None} if hasattr(cls, "__post_init__") else None,
    ).__init__


def _list_annotations(cls: type) -> list[str]:
    return list(get_annotations(cls, format=Format.FORWARDREF))


def resolve_routes(cls: Any, base: Any) -> None:
    """Make single calls, batches and maps all use the features that `cls` resolves to.

    The first class in the MRO with `describe` or `describe_many` defines the features. Methods from
    other classes are faster routes to other features, so they are replaced.
    """
    if _find_owner(cls, "length", "feature_names") is not _find_owner(cls, "length"):
        cls.length = base.length  # The inherited one counts other names.
    owner = _find_owner(cls, "describe", "describe_many")
    if owner is base:
        return

    # Both call `cls` and not `self`, so that a further subclass can extend either with super().
    def describe(self: Any, image: GreyImage) -> Any:
        return cls.describe_many(self, [image])[0]

    def describe_many(self: Any, images: Sequence[GreyImage]) -> Array:
        rows = [cls.describe(self, image) for image in images]
        try:
            return np.array(rows)
        except ValueError:
            for row in rows:
                check_row_shape(self, np.shape(row))
            raise

    if "describe_many" not in vars(owner):
        cls.describe_many = describe_many
    elif "describe" not in vars(owner) and not _has_name_in_code(owner.describe_many, "describe"):
        cls.describe = describe
    for name in "describe_windows", "create_window_pooler":
        map_owner = _find_owner(cls, name)
        is_prior = _find_owner(cls, name, "describe", "describe_many") is map_owner
        if not (issubclass(map_owner, owner) or (is_prior and not issubclass(map_owner, base))):
            setattr(cls, name, getattr(base, name))


def _find_owner(cls: type, *names: str) -> Any:
    return next(each for each in cls.__mro__ if not vars(each).keys().isdisjoint(names))


def _has_name_in_code(function: Any, name: str) -> bool:
    """Whether bytecode refers to `name`. A `describe_many` may call the inherited `describe`."""
    code = getattr(inspect.unwrap(function), "__code__", function)
    if not isinstance(code, CodeType):
        return False
    return name in code.co_names or any(_has_name_in_code(each, name) for each in code.co_consts)
