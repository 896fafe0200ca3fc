"""The features of each split, cached across splits unless that would leak test data."""

import functools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from texturekit._extraction.context import ExtractionContext
from texturekit._extraction.features import RowExtractor, extract_features, with_range_policy
from texturekit._extraction.protocol import has_custom_transform
from texturekit._extraction.range_fitting import find_unranged_channels, fit_value_range
from texturekit._image.color_spaces import Channel
from texturekit._image.loader import LoadedImage
from texturekit._image.value_range import RangePolicy
from texturekit._runtime.diagnostics import Diagnostics
from texturekit._runtime.errors import UnknownRangeError, format_name_list
from texturekit._runtime.memory import check_memory_available
from texturekit._runtime.progress import Display, track_progress
from texturekit._runtime.typing import Floats, Integers, ValueRange
from texturekit.descriptors.base import Descriptor
from texturekit.evaluation.adapters import FunctionDescriptor
from texturekit.evaluation.copies import compute_sample_checksum, find_representatives
from texturekit.evaluation.protocols import Fold
from texturekit.evaluation.sources import Condition, ImageSource

# Only the splits that test the darkest or the brightest image fit a range of their own.
_RANGE_CACHE_SIZE = 3
# Splitting, scaling and fitting need about this many more copies of one descriptor's table.
_WORKING_COPIES = 3
# The key of the first pass's table of checksums and dtypes. No descriptor has this name.
_SCAN = "\0scan"


@dataclass
class SplitFeatures:
    """What one descriptor gives the classifiers on one split, with a table per test condition."""

    train: Any
    validation: Any
    tests: list[Any]
    seconds_per_image: float = np.nan
    value_range: ValueRange | None = None


@dataclass
class _IndexedRows:
    """One descriptor's features for the images with these sorted dataset indices."""

    indices: Integers
    rows: Floats
    seconds_per_image: float

    def __getitem__(self, indices: Integers) -> Floats:
        return self.rows[np.searchsorted(self.indices, indices)]


type _Tables = dict[str, _IndexedRows]


