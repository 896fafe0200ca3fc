"""The results of `evaluate`, as tables, plots and files."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, override

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.pipeline import Pipeline

from texturekit import report
from texturekit._runtime.outputs import check_writable, write_atomically
from texturekit._runtime.typing import FilePath, Integers
from texturekit._runtime.validation import check_choice
from texturekit.datasets.dataset import Dataset
from texturekit.evaluation import scores
from texturekit.evaluation.comparisons import build_comparison_table
from texturekit.evaluation.inputs import find_model_channel_axis
from texturekit.evaluation.legacy_results import read_legacy_results
from texturekit.evaluation.protocols import ONE_GROUP_CAUTION, SEPARATIONS, Fold
from texturekit.evaluation.runs import Run, compute_score_row, concatenate_runs
from texturekit.evaluation.specs import format_estimator
from texturekit.evaluation.storage import Study, read_study, write_study
from texturekit.report.latex import format_latex
from texturekit.report.summaries import CLEAN, add_p_values, rank_clean_rows, sort_summary

OUTPUT_FILE_NAMES = (
    "results.csv",
    "per-class.csv",
    "comparisons.csv",
    "table.tex",
    "study.npz",
    "report.html",
)


class Results:
    """Scores and predictions from `evaluate`. All scores are fractions from 0 to 1.

    Attributes
    ----------
    dataset
        The evaluated `Dataset`.
    models
        The unfitted `Pipeline` behind each `(descriptor, classifier)` pair of names. Empty in
        loaded results, which have `pipelines`.
    settings
        The protocol, the seed and the other arguments that reproduce the run.
    skipped
        The error message for each skipped unreadable image, by its name.
    """

    _saved_page: str | None = None
    _saved_confusions: Mapping[tuple[str, str], Integers] | None = None
    """Set only in results of version 0.1, which have no runs and no dataset."""

    def __init__(
        self,
        dataset: Dataset,
        runs: Sequence[Run],
        models: Mapping[tuple[str, str], Pipeline],
        settings: Mapping[str, Any],
        skipped: Mapping[str, str],
    ) -> None:
        self.dataset, self.models = dataset, dict(models)
        self.settings, self.skipped = dict(settings), dict(skipped)
        self._classes, self._truth = np.unique_inverse(dataset.labels)
        self._runs: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
        for run in runs:
            self._runs[run.key].append(run)

    @classmethod
    def load(cls, directory: FilePath) -> Self:
        """Read the directory that `save` wrote. It contains no pickle, and no code runs.

        The dataset has its labels, groups and names, but no pixels. Version 0.1 saved no
        predictions, so its directories give the scores, settings and clean confusion matrices.
        """
        directory = Path(directory)
        page_path = directory / "report.html"
        page = page_path.read_text("utf-8") if page_path.is_file() else None
        if (directory / "study.npz").is_file():
            study = read_study(directory / "study.npz")
            results = cls(study.dataset, study.runs, {}, study.settings, study.skipped)
            results.pipelines = dict(study.pipelines)
        elif page is None or '<meta name="results"' in page:
            raise FileNotFoundError(
                f"{directory} has no saved results: it needs study.npz, or from version 0.1 "
                "report.html, results.csv and per-class.csv"
            )
        else:
            results = cls.__new__(cls)
            vars(results).update(read_legacy_results(directory, page))
        results._saved_page = page
        return results

    @override
    def __repr__(self) -> str:
        title = repr(self.table["dataset"][0] if self._saved_confusions else self.dataset)
        return f"Results on {title}\n{self._get_brief_summary().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self._get_brief_summary().to_html(index=False)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per descriptor, classifier, degradation and split."""
        rows = [self._compute_score_row([run]) for runs in self._runs.values() for run in runs]
        return pd.DataFrame(rows).drop(columns=["accuracy_std", "n_splits"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per descriptor, classifier and degradation: clean first, and the best first.

        The scores come from the confusion matrix of all splits, and `accuracy_std` is the standard
        deviation over them. The interval counts each image area once, so neither repeats nor
        rotated copies narrow it.
        """
        rows = [self._compute_score_row(runs) for runs in self._runs.values()]
        return add_p_values(sort_summary(pd.DataFrame(rows)), self.comparisons)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A paired test of each two models under each degradation, the more accurate one first.

        For one split without groups it is McNemar's exact test. Groups are tested as units, and an
        image that several splits test counts once. `p_adjusted` has Holm's correction for the
        pairs of one degradation. The interval of the difference is at 95%, and is not corrected.
        """
        return build_comparison_table(self._get_runs(), self.dataset, self._truth)

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class against the rest over all splits, for each row of `summary`."""
        tables = []
        for key, runs in self._runs.items():
            counts = self._compute_confusion(runs)
            names = dict(zip(("descriptor", "classifier", "degradation"), key, strict=True))
            sizes = {"class": self._classes, "n_test": counts.sum(axis=1)}
            tables.append(pd.DataFrame(names | sizes | scores.compute_class_scores(counts)))
        return pd.concat(tables, ignore_index=True)

    @property
    def folds(self) -> list[Fold]:
        """The splits that were scored."""
        return [run.fold for run in next(iter(self._get_runs().values()))]

    @cached_property
    def pipelines(self) -> dict[tuple[str, str], list[str]]:
        """Each step of each of `models` as text, with all its parameters."""
        with config_context(print_changed_only=False):
            return {key: list(map(format_estimator, model)) for key, model in self.models.items()}

    @property
    def value_ranges(self) -> list[str]:
        """The value ranges that were explicit, or fitted on some split."""
        ranges = self.table[["value_low", "value_high"]].dropna().drop_duplicates()
        return [f"{low:g} to {high:g}" for low, high in ranges.to_numpy()]

    @cached_property
    def facts(self) -> list[str]:
        """The size of the study and its protocol, in a few phrases."""
        split_count, protocol = len(self.folds), self.settings["cv"]
        splits = f"{split_count} split{'s' * (split_count > 1)}"
        rotation = self.dataset.rotation_test
        return [
            f"{len(self.dataset) - len(self.skipped):,} images",
            f"{len(self._classes):,} classes",
            f"{splits} of its own" if protocol == "own" else f"{splits} ({protocol})",
            *([rotation.format_summary()] if rotation and protocol != "given" else []),
            *(kind for kind in self.table["separation"].unique() if kind != "given"),
        ]

    @cached_property
    def cautions(self) -> list[str]:
        """The reasons why the protocol may overestimate the scores, if any."""
        cautions = dict(SEPARATIONS)
        if self.dataset.has_one_group_per_class:
            cautions["groups on both sides"] = ONE_GROUP_CAUTION
        return list(filter(None, map(cautions.get, self.table["separation"].unique())))

    def confusion(
        self,
        descriptor: str | None = None,
        classifier: str | None = None,
        *,
        degradation: str = CLEAN,
        split: str | None = None,
    ) -> pd.DataFrame:
        """Return the confusion matrix, with true classes as rows and predicted ones as columns.

        An omitted name means the best, and no `split` means the sum of all.
        """
        if self._saved_confusions and degradation == CLEAN and split is None:
            counts = self._saved_confusions[self._select_key(descriptor, classifier, CLEAN)[:2]]
            classes = self.per_class["class"].to_numpy()[: len(counts)]
        else:
            runs = self._select_runs(descriptor, classifier, degradation, split)
            counts, classes = self._compute_confusion(runs), self._classes
        rows, columns = (pd.Index(classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(counts, rows, columns)

    def predictions(
        self,
        descriptor: str | None = None,
        classifier: str | None = None,
        *,
        degradation: str = CLEAN,
        split: str | None = None,
    ) -> pd.DataFrame:
        """Return one row per split and test image, by dataset index. See `confusion`."""
        runs = self._select_runs(descriptor, classifier, degradation, split)
        (test_indices, predicted), names = concatenate_runs(runs), self.dataset.names
        columns = {
            "split": [run.fold.name for run in runs for _ in run.predicted],
            "image": [names[index] for index in test_indices.tolist()],
            "true": self.dataset.labels[test_indices],
            "predicted": self._classes[predicted],
        }
        return pd.DataFrame(columns, test_indices)

    def to_latex(self) -> str:
        """Return the ranking, and accuracy under each degradation, as `booktabs` tables."""
        return format_latex(self.summary)

    def save(self, folder: FilePath, *, overwrite: bool = False) -> Path:
        """Write the CSV and LaTeX tables, `study.npz` for `load`, and `report.html`.

        Return the report's path. If a file exists and `overwrite` is false, nothing is written.
        """
        paths = {name: Path(folder, name) for name in OUTPUT_FILE_NAMES}
        check_writable(list(paths.values()), overwrite)
        with contextlib.ExitStack() as stack:

            def stage_file(name: str) -> Path:
                return stack.enter_context(write_atomically(paths.pop(name), overwrite))

            report.write_csv(self.table, stage_file("results.csv"))
            report.write_csv(self.per_class, stage_file("per-class.csv"))
            stage_file("table.tex").write_text(self.to_latex(), "utf-8")
            if not self._saved_confusions:
                report.write_csv(self.comparisons, stage_file("comparisons.csv"))
                runs = [run for runs in self._runs.values() for run in runs]
                study = Study(self.dataset, runs, self.settings, self.skipped, self.pipelines)
                write_study(study, stage_file("study.npz"))
            page = self._saved_page or self._render_report()
            stage_file("report.html").write_text(page, "utf-8", "backslashreplace")
        for path in paths.values():  # They would be loaded instead of results of version 0.1.
            path.unlink(missing_ok=True)
        return Path(folder, "report.html")

    def _render_report(self) -> str:
        # Jinja2 is slow to import, and only `save` needs it.
        from texturekit.evaluation.reporting import find_confused_pairs, format_settings
        from texturekit.report.page import ReportData, render_page

        ranking = rank_clean_rows(self.summary)
        keys = list(zip(ranking["descriptor"], ranking["classifier"], strict=True))
        confusions = {key: self.confusion(*key) for key in keys}
        data = ReportData(
            title=self.dataset.name,
            facts=self.facts,
            cautions=self.cautions,
            # Results that version 0.1 pickled have a cached summary without p-values.
            summary=add_p_values(self.summary, self.comparisons),
            table=self.table,
            comparisons=self.comparisons,
            confusions=confusions,
            per_class=self.per_class,
            confused_pairs=find_confused_pairs(
                self.dataset,
                self.folds,
                self.predictions(),
                confusions[keys[0]],
                find_model_channel_axis(self.models.values()),
            ),
            skipped=self.skipped,
            command=self.settings.get("command"),
            settings=format_settings(self.settings, self.value_ranges),
            pipelines={key: self.pipelines[key] for key in keys},
        )
        return render_page(data)

    def _get_brief_summary(self) -> pd.DataFrame:
        columns = ["descriptor", "classifier", "degradation", "accuracy", "accuracy_std"]
        return self.summary[[*columns, "ms_per_image", "separation"]].round(4)

    def _get_runs(self) -> dict[tuple[str, str, str], list[Run]]:
        if self._saved_confusions:
            raise ValueError(
                "this needs each image's prediction, which version 0.1 did not save: repeat the "
                "study with the arguments in Results.settings"
            )
        return self._runs

    def _select_key(
        self, descriptor: str | None, classifier: str | None, degradation: str
    ) -> tuple[str, str, str]:
        rows = self.summary
        filters = {"degradation": degradation, "descriptor": descriptor, "classifier": classifier}
        for column, name in filters.items():
            if name is not None:
                rows = rows[rows[column] == check_choice(column, name, [*rows[column].unique()])]
        return rows["descriptor"].iloc[0], rows["classifier"].iloc[0], degradation

    def _select_runs(
        self, descriptor: str | None, classifier: str | None, degradation: str, split: str | None
    ) -> list[Run]:
        runs = self._get_runs()[self._select_key(descriptor, classifier, degradation)]
        if split is not None:
            check_choice("split", split, [run.fold.name for run in runs])
        return [run for run in runs if split in (None, run.fold.name)]

    def _compute_confusion(self, runs: Sequence[Run]) -> Integers:
        indices, predicted = concatenate_runs(runs)
        return scores.compute_confusion_matrix(self._truth[indices], predicted, len(self._classes))

    def _compute_score_row(self, runs: Sequence[Run]) -> dict[str, Any]:
        return compute_score_row(runs, self.dataset, self._truth, self.settings["cv"])
