"""Classifiers by name, and the pipeline from an image to its class."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.utils import get_tags

from texturekit._image.value_range import RunRange, check_value_range
from texturekit._runtime.typing import ValueRange
from texturekit._runtime.validation import check_choice, check_integer, check_number, check_sequence
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.distances import METRICS
from texturekit.descriptors.registry import make_descriptor
from texturekit.evaluation.adapters import FunctionDescriptor, ImageReader
from texturekit.evaluation.neighbours import NearestNeighbours
from texturekit.evaluation.networks import (
    ConvNetClassifier,
    NetworkClassifier,
    TransferClassifier,
    WhaleClassifier,
)
from texturekit.evaluation.specs import resolve_spec
from texturekit.evaluation.whitening import WithinClassWhitening

type Steps = list[tuple[str, Any]]


@dataclass
class _ClassifierOptions:
    """The options that a named classifier is built with."""

    descriptor: Any = None
    metric: str | None = None
    n_jobs: int | None = None


def make_classifier(
    descriptor: Any,
    classifier: Any = "1nn",
    *,
    metric: str | None = None,
    value_range: ValueRange | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Pipeline:
    """Return the unfitted pipeline that `evaluate` scores, from images or paths to classes.

    Parameters
    ----------
    descriptor
        A descriptor or its `name:key=value` form, a function from pixels to a vector, or any
        scikit-learn transformer of images. None for a classifier that takes images itself.
    classifier
        `1nn`, `knn`, `linear`, `svm`, `mlp` or `mlp-tiwari`, with settings as in `knn:k=5`.
        These include their own feature scaling. Any other estimator gets unscaled features.
        The networks `convnet`, `transfer` and `whale` take images themselves.
    metric
        The distance of `1nn` and `knn`: by default `chi2` for histograms, `euclidean` for
        `FisherVector`, or else `standardised`.
    value_range, random_state, n_jobs
        Set on the steps that have these parameters, where they are None. uint8 images keep 0 to
        255 under a range for other data, such as `(0, 4095)`.

    Returns
    -------
    sklearn.pipeline.Pipeline
        Copies of the two, in the steps named `descriptor` and `classifier`.

    Examples
    --------
    >>> import texturekit as tk
    >>> from skimage.data import brick, grass
    >>> model = tk.make_classifier(tk.LBP()).fit([brick()[:99], grass()[:99]], ["brick", "grass"])
    >>> model.predict([grass()[300:, 300:]]).tolist()
    ['grass']
    """
    if metric is not None:
        check_choice("metric", metric, METRICS)
    feature_steps = _build_descriptor_steps(descriptor)
    options = _ClassifierOptions(feature_steps[-1][1], metric, n_jobs)
    classifier_steps = _build_classifier_steps(classifier, options)
    if isinstance(network := classifier_steps[0][1], NetworkClassifier):
        if descriptor is None:
            feature_steps = []  # It reads one image at a time, and stores only the resized squares.
        elif isinstance(feature_steps[0][1], Descriptor):
            raise TypeError(f"{type(network).__name__} takes images: pass None as the descriptor")
    model = Pipeline(feature_steps + classifier_steps)
    _set_unset_parameter(model, "random_state", random_state)
    if value_range is not None:
        _set_unset_parameter(model, "value_range", RunRange(check_value_range(value_range)))
    for _, step in feature_steps:
        if isinstance(step, Descriptor | FunctionDescriptor) and step.n_jobs is None:
            step.n_jobs = n_jobs
    if isinstance(first := model[0], Descriptor):
        first.validate()
    return model


def split_pipeline(model: Pipeline) -> tuple[Pipeline, Pipeline]:
    """Return the steps that take images (none for a network), and those that take features."""
    names = [name for name, _ in model.steps]
    boundary = names.index("descriptor") + 1 if "descriptor" in names else 0
    return model[:boundary], model[boundary:]


def is_image_classifier(classifier: Any) -> bool:
    """Whether a classifier's input tags declare images and not tables, as a ConvNet's do."""
    last_step = _build_classifier_steps(classifier, _ClassifierOptions())[-1][1]
    input_tags = get_tags(last_step).input_tags
    return input_tags.three_d_array and not input_tags.two_d_array


def get_default_metric(descriptor: Any) -> str:
    """Return the distance that suits a descriptor's features."""
    if getattr(descriptor, "is_histogram", False):
        return "chi2"
    return "euclidean" if getattr(descriptor, "has_common_scale", False) else "standardised"


def _build_1nn(options: _ClassifierOptions, *, metric: str | None = None) -> Steps:
    """The nearest training image."""
    return _build_knn(options, k=1, metric=metric)


def _build_knn(options: _ClassifierOptions, *, k: int = 3, metric: str | None = None) -> Steps:
    """A vote of the k nearest training images."""
    metric = metric or options.metric or get_default_metric(options.descriptor)
    check_choice("metric", metric, METRICS)
    return [("classifier", NearestNeighbours(check_integer("k", k, 1), metric, options.n_jobs))]


# The defaults below were chosen by cross-validation within the training images of Outex TC12,
# Brodatz and VisTex. Their models are imported late, since most runs use none.


def _build_linear(options: _ClassifierOptions, *, C: float = 30) -> Steps:
    """Logistic regression on whitened features."""
    from texturekit.evaluation.models import Linear

    return _add_whitening(options, Linear(check_number("C", C, 0, above=True)))


