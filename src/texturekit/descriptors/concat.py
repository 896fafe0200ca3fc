"""Several descriptors concatenated into one."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, override

import numpy as np
from sklearn.base import clone

from texturekit._extraction.features import select_batch_channel, with_range_policy
from texturekit._extraction.protocol import (
    find_channel_axis,
    has_custom_transform,
    list_channels,
    list_feature_names,
)
from texturekit._image.layout import as_channels_last_batch
from texturekit._image.loader import Images
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_choice, check_distinct, check_number
from texturekit.descriptors.base import Descriptor


class Concat(Descriptor):
    """The features of several descriptors concatenated, as in `FeatureUnion`.

    Parameters
    ----------
    parts
        `(name, descriptor)` pairs or a dict of them. A bare descriptor is named after its class.
    weights
        A factor for each part's features, by name or in order. Parts left out keep theirs at 1.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`. A part's own `color_space` or `value_range` wins.

    Examples
    --------
    >>> import texturekit as tk
    >>> both = tk.Concat([("fine", tk.LBP()), ("coarse", tk.LBP(16, 2))], weights={"fine": 2})
    >>> both.set_params(coarse__points=24).n_features
    36
    """

    parts: Sequence[tuple[str, Descriptor] | Descriptor] | Mapping[str, Descriptor]
    weights: Mapping[str, float] | Sequence[float] | None = None

    @property
    @override
    def is_histogram(self) -> bool:  # type: ignore[override]
        """True if every part is a histogram."""
        return all(part.is_histogram for part in self.named_parts.values())

    @property
    @override
    def has_common_scale(self) -> bool:  # type: ignore[override]
        """True if every part is made for Euclidean distance."""
        return all(part.has_common_scale for part in self.named_parts.values())

    @property
    @override
    def keeps_units(self) -> bool:  # type: ignore[override]
        """True if any part depends on the stored values."""
        return any(part.keeps_units for part in self.named_parts.values())

    @property
    @override
    def needs_range(self) -> bool:  # type: ignore[override]
        """True if any part depends on the grey scale."""
        return any(part.needs_range for part in self.named_parts.values())

    @property
    @override
    def supports_volumes(self) -> bool:  # type: ignore[override]
        """True if every part describes volumes."""
        return all(part.supports_volumes for part in self.named_parts.values())

    @property
    @override
    def learns(self) -> bool:
        """True if any part learns more than a value range."""
        return any(part.learns for part in self.named_parts.values())

    @property
    def named_parts(self) -> dict[str, Descriptor]:
        """The parts by name."""
        return dict(self._list_named_parts())

    @override
    def check_parameters(self) -> None:
        pairs = self._list_named_parts()
        if not pairs:
            raise ValueError("parts must hold at least one descriptor")
        check_distinct("the names of parts", [name for name, _ in pairs])
        for name, part in pairs:
            if not isinstance(part, Descriptor):
                raise TypeError(f"parts must be descriptors, but {name!r} is {part!r}")
            if "__" in name or name in self.__dataclass_fields__:
                raise ValueError(f"{name!r} cannot name a part: set_params would misread it")
        for _, part in self._list_colored_parts():
            part.validate()
        self._list_weights()

    @override
    def feature_names(self) -> list[str]:
        labels = (self.channels is None and getattr(self, "channel_names_", None)) or ()
        return [
            f"{name}__{feature}"
            for name, part in self._list_colored_parts()
            for feature in list_feature_names(part, labels)
        ]

    @override
    def length(self) -> int:
        return sum(part.n_features for _, part in self._list_colored_parts())

    @override
    def min_shape(self) -> tuple[int, ...]:
        shapes = (part.min_shape()[::-1] for _, part in self._list_named_parts())
        return tuple(map(max, itertools.zip_longest(*shapes, fillvalue=1)))[::-1]

    @override
    def fit(self, X: Images, y: object = None) -> Self:
        """Learn one value range for all parts, and fit clones of those that learn more."""
        self.fitted_parts_: dict[str, Descriptor] = {}
        super().fit(X := list(X) if isinstance(X, Iterator) else X)
        items = as_channels_last_batch(X, find_channel_axis(self))
        for channel in list_channels(self):
            for name, part in self._list_colored_parts():
                if part.learns:  # It is fitted on the planes and the range that it will describe.
                    part = with_range_policy(clone(part), RangePolicy(self.value_range))
                    part.fit(select_batch_channel(items, channel), y)
                    part.channel_axis = None
                    self.fitted_parts_[self._get_fitted_key(name, channel)] = part
        return self

    @override
    def transform(self, X: Images) -> Floats:
        """As `Descriptor.transform`. A part that overrides `transform` is called through it."""
        self.validate()
        if not any(has_custom_transform(part) for _, part, _ in self._list_parts()):
            return super().transform(X)
        items = as_channels_last_batch(X, find_channel_axis(self))
        policy = RangePolicy().override_with(self)
        tables = []
        for channel, part, weight in self._list_parts():
            rows = with_range_policy(part, policy).transform(select_batch_channel(items, channel))
            tables.append(weight * np.asarray(rows))
        return np.hstack(tables)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters; with `deep`, also each part and its own as `name__parameter`."""
        parameters = super().get_params(deep=False)
        for name, part in self._list_named_parts() if deep else ():
            parameters[name] = part
            parameters |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, replace parts by name, or set their parameters as `name__parameter`."""
        self.__dict__.pop("fitted_parts_", None)
        self.parts = parameters.pop("parts", self.parts)
        if parameters.keys() & self.named_parts.keys():
            self.parts = [
                (name, parameters.pop(name, part)) for name, part in self._list_named_parts()
            ]
        return super().set_params(**parameters)

    def _list_parts(self) -> list[tuple[int | None, Descriptor, float]]:
        """Return the channel, the descriptor and the weight of each part, in feature order."""
        if type(self).describe_many is not Descriptor.describe_many:
            return []  # A subclass computes its own features.
        fitted, weights = getattr(self, "fitted_parts_", {}), self._list_weights()
        return [
            (
                channel,
                fitted.get(self._get_fitted_key(name, channel), fitted.get(name, part)),
                weight,
            )
            for channel in list_channels(self)
            for (name, part), weight in zip(self._list_colored_parts(), weights, strict=True)
        ]

    def _get_fitted_key(self, name: str, channel: int | None) -> str:
        return name if len(list_channels(self)) == 1 else f"ch{channel}__{name}"

    def _list_colored_parts(self) -> list[tuple[str, Descriptor]]:
        """Return the named parts, or copies of those that inherit `color_space`."""
        pairs = self._list_named_parts()
        if self._color_space is not None and type(self).describe_many is Descriptor.describe_many:
            pairs = [(name, copy.copy(part)) for name, part in pairs]
            for _, part in pairs:
                if part.color_space is None and part._shared_color_spaces != ():
                    part.color_space = self.color_space
        return pairs

    def _list_named_parts(self) -> list[tuple[str, Descriptor]]:
        if isinstance(self.parts, Mapping):
            return list(self.parts.items())
        if not isinstance(self.parts, list | tuple):
            raise TypeError(f"parts must be a list or a dict of descriptors, got {self.parts!r}")
        pairs, counts = [], Counter[str]()
        for part in self.parts:
            kind = type(part).__name__.lower()
            counts[kind] += 1
            name = kind if counts[kind] == 1 else f"{kind}{counts[kind]}"
            pairs.append(part if isinstance(part, tuple) else (name, part))
        return pairs

    def _list_weights(self) -> list[float]:
        names = list(self.named_parts)
        weights = {} if self.weights is None else self.weights
        if not isinstance(weights, Mapping):
            if np.shape(weights) != (len(names),):
                raise ValueError(f"weights must have one number for each of {len(names)} parts")
            weights = dict(zip(names, weights, strict=True))
        for name in weights:
            check_choice("a key of weights", name, names)
        return [check_number("weights", weights.get(name, 1), 0) for name in names]
