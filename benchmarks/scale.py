"""Memory of a 20,000 x 20,000 map, and two Dask workers against one.

`python -m benchmarks.scale [--write]` needs the dask extra, Linux, and 8 GB of
temporary disk space.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import rasterio
import zarr
from distributed import Client, LocalCluster
from PIL import Image

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import make_mosaic, make_patches, measure_peak_bytes

MAX_GIGABYTES, MIN_SPEEDUP = 1.5, 1.6
GLCM = "glcm:features=contrast,homogeneity,correlation,entropy"
PRELUDE = f"""
import numpy as np, texturekit as tk
glcm = tk.make_descriptor({GLCM!r}).set_params(n_jobs=2)
"""
ROUTES = {
    ("`texturekit map`, compressed GeoTIFF to TIFF", 1): f"""
from texturekit import cli
assert cli.run("map in.tif -d {GLCM} -w 7 -j 2 -o out.tif".split()) == 0
""",
    ("Memory map to memory map", 1): """
image = np.load("in.npy", "r")
shape = *(size - 6 for size in image.shape), 4
glcm.map(image, 7, out=np.lib.format.open_memmap("out.npy", "w+", np.float32, shape))
""",
    ("Zarr to Zarr", 4): """
import zarr
image = zarr.open("in.zarr")
shape = *((size - 7) // 4 + 1 for size in image.shape), 4
out = zarr.create_array("out.zarr", shape=shape, chunks=(256, 256, 4), dtype="f4", overwrite=True)
glcm.map(image, 7, 4, out=out)
""",
}


def save_rasters(directory: Path, size: int) -> None:
    raster = make_mosaic.__wrapped__(size)
    np.save(directory / "in.npy", raster)
    zarr.create_array(directory / "in.zarr", data=raster, chunks=(1024, 1024), overwrite=True)
    georeference = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    layout = {"dtype": "uint8", "tiled": True, "compress": "zstd", "zstd_level": 1}
    with rasterio.open(
        directory / "in.tif", "w", "GTiff", size, size, 1, **georeference, **layout
    ) as file:
        file.write(raster, 1)


def map_rasters(directory: Path, size: int) -> list[tuple[float, float]]:
    """Return the peak gigabytes and the seconds of each route, each run in a new process."""
    save_rasters(directory, size)
    measurements = []
    for code in ROUTES.values():
        start = time.perf_counter()
        peak = measure_peak_bytes(PRELUDE + code, cwd=directory)
        measurements.append((peak / 1e9, time.perf_counter() - start))
        for name in "out.tif", "out.npy":
            (directory / name).unlink(missing_ok=True)
    return measurements


def build_memory_table(directory: Path, size: int) -> str:
    tk.make_descriptor(GLCM).map(make_mosaic(64), 7)  # Exclude compilation.
    rows = [
        [route, str(step), f"{gigabytes:.2f}", str(MAX_GIGABYTES), f"{seconds:.0f}"]
        for (route, step), (gigabytes, seconds) in zip(
            ROUTES, map_rasters(directory, size), strict=True
        )
    ]
    return "\n\n".join(
        [
            f"Four GLCM features in 7 x 7 windows of a {size:,} x {size:,} uint8 raster, on two "
            "threads. Memory is the peak resident size of the whole process.",
            pages.format_table(["Route", "Step", "Peak GB", "Limit", "Seconds"], rows),
            pages.describe_machine("numpy", "numba", "rasterio", "zarr"),
        ]
    )


def build_worker_table(directory: Path) -> str:
    paths = [str(directory / f"{index}.png") for index in range(64)]
    for path, pixels in zip(paths, make_patches(len(paths), 512), strict=True):
        Image.fromarray(pixels).save(path, compress_level=1)
    stored = zarr.create_array(
        directory / "small.zarr", data=make_mosaic(4096), chunks=(1024, 1024)
    )
    clbp, glcm = tk.CLBP((8, 16, 24), (1, 2, 3)), tk.GLCM()
    workloads = {
        "`transform` of 1,024 PNG files of 512 x 512, CLBP at three radii": lambda client: (
            clbp.transform(paths * 16)
        ),
        "The mean of a lazy 7 x 7 GLCM map of 4096 x 4096 pixels in Zarr": lambda client: (
            client.compute(glcm.map(da.from_zarr(stored), 7).mean(axis=(0, 1))).result()
        ),
    }
    seconds, results = {}, {}
    for worker_count in 1, 2:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=worker_count, **options) as cluster, Client(cluster) as client:
            client.run(warm_up, [clbp, glcm])
            for name, workload in workloads.items():
                for _ in range(2):
                    start = time.perf_counter()
                    with tk.use_cluster(client):
                        result = workload(client)
                    elapsed = time.perf_counter() - start
                    seconds[name, worker_count] = min(
                        elapsed, seconds.get((name, worker_count), elapsed)
                    )
                    np.testing.assert_array_equal(result, results.setdefault(name, result))
    rows = []
    for name in workloads:
        one, two = seconds[name, 1], seconds[name, 2]
        rows.append([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x", f"{MIN_SPEEDUP}x"])
    return "\n\n".join(
        [
            "A `LocalCluster` of processes with one thread each, the better of two runs. The "
            "client and the scheduler share the workers' cores.",
            pages.format_table(["Work", "One worker, s", "Two, s", "Speed-up", "Target"], rows),
            pages.describe_machine("numba", "dask", "distributed"),
        ]
    )


def warm_up(descriptors) -> None:
    for descriptor in descriptors:
        descriptor.map(make_mosaic(64), 16, 16), descriptor(make_mosaic(64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the tables into the manual")
    parser.add_argument("--only", choices=["memory", "workers"])
    parser.add_argument("--side", type=int, default=20_000, help="of the raster, in pixels")
    arguments = parser.parse_args()
    sections = {
        "memory": (
            "regions-and-maps.md",
            lambda directory: build_memory_table(directory, arguments.side),
        ),
        "workers": ("clusters.md", build_worker_table),
    }
    for name, (page, measure) in sections.items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as directory:
                text = measure(Path(directory))
            print(text, end="\n\n", flush=True)
            if arguments.write:
                pages.write_section(page, name, text)


if __name__ == "__main__":
    main()
