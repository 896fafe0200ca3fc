"""Timing, test images and subprocess helpers for all benchmarks."""

import functools
import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import skimage.data

# Prepended to a program. VmHWM covers that process only; getrusage would include its parent.
_PRINT_PEAK_AT_EXIT = r"""
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]))
"""


@dataclass
class Row:
    """One comparison: two callables that do the same work, and the minimum speed-up `target`.

    A peer that is too slow to repeat is given as the seconds of its one run.
    """

    label: str
    peer_name: str
    call: Callable[[], object]
    peer: Callable[[], object] | float
    target: float | None = None


def measure_best_times(*functions: Callable[[], object], seconds: float = 0.5) -> list[float]:
    """Return each function's minimum time over three interleaved rounds, to cancel drift."""
    best = [np.inf] * len(functions)
    for _ in range(3):
        for index, function in enumerate(functions):
            deadline = time.perf_counter() + seconds / 3
            while True:
                start = time.perf_counter()
                function()
                end = time.perf_counter()
                best[index] = min(best[index], end - start)
                if end > deadline:
                    break
    return best


@functools.cache
def make_mosaic(size: int) -> np.ndarray:
    """Return a square uint8 mosaic of scikit-image's brick, grass, gravel and camera."""
    quadrants = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel", "camera")]
    half = (size + 1) // 2
    repeats = -(-half // 512)
    quadrants = [np.tile(part, (repeats, repeats))[-half:, -half:] for part in quadrants]
    return np.ascontiguousarray(np.block([quadrants[:2], quadrants[2:]])[:size, :size])


def make_patches(count: int, size: int) -> np.ndarray:
    """Return a stack of seeded crops of `make_mosaic(1024)`."""
    corners = np.random.default_rng(0).integers(0, 1024 - size, (count, 2))
    return np.stack([make_mosaic(1024)[y : y + size, x : x + size] for y, x in corners])


def make_color_patches(count: int, size: int) -> np.ndarray:
    """Return a stack of seeded crops of scikit-image's astronaut, whose colours are saturated."""
    image = skimage.data.astronaut()
    corners = np.random.default_rng(0).integers(0, 513 - size, (count, 2))
    return np.stack([image[y : y + size, x : x + size] for y, x in corners])


def make_disc_mask(size: int) -> np.ndarray:
    """Return the mask of the disc inscribed in a square."""
    return np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < size / 2


def get_data_directory() -> Path:
    """Return the directory that TEXTUREKIT_DATA names, or exit if it is unset."""
    return Path(os.environ.get("TEXTUREKIT_DATA") or sys.exit("set TEXTUREKIT_DATA"))


def is_peer_installed(module_name: str) -> bool:
    """Return whether an optional peer can be imported. If not, print that its rows are skipped."""
    is_installed = importlib.util.find_spec(module_name) is not None
    if not is_installed:
        print(f"skipped the rows that need {module_name}")
    return is_installed


def run_python(*arguments, **options) -> str:
    """Return the stdout of a new Python process. `options` are passed to `subprocess`."""
    return subprocess.check_output([sys.executable, *arguments], text=True, **options)


def measure_peak_bytes(program: str, *arguments, **options) -> int:
    """Return the peak resident set size of a Python program. Linux only."""
    stdout = run_python("-c", _PRINT_PEAK_AT_EXIT + program, *arguments, **options)
    return 1024 * int(stdout.splitlines()[-1])
