"""First calls and memory, each in a new process: `python -m benchmarks.start`."""

import os
import tempfile
import time

from benchmarks import pages
from benchmarks.harness import run_python
from texturekit.descriptors.registry import BUILT_IN

FIRST_CALL = """
import time, numpy as np, texturekit as tk
descriptor = tk.make_descriptor({!r})
image = np.random.default_rng(0).integers(0, 256, (128, 128), "u1")
start = time.perf_counter()
if descriptor.learns: descriptor.fit([image])
descriptor(image); print(time.perf_counter() - start)
"""
MEMORY = """
import tracemalloc, texturekit as tk
from benchmarks.harness import make_mosaic
descriptor, image = tk.make_descriptor({!r}), make_mosaic(4096)
descriptor.fit_transform([image[:128, :128].copy()])
tracemalloc.start(); descriptor(image); print(tracemalloc.get_traced_memory()[1] / 2**20)
"""
NAMES = [name for name in BUILT_IN if name != "deep"]


def run_measurement(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(run_python("-c", program, env=environment))


def measure_command(cache):
    """Return the wall time of the default `texturekit evaluate`, with the interpreter's start."""
    start = time.perf_counter()
    run_python("-m", "texturekit", "evaluate", env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return time.perf_counter() - start


def main():
    rows = []
    for name in NAMES:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run_measurement(FIRST_CALL.format(name), cache) for _ in range(2))
            memory = run_measurement(MEMORY.format(name), cache)
        rows.append([f"`{name}`", f"{cold:.1f} s", f"{warm:.2f} s", f"{memory:.2f} MiB"])
        print(*rows[-1], flush=True)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (measure_command(cache) for _ in range(2))
    rows.append(["All of `texturekit evaluate`", f"{cold:.1f} s", f"{warm:.2f} s", ""])
    print(*rows[-1], flush=True)
    header = ["Descriptor", "First call ever", "First call in a later process", "Peak memory"]
    note = (
        "From `python -m benchmarks.start`. Memory is what `tracemalloc` sees beyond the input, "
        "for a 4096 x 4096 uint8 image of 16 MiB."
    )
    pages.write_section("speed.md", "start", f"{pages.format_table(header, rows)}\n\n{note}")


if __name__ == "__main__":
    main()