def _build_svm(options: _ClassifierOptions, *, C: float = 30) -> Steps:
    """A support vector machine with a Gaussian kernel, on whitened features."""
    from texturekit.evaluation.models import QuietSVC

    return _add_whitening(options, QuietSVC(C=check_number("C", C, 0, above=True)))


def _build_mlp(
    options: _ClassifierOptions, *, hidden: Any = 256, alpha: float = 0.3, steps: int = 200
) -> Steps:
    """A network with one hidden layer, on whitened features."""
    from texturekit.evaluation.models import QuietMLP

    model = QuietMLP(
        tuple(check_integer("hidden", size, 1, 2**16) for size in check_sequence("hidden", hidden)),
        solver="lbfgs",
        alpha=check_number("alpha", alpha, 0),
        max_iter=check_integer("steps", steps, 1),
    )
    return _add_whitening(options, model)


def _build_tiwari_mlp(options: _ClassifierOptions, *, hidden: int = 10, patience: int = 6) -> Steps:
    """The network of Tiwari et al. (2025): min-max inputs, sigmoid units, early stopping."""
    from texturekit.evaluation.models import EarlyStoppingMLP

    sizes = check_integer("hidden", hidden, 1, 2**16), check_integer("patience", patience, 1)
    return [("scale", MinMaxScaler()), ("classifier", EarlyStoppingMLP(*sizes))]


def _add_whitening(options: _ClassifierOptions, model: Any) -> Steps:
    # The square root stabilizes the variance of counts.
    root = FunctionTransformer(np.sqrt, feature_names_out="one-to-one")
    scales = {"chi2": root, "euclidean": "passthrough", "standardised": StandardScaler()}
    scale = scales[get_default_metric(options.descriptor)]
    return [("scale", scale), ("whiten", WithinClassWhitening()), ("classifier", model)]


def _make_network_builder(network_class: type[NetworkClassifier]) -> Callable[..., Steps]:
    """Return a builder with the docstring and the parameters of a network's class."""

    def build_steps(options: _ClassifierOptions, **settings: Any) -> Steps:
        return _build_classifier_steps(network_class(**settings), options)

    build_steps.__doc__ = network_class.__doc__
    build_steps.__signature__ = inspect.signature(network_class)  # type: ignore[attr-defined]
    return build_steps


CLASSIFIERS: dict[str, Callable[..., Steps]] = {
    "1nn": _build_1nn,
    "knn": _build_knn,
    "linear": _build_linear,
    "svm": _build_svm,
    "mlp": _build_mlp,
    "mlp-tiwari": _build_tiwari_mlp,
    "convnet": _make_network_builder(ConvNetClassifier),
    "transfer": _make_network_builder(TransferClassifier),
    "whale": _make_network_builder(WhaleClassifier),
}


def _build_descriptor_steps(descriptor: Any) -> Steps:
    if descriptor is None:
        return [("read", ImageReader())]
    if isinstance(descriptor, str):
        return [("descriptor", make_descriptor(descriptor))]
    _reject_class(descriptor)
    if isinstance(descriptor, Descriptor):
        return [("descriptor", clone(descriptor))]
    # Split, such a pipeline describes each image once and refits only its later steps.
    if isinstance(descriptor, Pipeline) and isinstance(descriptor[0], Descriptor):
        later_steps = [("refine", clone(descriptor[1:]))] if len(descriptor) > 1 else []
        return [("descriptor", clone(descriptor[0])), *later_steps]
    if hasattr(descriptor, "fit") and hasattr(descriptor, "transform"):
        reader: Steps = [] if _has_only_descriptor_inputs(descriptor) else [("read", ImageReader())]
        return [*reader, ("descriptor", clone(descriptor, safe=False))]
    if callable(descriptor):
        return [("descriptor", FunctionDescriptor(descriptor))]
    raise TypeError(f"descriptor must be a transformer, a function or a name, got {descriptor!r}")


def _has_only_descriptor_inputs(step: Any) -> bool:
    """Whether only descriptors receive the input. As arrays, files would lose their metadata."""
    if isinstance(step, FeatureUnion):
        return all(_has_only_descriptor_inputs(each) for _, each in step.transformer_list)
    return (
        _has_only_descriptor_inputs(step[0])
        if isinstance(step, Pipeline)
        else isinstance(step, Descriptor)
    )


def _build_classifier_steps(classifier: Any, options: _ClassifierOptions) -> Steps:
    if isinstance(classifier, str):
        builder, settings = resolve_spec("classifier", classifier, CLASSIFIERS)
        return builder(options, **settings)
    _reject_class(classifier)
    if not all(hasattr(classifier, name) for name in ("fit", "predict", "__sklearn_tags__")):
        raise TypeError(
            f"classifier must be a name or a scikit-learn estimator with predict: {classifier!r}"
        )
    # scikit-learn would check these only in fit, after all images have been described.
    if hasattr(classifier, "_parameter_constraints"):
        classifier._validate_params()
    if isinstance(classifier, NetworkClassifier):
        classifier.validate()
    return [("classifier", clone(classifier))]


def _reject_class(value: Any) -> None:
    if isinstance(value, type):
        raise TypeError(f"pass an instance, {value.__name__}(), and not the class")


def _set_unset_parameter(model: Pipeline, parameter: str, value: Any) -> None:
    unset = [key for key, current in model.get_params().items() if current is None]
    model.set_params(**{key: value for key in unset if key.endswith(f"__{parameter}")})
