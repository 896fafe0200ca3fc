"""Time and memory of a whole study: `python -m benchmarks.study [--write]`.

TEXTUREKIT_DATA names the directory with Outex_TC_00012.tar.gz. Memory is measured on Linux.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks import pages
from benchmarks.harness import make_patches, measure_best_times, measure_peak_bytes, run_python
from benchmarks.suites.command import unpack_tc12

# Runs the command with a timer on each stage, then times image reading separately.
TIMED_COMMAND = """
import json, sys, time
from texturekit import cli
from texturekit._extraction.context import ExtractionContext
from texturekit.evaluation import features, results, study

seconds, calls = {}, {}

def wrap_with_timer(owner, name):
    function = getattr(owner, name)
    def call_timed(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name], calls[name] = time.perf_counter() - start, (function, arguments)
        return result
    setattr(owner, name, call_timed)

wrap_with_timer(features, "extract_features")
wrap_with_timer(study, "evaluate")
wrap_with_timer(results.Results, "save")
try:
    cli.main()
finally:
    extract_features, (_, images, _) = calls["extract_features"]
    start = time.perf_counter()
    extract_features([], images, ExtractionContext(-1))
    print(json.dumps(seconds | {"reading": time.perf_counter() - start}))
"""


def time_stages(root: Path, out: Path) -> dict[str, float]:
    """The seconds of each stage of one run of all descriptors."""
    study = ["evaluate", "outex-tc12", "--path", root, "-d", "all", "--out", out, "--overwrite"]
    start = time.perf_counter()
    seconds = json.loads(run_python("-c", TIMED_COMMAND, *study).splitlines()[-1])
    total = time.perf_counter() - start - seconds["reading"]
    return {
        "Descriptors": seconds["extract_features"] - seconds["reading"],
        "Reading": seconds["reading"],
        "Distances": seconds["evaluate"] - seconds["extract_features"],
        "Report": seconds["save"],
        "Start-up and exit": total - seconds["evaluate"] - seconds["save"],
    }


def build_time_tables(directory: str) -> str:
    root, out = unpack_tc12(directory), Path(directory, "times")
    # The first run may compile.
    best = min((time_stages(root, out) for _ in range(3)), key=lambda run: sum(run.values()))
    total = sum(best.values())
    best["Reading, distances and report"] = best["Reading"] + best["Distances"] + best["Report"]
    best["The whole command"] = total
    rows = [[stage, f"{seconds:.2f}", f"{seconds / total:.0%}"] for stage, seconds in best.items()]

    lbp = ["evaluate", "outex-tc12", "--path", root, "-d", "lbp:points=24,radius=3"]
    commands = {
        "`texturekit --help`": ["--help"],
        "LBP (24,3) on TC12": lbp,
        "The same with `--out`": [*lbp, "--out", out, "--overwrite"],
    }
    runs = [lambda each=each: run_python("-m", "texturekit", *each) for each in commands.values()]
    times = [
        [name, f"{best:.2f}"]
        for name, best in zip(commands, measure_best_times(*runs), strict=True)
    ]
    return "\n\n".join(
        [
            "All built-in descriptors with 1-NN on the 9,120 images of Outex TC12, on all cores:",
            pages.format_table(["Stage", "Seconds", "Share"], rows),
            pages.format_table(["Command", "Seconds"], times),
        ]
    )


def make_kylberg(root: Path, patch_count: int) -> None:
    """28 classes of four photographs. The patches of one photograph are links to one file."""
    for (number, letter), pixels in zip(
        itertools.product(range(28), "abcd"), make_patches(28 * 4, 576), strict=True
    ):
        name = f"texture{number}"
        first, *others = (root / name / f"{name}-{letter}-p{i:03}.png" for i in range(patch_count))
        first.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(first, compress_level=1)
        for path in others:
            path.hardlink_to(first)


def build_memory_table(directory: str, cases: list[tuple[str, int]]) -> str:
    rows = []
    for descriptor, factor in cases:
        root, out = Path(directory, f"kylberg-{factor}"), Path(directory, "memory")
        if not root.exists():
            make_kylberg(root, 40 * factor)
        study = ["evaluate", "kylberg", "--path", root, "-d", descriptor, "-o", out, "--overwrite"]
        peak = measure_peak_bytes("from texturekit import cli; cli.main()", *study)
        image_count = 28 * 160 * factor
        lengths = pd.read_csv(out / "results.csv").groupby("descriptor")["n_features"].first()
        sizes = image_count * 576**2, image_count * lengths.sum() * 8, peak
        rows.append([f"`{descriptor}`", f"{image_count:,}", *(f"{n / 1e6:,.0f}" for n in sizes)])
    header = ["Descriptors", "Images", "Pixels (MB)", "Features (MB)", "Peak memory (MB)"]
    intro = "Memory, on generated 576 x 576 PNG files in Kylberg's layout, with four folds:"
    return f"{intro}\n\n{pages.format_table(header, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also all descriptors at ten times")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/speed.md")
    arguments = parser.parse_args()
    cases = [("all", 1), *[("all", 10)] * arguments.full, ("lbp", 1), ("lbp", 10)]
    sections = ["## A whole study", "From `python -m benchmarks.study`."]
    with tempfile.TemporaryDirectory() as directory:
        for measure in build_time_tables, lambda directory: build_memory_table(directory, cases):
            sections.append(measure(directory))
            print(sections[-1], end="\n\n", flush=True)
    if arguments.write:
        pages.write_section("speed.md", "study", "\n\n".join(sections))


if __name__ == "__main__":
    main()
