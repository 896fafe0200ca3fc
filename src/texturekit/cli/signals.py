"""Immediate exit on SIGINT, SIGTERM or SIGHUP.

A `KeyboardInterrupt` waits for compiled code to return, and libraries suppress it while they
import, compile or fit. So the command runs on a worker thread and the main thread handles signals.
"""

import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NoReturn

from texturekit._runtime import outputs, progress
from texturekit.cli.terminal import print_status

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def run_with_signal_handlers[Result](task: Callable[[], Result]) -> Result:
    """Return `task()`. A termination signal removes temporary files and ends the process."""
    future: Future[Result] = Future()

    def run_task() -> None:
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # Ignored under nohup or in the background.
            signal.signal(number, _handle_signal)
    thread = threading.Thread(target=run_task, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # A signal delivered to another thread does not interrupt join.
    return future.result()


def _handle_signal(received: int, frame: object) -> NoReturn:
    for number in _SIGNALS:  # Launchers forward the signal, so it often arrives twice.
        signal.signal(number, lambda *_: None)
    try:
        outputs.remove_temporary_directories()
        signal.signal(received, signal.SIG_DFL)
        progress.close_progress_displays()
        print_status("interrupted")
    finally:
        if os.name == "posix":
            signal.raise_signal(received)  # A shell loop stops only if its child is signalled.
        os._exit(128 + received)
