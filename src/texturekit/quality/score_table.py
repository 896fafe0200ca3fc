"""A table of scores: every image is read once, and models receive batches of one shape."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from texturekit._extraction.batch import process_items
from texturekit._extraction.context import ExtractionContext
from texturekit._image.loader import Item, LoadedImage, get_item_name, load_image
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.errors import UnknownRangeError, emit_warning, format_name_list
from texturekit._runtime.typing import Array, ValueRange
from texturekit.quality.catalogue import Metric
from texturekit.quality.inputs import (
    IMAGE_ERRORS,
    NO_CONTRAST,
    MetricInput,
    UndefinedScoreError,
    pair_inputs,
)

if TYPE_CHECKING:
    from texturekit.quality._iqa import IqaModel

# The limit on model inputs in incomplete batches, over all shapes.
_MAX_PENDING_BYTES = 2**26

type _CellResult = float | Array | Exception
"""A score, an input for a model, or the error that prevented both."""
type _InputsOrError = tuple[MetricInput, ...] | Exception


class ScoreRequest(NamedTuple):
    """One image to score. Its index in its set names it if it is an array."""

    image: Item
    reference: Item | None = None
    set_index: int | None = None

    @property
    def name(self) -> str:
        return get_item_name(self.image, self.set_index)

    @property
    def items(self) -> list[Item]:
        return [self.image] if self.reference is None else [self.image, self.reference]


class ScoreTable:
    """One row per request and one column per metric, with the error behind each NaN."""

    def __init__(
        self,
        requests: list[ScoreRequest],
        metrics: list[Metric],
        models: "dict[str, IqaModel]",
        infer_peak: bool = False,
    ) -> None:
        self._requests, self._metrics, self._models = requests, metrics, models
        self._infer_peak = infer_peak
        self.inferred_range: ValueRange | None = None
        self.scores = np.full((len(requests), len(metrics)), np.nan)
        self._errors: dict[tuple[int, int], Exception] = {}  # By row and column.
        self._names_by_warning: dict[str, list[str]] = defaultdict(list)
        # Incomplete batches by column and shape. A batch maps rows to model inputs.
        self._pending: dict[tuple[int, tuple[int, ...]], dict[int, Array]] = defaultdict(dict)
        self._pending_bytes = 0
        self._has_one_reference = len({id(r.reference) for r in requests}) == 1 < len(requests)
        self._cached_reference: tuple[LoadedImage, dict[RangePolicy, MetricInput]] | None = None

    def compute_scores(
        self, context: ExtractionContext, advance: Callable[[int], object] | None = None
    ) -> ScoreTable:
        """Score every image. Only an unknown value range aborts this."""

        def evaluate_request(request: ScoreRequest, *_: object) -> list[_CellResult]:
            # A cached reference outlives the context of a task, so this uses the caller's.
            single, paired = self._load_inputs(request, context)
            return [
                self._apply_metric(metric, paired if metric.needs_reference else single)
                for metric in self._metrics
            ]

        rows = process_items(
            evaluate_request, self._requests, context, advance=advance, max_chunk_size=1
        )
        for row, results in rows:
            for column, result in enumerate(results):
                if isinstance(result, np.ndarray):
                    self._enqueue_input(row, column, result)
                else:
                    self._record_result(row, column, result)
        self._flush_batches()
        return self

    def report_problems(self) -> dict[int, str]:
        """Raise if every cell failed, or else warn once per kind. Return the reasons by row."""
        errors = [e for e in self._errors.values() if not isinstance(e, UndefinedScoreError)]
        if len(errors) == self.scores.size:
            raise errors[0]
        for message, names in self._names_by_warning.items():
            emit_warning(f"{message}: {format_name_list(names, 3)}")
        if not self._errors:
            return {}
        by_row: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (row, column), error in sorted(self._errors.items()):
            by_row[row][str(error)].append(self._metrics[column].name)
        problems = {
            row: "; ".join(f"no {', '.join(names)}: {reason}" for reason, names in reasons.items())
            for row, reasons in by_row.items()
        }
        lines = [f"{self._requests[row].name} ({reason})" for row, reason in problems.items()]
        emit_warning(f"scores are NaN for {format_name_list(lines, 3)}")
        return problems

    def _load_inputs(
        self, request: ScoreRequest, context: ExtractionContext
    ) -> tuple[_InputsOrError, _InputsOrError]:
        """Return the arguments of the no-reference and of the full-reference metrics."""
        single = None
        try:
            single = (MetricInput(load_image(request.image, request.set_index), context),)
            if request.reference is None:
                return single, single
            reference, cache = self._cached_reference or (load_image(request.reference), {})
            if self._has_one_reference:
                self._cached_reference = reference, cache
            paired = pair_inputs(single[0], reference, cache, self._infer_peak)
            for each in paired:
                if self._infer_peak and (full_range := each.context.range_policy.explicit_range):
                    self.inferred_range = full_range
            return single, paired
        except IMAGE_ERRORS as error:
            return single or error, error

    def _apply_metric(self, metric: Metric, inputs: _InputsOrError) -> _CellResult:
        if isinstance(inputs, Exception):
            return inputs
        try:
            return (metric.formula or self._models[metric.name].prepare_input)(*inputs)
        except UnknownRangeError:
            raise
        except (ValueError, UndefinedScoreError) as error:
            return error

    def _enqueue_input(self, row: int, column: int, model_input: Array) -> None:
        batch = self._pending[key := (column, model_input.shape)]
        batch[row] = model_input
        self._pending_bytes += model_input.nbytes
        model = self._models[self._metrics[column].name]
        if len(batch) * math.prod(model_input.shape[-2:]) >= model.batch_pixels:
            self._pending_bytes -= len(batch) * model_input.nbytes
            self._run_batch(column, self._pending.pop(key))
        elif self._pending_bytes > _MAX_PENDING_BYTES:
            self._flush_batches()

    def _flush_batches(self) -> None:
        for (column, _), batch in self._pending.items():
            self._run_batch(column, batch)
        self._pending.clear()
        self._pending_bytes = 0

    def _run_batch(self, column: int, batch: dict[int, Array]) -> None:
        model = self._models[self._metrics[column].name]
        try:
            scores = model.score_batch(list(batch.values()))
        except (ValueError, UndefinedScoreError) as error:
            for row, model_input in batch.items():
                if len(batch) == 1:
                    self._record_result(row, column, error)
                else:  # Retry singly, so that only the failing image loses its score.
                    self._run_batch(column, {row: model_input})
            return
        for (row, model_input), score in zip(batch.items(), scores, strict=True):
            is_nan = math.isnan(score)
            self._record_result(row, column, UndefinedScoreError(NO_CONTRAST) if is_nan else score)
            if not is_nan and (message := model.get_warning(model_input)):
                self._names_by_warning[message].append(self._requests[row].name)

    def _record_result(self, row: int, column: int, result: float | Exception) -> None:
        if isinstance(result, Exception):
            # Its traceback and its cause would keep the image in memory.
            result.__cause__ = result.__context__ = None
            self._errors[row, column] = result.with_traceback(None)
        else:
            self.scores[row, column] = result
