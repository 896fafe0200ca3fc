"""The command's process ends cleanly."""

import subprocess
import sys

# Triton is built with nanobind, which reports the objects that outlive the interpreter.
SCRIPT = """
import atexit, contextlib
with contextlib.suppress(ImportError):
    import triton
atexit.register(print, "handler")
from texturekit.cli import main
main()
"""


def test_exit_runs_handlers_once_and_reports_no_leaks():
    command = [sys.executable, "-c", SCRIPT, "--unknown"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout) == (2, "handler\n")
    assert len(process.stderr.splitlines()) == 1
