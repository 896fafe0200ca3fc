"""The `texturekit` command. Nothing heavy is imported until a command runs."""

import atexit
import contextlib
import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from texturekit._runtime.errors import TextureWarning
from texturekit.cli import evaluate, extract, fid, listing, map, quality, results, synthesize
from texturekit.cli.signals import run_with_signal_handlers
from texturekit.cli.terminal import print_status

app = typer.Typer(
    help="Describe textures, and compare descriptors on labelled images.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@contextlib.contextmanager
def _disable_pillow_limit() -> Iterator[None]:
    """The image readers enforce a higher pixel limit of their own."""
    from PIL import Image

    previous_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous_limit


app.command("evaluate")(_disable_pillow_limit()(evaluate.run_evaluate))
app.command("extract")(_disable_pillow_limit()(extract.run_extract))
app.command("quality")(_disable_pillow_limit()(quality.run_quality))
app.command("fid")(_disable_pillow_limit()(fid.run_fid))
app.command("map")(_disable_pillow_limit()(map.run_map))
app.command("synthesize")(_disable_pillow_limit()(synthesize.run_synthesize))
app.command("results")(results.run_results)
app.command("list")(listing.run_list)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        from importlib import metadata

        typer.echo(f"texturekit {metadata.version('texturekit')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user error prints one line on stderr."""
    argv = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TextureWarning)
        warnings.filterwarnings("ignore", "skipped ", TextureWarning)  # Commands print these.
        try:
            status = app(arguments, prog_name="texturekit", standalone_mode=False, obj=argv)
        except typer.TyperException as error:
            print_status(f"error: {error.format_message()}")
            return error.exit_code
        except (OSError, ValueError, TypeError, ImportError, MemoryError) as error:
            if os.environ.get("TEXTUREKIT_DEBUG"):
                raise
            print_status(f"error: {str(error) or type(error).__name__}")
            return 1
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print_status(f"warning: {message}")
    return status or 0


def main() -> None:
    """Run the command in `sys.argv` and exit with its status."""
    # Imports create many long-lived objects, which frequent collections would scan again.
    gc.set_threshold(200_000)
    status = run_with_signal_handlers(run)
    atexit.register(_terminate_process, status)
    sys.exit(status)


def _terminate_process(status: int) -> None:
    """Run the other exit handlers, and end the process before its modules are destroyed.

    Destroying them takes a fifth of a short run. With `gc.freeze`, nanobind reports them as leaks.
    """
    atexit.unregister(_terminate_process)
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):  # The normal shutdown reports a failed flush.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status)
