"""The estimators behind `linear`, `svm`, `mlp` and `mlp-tiwari`."""

import copy
import itertools
import warnings
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.typing import Array, Floats
from texturekit.evaluation.many_class_linear import fit_weights
from texturekit.evaluation.many_class_svm import fit_pairs, predict_classes

# With more classes, `linear` and `svm` replace scikit-learn's solvers.
_MAX_FEW_CLASSES = 256
# The kernel matrix of two classes is held whole, where libsvm has a cache.
_MAX_PAIRED_CLASS_SIZE = 1024
# L-BFGS keeps 25 vectors as long as the weights, and the network a few more.
_BYTES_PER_WEIGHT = 8 * 32
_STEPS_PER_ROUND = 50
_MAX_ROUNDS = 100
# Of a 50/20/30 protocol, the 20 out of the 70 that are not tested.
_VALIDATION_FRACTION = 2 / 7


class _QuietFitMixin:
    """Suppresses two warnings: `max_iter` is a budget here, and one image per class is valid."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            return super().fit(X, y, sample_weight)  # type: ignore[misc]


class QuietLogisticRegression(_QuietFitMixin, LogisticRegression):
    """`LogisticRegression` that does not warn when it reaches `max_iter`."""


class Linear(ClassifierMixin, BaseEstimator):
    """Logistic regression, where the loss of each sample counts `C` times against the penalty."""

    def __init__(self, C: float = 30) -> None:
        self.C = C

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit `model_`, which has the coefficients."""
        table, labels = validate_data(self, X, y)
        model = QuietLogisticRegression(alpha=1 / self.C, solver="lbfgs", max_iter=300)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) <= _MAX_FEW_CLASSES or type_of_target(classes[:20]) == "continuous":
            model.fit(table, labels)
        else:
            model.coef_, model.intercept_, step_count = fit_weights(table, codes, self.C)
            model.classes_, model.n_features_in_ = classes, table.shape[1]
            model.n_iter_ = np.array([step_count])
        self.model_, self.classes_ = model, model.classes_
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's score before the softmax."""
        table = self._validate_input(X)
        return self.model_.decision_function(table)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each of `classes_`."""
        table = self._validate_input(X)
        return self.model_.predict_proba(table)

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class."""
        table = self._validate_input(X)
        return self.model_.predict(table)

    def _validate_input(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)


class QuietSVC(_QuietFitMixin, SVC):
    """`SVC` that does not warn of classes with one image, and is fast with thousands of classes."""

    @override
    def predict(self, X: ArrayLike) -> Array:
        """Return the class that wins the most pairs."""
        check_is_fitted(self)
        if not self._has_many_classes() or self.break_ties or self._sparse or issparse(X):
            return super().predict(X)
        queries = validate_data(self, X, dtype=np.float64, reset=False)
        bounds = np.cumulative_sum(self.n_support_, dtype=np.int64, include_initial=True)
        model = self.support_vectors_, bounds, self._gamma, self.dual_coef_, self.intercept_
        return self.classes_[predict_classes(queries, *model)]

    @override
    def _dense_fit(
        self, X: Floats, y: Floats, sample_weight: Floats, *args: Any, **kwargs: Any
    ) -> None:
        """Set the attributes that libsvm would. `y` has class indices."""
        sizes = np.bincount(y.astype(np.int64))
        has_options = len(sample_weight) or self.class_weight or self.max_iter != -1
        has_options = has_options or getattr(self, "probability", False) is True
        if not self._has_many_classes() or has_options or sizes.max() > _MAX_PAIRED_CLASS_SIZE:
            super()._dense_fit(X, y, sample_weight, *args, **kwargs)
            return
        order, bounds = np.argsort(y, kind="stable"), np.cumulative_sum(sizes, include_initial=True)
        coefficients, self.intercept_, self._num_iter = fit_pairs(
            X[order], bounds, self._gamma, self.C, self.tol
        )
        is_support = coefficients.any(axis=0)
        self.dual_coef_ = coefficients if is_support.all() else coefficients.compress(is_support, 1)
        self.support_ = order[is_support].astype(np.int32)
        self.support_vectors_ = X[self.support_]
        self._n_support = np.add.reduceat(is_support, bounds[:-1], dtype=np.int32)
        self._probA, self._probB, self.fit_status_ = np.empty(0), np.empty(0), 0

    def _has_many_classes(self) -> bool:
        return self.kernel == "rbf" and len(self.classes_) > _MAX_FEW_CLASSES


