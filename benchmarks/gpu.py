"""Time the pattern descriptors on a GPU against one CPU thread: `python -m benchmarks.gpu`."""

import argparse
from functools import partial

import numpy as np
from numba import cuda

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import make_patches, measure_best_times

HEADER = ["Work", "One CPU thread", "Already on the GPU", "Speed-up", "From host memory"]


def measure_case(descriptor_class, scale, stack):
    on_cpu, on_gpu, resident = (
        descriptor_class(*scale),
        descriptor_class(*scale, device="cuda"),
        cuda.to_device(stack),
    )
    np.testing.assert_array_equal(on_gpu.transform(resident), on_cpu.transform(stack))
    cpu, gpu, uploaded = measure_best_times(
        partial(on_cpu.transform, stack),
        partial(on_gpu.transform, resident),
        partial(on_gpu.transform, stack),
        seconds=0.2,
    )
    count, height, width = stack.shape
    label = f"{descriptor_class.__name__} {scale}, {count:,} of {height} x {width}"
    times = [f"{seconds * 1000:.4g} ms" for seconds in (cpu, gpu, uploaded)]
    return [label, *times[:2], f"**{cpu / gpu:.0f}x**", times[2]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in docs/gpu.md")
    large, small = make_patches(512, 512), make_patches(4096, 128)
    cases = [
        (tk.LBP, scale, stack) for scale in [(8, 1), (16, 2), (24, 3)] for stack in (large, small)
    ]
    cases += [(tk.LTP, (8, 1), large), (tk.CLBP, (8, 1), large), (tk.CLBP, (24, 3), large)]
    name = cuda.get_current_device().name
    text = pages.format_table(HEADER, [measure_case(*case) for case in cases])
    text += f"\n\nThe GPU is an {name}. {pages.describe_machine('numba', 'numba-cuda')}"
    print(text)
    if parser.parse_args().write:
        pages.write_section("gpu.md", "speed", text)


if __name__ == "__main__":
    main()