@dataclass
class SplitExtractor:
    """Extracts the features of splits, and fits no descriptor on a test image.

    Stateless descriptors run in one pass over the images. Those that fit only a value range run
    in one pass per distinct range. The rest are cloned and fitted on each split.
    """

    source: ImageSource
    pipelines: Mapping[str, Pipeline]
    """The steps from images to features, by descriptor name; empty for a network."""
    non_negative_names: Collection[str]
    """The descriptors whose classifier rejects negative features."""
    n_jobs: int | None
    display: Display
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    """Its `skipped` is keyed by dataset index."""

    def extract_clean_features(self, folds: Sequence[Fold], skip_unreadable: bool) -> None:
        """Run the first pass, which also finds unreadable images, unknown ranges and checksums."""
        indices = np.concatenate([each for fold in folds for each in fold.subsets])
        self.indices = np.union1d(indices, find_representatives(self.source.dataset)[indices])
        steps = {name: pipeline[0] for name, pipeline in self.pipelines.items() if pipeline}
        self._stateless = {name: step for name, step in steps.items() if _is_stateless(step)}
        self._unranged: dict[str, Descriptor] = {}
        self._check_table_memory()

        def run_first_pass() -> _Tables:
            scan = {_SCAN: RowExtractor(_SCAN, _scan_images, supports_volumes=True)}
            return self._extract_tables(self._stateless | scan, self.indices, None, skip_unreadable)

        try:
            self._clean = run_first_pass()
        except UnknownRangeError:
            for name, step in steps.items():
                if name in self._stateless and _needs_fitted_range(step):
                    self._unranged[name] = self._stateless.pop(name)
            self._clean = run_first_pass()
        scan = self._clean.pop(_SCAN)
        self.indices, self.checksums = scan.indices, scan.rows[:, 0]
        self.dtype_numbers = np.unique(scan.rows[:, 1])

    def iter_features(
        self, folds: Sequence[Fold], training: Condition, tests: Sequence[Condition]
    ) -> Iterator[tuple[Fold, str, SplitFeatures]]:
        """Yield each descriptor's features on each split. `tests` includes `training`."""
        test_indices = np.unique(np.concatenate([fold.test for fold in folds]))

        def extract_under(steps: Mapping[str, Any], condition: Condition) -> _Tables:
            indices = self.indices if condition is training else test_indices
            return self._extract_tables(steps, indices, condition) if steps else {}

        @functools.lru_cache(_RANGE_CACHE_SIZE)
        def extract_with_ranges(*ranges: ValueRange | None) -> list[_Tables]:
            steps = {
                name: with_range_policy(step, RangePolicy(fitted_range=fitted_range))
                for (name, step), fitted_range in zip(self._unranged.items(), ranges, strict=True)
            }
            return [extract_under(steps, condition) for condition in tests]

        stateless = [self._clean if c is None else extract_under(self._stateless, c) for c in tests]
        for fold in folds:
            ranges = self._fit_ranges(fold, training)
            ranged = extract_with_ranges(*ranges.values())
            for name, pipeline in self.pipelines.items():
                if not pipeline:
                    features = self._get_images(fold, training, tests)
                elif name in self._stateless or name in ranges:
                    tables = [each[name] for each in (ranged if name in ranges else stateless)]
                    training_table = tables[tests.index(training)]
                    features = SplitFeatures(
                        training_table[fold.train],
                        training_table[fold.validation],
                        [table[fold.test] for table in tables],
                        training_table.seconds_per_image,
                        ranges.get(name) or _get_value_range(pipeline[0]),
                    )
                else:
                    features = self._fit_on_split(name, fold, training, tests)
                yield fold, name, features

    def _extract_tables(
        self,
        steps: Mapping[str, Any],
        indices: Integers,
        condition: Condition,
        skip_unreadable: bool = False,
    ) -> _Tables:
        extractors = [_make_extractor(n, s, n in self.non_negative_names) for n, s in steps.items()]
        items, context = (
            self.source.get_named_items(indices, condition),
            ExtractionContext(self.n_jobs),
        )
        title = "Describing" + (f" under {condition}" if condition else "")
        with track_progress(self.display, title, len(indices)) as advance:
            result = extract_features(
                extractors, items, context, skip_unreadable=skip_unreadable, advance=advance
            )
        skipped = context.diagnostics.skipped
        self.diagnostics.clipped += context.diagnostics.clipped  # Empty images are an error below.
        self.diagnostics.skipped |= {int(indices[i]): message for i, message in skipped.items()}
        indices, tables = np.delete(indices, list(skipped)), {}
        for name, rows, seconds in zip(steps, *result, strict=True):
            tables[name] = _IndexedRows(indices, self._check_finite(name, rows, indices), seconds)
        return tables

    def _fit_ranges(self, fold: Fold, condition: Condition) -> dict[str, ValueRange | None]:
        @functools.cache
        def fit_range(channels: frozenset[Channel]) -> ValueRange | None:
            return fit_value_range(
                self.source.get_named_items(fold.train, condition), channels, self.n_jobs
            )

        return {n: fit_range(find_unranged_channels(step)) for n, step in self._unranged.items()}

    def _get_images(
        self, fold: Fold, training: Condition, tests: Sequence[Condition]
    ) -> SplitFeatures:
        train, validation = (
            self.source.get_named_items(i, training) for i in (fold.train, fold.validation)
        )
        return SplitFeatures(
            train, validation, [self.source.get_named_items(fold.test, c) for c in tests]
        )

    def _fit_on_split(
        self, name: str, fold: Fold, training: Condition, tests: Sequence[Condition]
    ) -> SplitFeatures:
        pipeline, labels = clone(self.pipelines[name]), self.source.dataset.labels[fold.train]
        as_arrays = "read" in pipeline.named_steps
        train = pipeline.fit_transform(
            self.source.get_items(fold.train, training, as_arrays), labels
        )
        self._check_finite(name, train, fold.train)

        def transform_subset(indices: Integers, condition: Condition) -> Any:
            rows = self.source.get_items(indices, condition, as_arrays)
            for _, step in pipeline.steps if rows else ():
                rows = step.transform(rows)
            return self._check_finite(name, rows, indices)

        start = time.process_time()
        tables = [transform_subset(fold.test, condition) for condition in tests]
        seconds = (time.process_time() - start) / (len(tests) * len(fold.test))
        validation = transform_subset(fold.validation, training)
        return SplitFeatures(train, validation, tables, seconds, _get_value_range(pipeline[0]))

    def _check_finite(self, name: str, rows: Any, indices: Integers) -> Any:
        is_dense_table = getattr(rows, "ndim", 0) == 2 and hasattr(rows, "__array__")
        if is_dense_table and len(invalid := indices[~np.isfinite(np.asarray(rows)).all(axis=1)]):
            names = format_name_list([self.source.dataset.names[i] for i in invalid.tolist()])
            raise ValueError(
                f"{name} has nothing to measure in {names}: the features are not finite. "
                "Check the masks, or exclude these images"
            )
        return rows

    def _check_table_memory(self) -> None:
        counts = [_make_extractor(*each).feature_count for each in self._stateless.items()]
        check_memory_available(
            8 * len(self.indices) * (sum(counts) + _WORKING_COPIES * max(counts, default=0)),
            f"classifying {len(self.indices):,} images by {sum(counts):,} features",
            "use fewer images, fewer descriptors or shorter ones",
        )


def _scan_images(images: Sequence[LoadedImage], _: ExtractionContext) -> Floats:
    return np.array([(compute_sample_checksum(i), i.pixels.dtype.num) for i in images], np.float64)


def _make_extractor(name: str, step: Any, reject_negative: bool = False) -> RowExtractor:
    if isinstance(step, RowExtractor):
        return step
    if isinstance(step, FunctionDescriptor):
        inner = RowExtractor(name, step.compute_rows)
    else:
        inner = RowExtractor.from_components(step)

    def compute_rows(images: Sequence[LoadedImage], context: ExtractionContext) -> Floats:
        rows = inner.compute_rows(images, context)
        if reject_negative and rows.min() < 0:
            raise ValueError(
                f"{name} has negative features, but the metric or classifier is for "
                "histograms: use the metric standardised, euclidean or l1"
            )
        return rows

    return inner._replace(name=name, compute_rows=compute_rows)


def _is_stateless(step: Any) -> bool:
    if isinstance(step, Descriptor):
        return not step.learns and not has_custom_transform(step)
    return isinstance(step, FunctionDescriptor)


def _needs_fitted_range(step: Any) -> bool:
    return isinstance(step, Descriptor) and bool(find_unranged_channels(step))


def _get_value_range(step: Any) -> ValueRange | None:
    if not (isinstance(step, Descriptor) and step.needs_range):
        return None
    return step.value_range or getattr(step, "value_range_", None)
