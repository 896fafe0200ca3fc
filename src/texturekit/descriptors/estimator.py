"""Base classes for scikit-learn estimators of images whose parameters are annotated attributes."""

import dataclasses
from typing import Any, dataclass_transform, override

from sklearn.base import BaseEstimator


class ImageEstimator(BaseEstimator):
    """Tells scikit-learn that the input is images or paths, and not a table."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags


@dataclass_transform(eq_default=False)
class AnnotatedParameters:
    """Turns a subclass's annotated attributes into its constructor's parameters."""

    @override
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not getattr(cls, "_has_own_init", False) and "__init__" not in vars(cls):
            cls._generate_init()
        else:
            cls._has_own_init = True  # type: ignore[attr-defined]

    @classmethod
    def _generate_init(cls) -> None:
        dataclasses.dataclass(cls, repr=False, eq=False)
