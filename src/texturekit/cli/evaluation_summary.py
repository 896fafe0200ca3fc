"""The tables that `texturekit evaluate` prints."""

from texturekit.cli.terminal import print_status, print_table
from texturekit.evaluation.results import Results
from texturekit.report.summaries import (
    format_p_value,
    format_timing,
    get_retrieval_labels,
    group_degradation_series,
    index_accuracies,
    rank_clean_rows,
)

_KEY_COLUMNS = ["descriptor", "classifier"]
# With more splits, their standard deviation replaces the per-split columns.
_MAX_SPLIT_COLUMNS = 3


def print_results(results: Results) -> None:
    """Print the ranking and one table per degradation series on stdout, and notes on stderr."""
    ranking = rank_clean_rows(results.summary).to_dict("records")
    pairs = [(row["descriptor"], row["classifier"]) for row in ranking]
    splits = results.table["split"].unique().tolist()
    has_std = len(splits) > _MAX_SPLIT_COLUMNS
    columns = [] if has_std or len(splits) == 1 else splits
    retrieval = get_retrieval_labels(results.summary)
    is_compared = len(ranking) > 1 and "p_vs_best" in results.summary
    by_split = index_accuracies(rank_clean_rows(results.table), "split")
    rows = [
        [
            *pair,
            *(f"{100 * by_split[*pair, split]:.2f}" for split in columns),
            f"{100 * row['accuracy']:.2f}" + f" ± {100 * row['accuracy_std']:.2f}" * has_std,
            f"{100 * row['accuracy_low']:.1f} to {100 * row['accuracy_high']:.1f}",
            *([format_p_value(row["p_vs_best"]) * (pair != pairs[0])] if is_compared else []),
            *(f"{100 * row[name]:.2f}".replace("nan", "") for name in retrieval),
            format_timing(row["ms_per_image"]),
        ]
        for pair, row in zip(pairs, ranking, strict=True)
    ]
    header = [*_KEY_COLUMNS, *columns, "accuracy %", "95% interval"]
    header += [*["p vs best"] * is_compared, *retrieval.values(), "ms/image"]
    title = f"{ranking[0]['dataset']}: {', '.join(results.facts)}"
    print_table(title, header, rows, len(_KEY_COLUMNS))

    by_level = index_accuracies(results.summary, "degradation")
    for series, conditions in group_degradation_series(results.summary).items():
        rows = [[*key, *(f"{100 * by_level[*key, c]:.2f}" for c in conditions)] for key in pairs]
        title = f"Accuracy % with {series} on {results.settings['degrade']} images"
        header = [*_KEY_COLUMNS, *(condition.rpartition("=")[2] for condition in conditions)]
        print_table(title, header, rows, len(_KEY_COLUMNS))

    for note in results.cautions:
        print_status(f"note: {note}")
    if results.value_ranges:
        print_status(f"note: value range {'; '.join(results.value_ranges)}")
    for reason in dict.fromkeys(results.skipped.values()):  # Copies of a file have one reason.
        print_status(f"skipped: {reason}")
