"""Run speed suites: `python -m benchmarks [SUITE ...] [--write]`."""

import argparse
import importlib
import pkgutil
import warnings

import cv2
from threadpoolctl import threadpool_limits

from benchmarks import pages, suites
from benchmarks.harness import measure_best_times

HEADER = ["Work", "texturekit", "Peer", "Peer's time", "Speed-up", "Target"]


def format_duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1000, "ms")
    return f"{value:.3g} {unit}"


def measure_suite(suite) -> list[list[str]]:
    lines = []
    for row in suite.iter_rows():
        row.call()  # Compile, or load from the cache.
        if callable(row.peer):
            seconds, peer_seconds = measure_best_times(row.call, row.peer)
        else:
            (seconds,), peer_seconds = measure_best_times(row.call), row.peer
        ratio = peer_seconds / seconds
        target = f"{row.target:g}x" + " (missed)" * (ratio < row.target) if row.target else ""
        speed_up = f"**{ratio:.0f}x**" if ratio >= 20 else f"**{ratio:.3g}x**"
        time, peer_time = format_duration(seconds), format_duration(peer_seconds)
        lines.append([row.label, time, row.peer_name, peer_time, speed_up, target])
        print(" | ".join(lines[-1]), flush=True)
    return lines


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help=", ".join(known))
    parser.add_argument("--write", action="store_true", help="put the tables in docs/speed.md")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
    cv2.setNumThreads(1)
    for name in arguments.names or known:
        try:
            suite = importlib.import_module(f"benchmarks.suites.{name}")
            with threadpool_limits(1):
                lines = measure_suite(suite)
        except ModuleNotFoundError as error:
            print(f"{name} is skipped: it needs {error.name}")
            continue
        if arguments.write and lines:
            table = pages.format_table(HEADER, lines)
            pages.write_section("speed.md", name, f"## {suite.TITLE}\n\n{suite.__doc__}\n\n{table}")
    if arguments.write:
        peers = "numba", "numpy", "scipy", "scikit-image", "scikit-learn", "mahotas"
        pages.write_section(
            "speed.md", "machine", pages.describe_machine(*peers, "opencv-python-headless")
        )


if __name__ == "__main__":
    main()
