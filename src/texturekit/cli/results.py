"""`texturekit results`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def run_results(
    directory: Annotated[
        Path, Argument(metavar="FOLDER", help="What `texturekit evaluate --out` wrote.")
    ],
    latex: Annotated[bool, Option("--latex", help="Print the tables as LaTeX.")] = False,
) -> None:
    """Print the saved results of a study."""
    from texturekit.cli.evaluation_summary import print_results
    from texturekit.evaluation.results import Results

    results = Results.load(directory)
    if latex:
        echo(results.to_latex(), nl=False)
    else:
        print_results(results)