class QuietMLP(_QuietFitMixin, MLPClassifier):
    """`MLPClassifier` that does not warn when it reaches `max_iter`."""

    @override
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the network, if enough memory is available."""
        (row_count, *inputs), hidden = np.shape(X), np.ravel(self.hidden_layer_sizes).tolist()
        weight_count = sum(a * b for a, b in itertools.pairwise([*inputs, *hidden]))
        byte_count = _BYTES_PER_WEIGHT * weight_count + 2 * 8 * row_count * sum(hidden)
        task = f"training {weight_count:,} weights"
        check_memory_available(byte_count, task, "use smaller hidden layers")
        return super().fit(X, y, sample_weight)


class EarlyStoppingMLP(ClassifierMixin, BaseEstimator):
    """One layer of sigmoid units, restored to the round with the minimum validation loss.

    Parameters
    ----------
    hidden
        The number of units.
    patience
        Training stops after this many rounds of 50 L-BFGS steps without a lower validation loss.
    random_state
        The seed of the initial weights, and of the validation set if `fit` is given none.
    """

    def __init__(self, hidden: int = 10, patience: int = 6, random_state: Any = None) -> None:
        self.hidden = hidden
        self.patience = patience
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, X_val: Any = None, y_val: Any = None) -> Self:
        """Train on `X`. Without `X_val`, 2/7 of each class is held out for validation."""
        table, labels = validate_data(self, X, y)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if type_of_target(labels, raise_unknown=True) == "continuous":
            raise ValueError("y must contain classes, but it is continuous")
        if len(self.classes_) < 2:
            raise ValueError("y contains only one class")
        if X_val is None:
            is_validation = self._draw_validation_mask(codes)
            rows: Any = is_validation if is_validation.any() else slice(None)
            X_val, validation_codes = table[rows], codes[rows]
            table, codes = table[~is_validation], codes[~is_validation]
        else:
            X_val = validate_data(self, X_val, reset=False)
            validation_codes = np.searchsorted(self.classes_, y_val)
        network = QuietMLP(
            (self.hidden,),
            "logistic",
            solver="lbfgs",
            alpha=0,
            tol=1e-6,
            max_iter=_STEPS_PER_ROUND,
            warm_start=True,
            random_state=self.random_state,
        )
        self.validation_losses_: list[float] = []
        for round_index in range(_MAX_ROUNDS):
            probabilities = network.fit(table, codes).predict_proba(X_val)
            loss = log_loss(validation_codes, probabilities, labels=network.classes_)
            self.validation_losses_.append(loss)
            best_round = np.argmin(self.validation_losses_)
            if best_round == round_index:
                self.network_ = copy.deepcopy(network)
            elif round_index - best_round >= self.patience:
                break
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probability of each class, in the order of `classes_`."""
        check_is_fitted(self)
        return self.network_.predict_proba(validate_data(self, X, reset=False))

    def predict(self, X: ArrayLike) -> Array:
        """Return the class of each row."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _draw_validation_mask(self, codes: Array) -> Array:
        random, is_validation = check_random_state(self.random_state), np.zeros(len(codes), bool)
        for code in range(len(self.classes_)):
            members = random.permutation(np.flatnonzero(codes == code))
            is_validation[members[: round(_VALIDATION_FRACTION * len(members))]] = True
        return is_validation
