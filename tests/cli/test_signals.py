"""Signals sent to the command's process group, as a terminal sends them."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

PROGRAM = """
import hashlib, signal, sys
from texturekit import cli

def block_forever(*arguments, **options):
    print("blocked", file=sys.__stdout__, flush=True)
    while True:
        try:
            hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # Minutes in compiled code.
        except KeyboardInterrupt:  # As in a compiler's callback, or scikit-learn's MLP.
            pass

for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # The test run may have inherited them ignored.
    signal.signal(getattr(signal, name), signal.SIG_DFL)
{}
cli.main()
"""
BLOCK_IN_DESCRIBE = """
import texturekit as tk
class Blocking(tk.Descriptor):
    feature_names, describe = lambda self: ["never"], block_forever
"""
BLOCK_IN_IMPORT = """
sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'numpy' and block_forever())
"""
BLOCK_IN_RENAME = """
import texturekit as tk
class Mean(tk.Descriptor):
    feature_names, describe = lambda self: ["mean"], lambda self, image: [image.pixels.mean()]
sys.addaudithook(
    lambda event, args: event == 'os.rename' and str(args[1]).endswith('.csv') and block_forever()
)
"""
BLOCK_IN_WRITE = """
from texturekit._runtime.outputs import write_atomically
from texturekit._runtime.progress import open_progress_display
def run():
    with open_progress_display(True), write_atomically("results.csv", overwrite=True) as path:
        path.write_text("partial")
        block_forever()
cli.run = run
"""


@pytest.fixture
def start_command(tmp_path):
    """A function that starts a command and waits until it blocks. No file may change."""
    for name in (f"{kind}/{number}" for kind in "ab" for number in range(5)):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(16, dtype=np.uint8)).save(tmp_path / "photos" / f"{name}.png")
    for name in ("results.csv", "map.tif"):
        (tmp_path / name).write_text("existing")

    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def start_process(setup_code, line="", **environment):
        command = [sys.executable, "-c", PROGRAM.format(setup_code), *line.split()]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        options |= {"cwd": tmp_path, "env": os.environ | environment, "start_new_session": True}
        process = stack.enter_context(subprocess.Popen(command, **options))
        stack.callback(process.kill)
        assert "blocked" in process.stdout.readline(), process.stderr.read()
        return process

    before = read_files()
    with contextlib.ExitStack() as stack:
        yield start_process
    assert read_files() == before


def send_signal_and_wait(number, process):
    os.killpg(process.pid, number)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == -number
    return errors


@pytest.mark.parametrize(
    ("setup_code", "line"),
    [
        (BLOCK_IN_IMPORT, "synthesize -o textures"),
        (BLOCK_IN_IMPORT, "quality photos -o results.csv"),
        (BLOCK_IN_DESCRIBE, "fid photos/a photos/b -d blocking -o results.csv"),
        (BLOCK_IN_DESCRIBE, "evaluate photos -d blocking -o ."),
        (BLOCK_IN_DESCRIBE, "map photos/a/0.png -d blocking -w 4 -j 2 -o map.tif"),
        (BLOCK_IN_RENAME, "extract photos -d mean -j 1 -o results.csv"),
    ],
    ids=["synthesize", "quality", "fid", "evaluate", "map", "extract"],
)
def test_sigint_exits_immediately_and_preserves_outputs(start_command, setup_code, line):
    assert (
        send_signal_and_wait(signal.SIGINT, start_command(setup_code, f"{line} --overwrite"))
        == "interrupted\n"
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_removes_temporary_file_and_restores_cursor(start_command, name):
    process = start_command(BLOCK_IN_WRITE, TTY_COMPATIBLE="1", TERM="xterm")
    stderr = send_signal_and_wait(getattr(signal, name), process)
    assert stderr.rindex("\x1b[?25h") > stderr.rindex("\x1b[?25l")


def test_ignored_sighup_stays_ignored(start_command):
    process = start_command(BLOCK_IN_WRITE + "signal.signal(signal.SIGHUP, signal.SIG_IGN)")
    os.killpg(process.pid, signal.SIGHUP)
    assert send_signal_and_wait(signal.SIGTERM, process) == "interrupted\n"
