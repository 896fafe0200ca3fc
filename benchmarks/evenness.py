"""Every descriptor on irregular inputs and each entry point: `python -m benchmarks.evenness`."""

import argparse
import functools
import warnings
from functools import partial

import numpy as np
import scipy.fft

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import measure_best_times
from texturekit.descriptors.registry import BUILT_IN

NAMES = [name for name in BUILT_IN if name != "deep"]


@functools.cache
def make_noise(height=500, width=500, slope=1.0):
    """Seeded noise with a spectrum of 1 / f^slope, from 0 to 1. Photographs have a slope of 1."""
    noise = np.random.default_rng(0).standard_normal((height, width), np.float32)
    frequency = np.hypot(scipy.fft.fftfreq(height)[:, None], scipy.fft.rfftfreq(width))
    spectrum = scipy.fft.rfft2(noise) / np.maximum(frequency, 0.01).astype(np.float32) ** slope
    image = scipy.fft.irfft2(spectrum, noise.shape)
    return (image - image.min()) / np.ptp(image)


def make_grey(*shape, slope=1.0):
    return (255 * make_noise(*shape, slope=slope)).round().astype(np.uint8)


def split_into_tiles(size, image):
    """Return `image` as a stack of square tiles."""
    tile_count = len(image) // size
    tiles = image[: tile_count * size, : tile_count * size].reshape(
        tile_count, size, tile_count, size, -1
    )
    return np.ascontiguousarray(tiles.swapaxes(1, 2).reshape(-1, size, size, tiles.shape[-1]))


def make_call_case(image, mask=None):
    """Return a case: the images to fit on, a function of the descriptor, and the pixel count."""
    return [image], lambda descriptor: descriptor(image, mask), image.shape[0] * image.shape[1]


def make_transform_case(images):
    pixel_count = sum(image.shape[0] * image.shape[1] for image in images)
    return images, lambda descriptor: descriptor.transform(images), pixel_count


def make_regions_case(size):
    image, (y, x) = make_grey(), np.indices((500, 500))
    disc_mask = np.hypot(y % size - size / 2, x % size - size / 2) < size / 2
    labels = (1 + y // size * 500 + x // size) * disc_mask
    return [image], lambda descriptor: descriptor.regions(image, labels), image.size


def make_map_case(window, step, mask=None):
    image = make_grey()
    return [image], lambda descriptor: descriptor.map(image, window, step, mask), image.size


def make_evaluate_case(images):
    data = tk.Dataset(images, np.arange(len(images)) % 4)
    return images, lambda descriptor: tk.evaluate(data, descriptor, n_jobs=1), images.size


def make_rgb(dtype=np.uint8):
    return np.dstack([make_grey(), make_grey().T, make_grey()[::-1]]).astype(dtype)


def make_blob_mask():
    return make_noise(slope=3) > 0.4


CASES = {
    "500 x 500, uint8": lambda: make_call_case(make_grey()),
    "32 x 32": lambda: make_call_case(make_grey(32, 32)),
    "97 x 131": lambda: make_call_case(make_grey(97, 131)),
    "1,021 x 1,531": lambda: make_call_case(make_grey(1021, 1531)),
    "4,096 x 4,096": lambda: make_call_case(make_grey(4096, 4096)),
    "6,000 x 41": lambda: make_call_case(make_grey(6000, 41)),
    "41 x 6,000": lambda: make_call_case(make_grey(41, 6000)),
    "Smooth": lambda: make_call_case(make_grey(slope=3)),
    "White noise": lambda: make_call_case(make_grey(slope=0)),
    "Mostly black": lambda: make_call_case(make_grey() * (make_noise(slope=3) > 0.75)),
    "Mostly black, float32": lambda: make_call_case(make_noise() * (make_noise(slope=3) > 0.75)),
    "bool": lambda: make_call_case(make_noise() > 0.5),
    "uint16": lambda: make_call_case((65535 * make_noise()).astype(np.uint16)),
    "int16": lambda: make_call_case((4000 * make_noise() - 1000).astype(np.int16)),
    "int32": lambda: make_call_case((1e6 * make_noise()).astype(np.int32)),
    "int64": lambda: make_call_case(make_grey().astype(np.int64)),
    "float16": lambda: make_call_case(make_noise().astype(np.float16)),
    "float32": lambda: make_call_case(make_noise()),
    "float64": lambda: make_call_case(make_noise().astype(np.float64)),
    "float64, both signs": lambda: make_call_case(make_noise().astype(np.float64) - 0.5),
    "RGB": lambda: make_call_case(make_rgb()),
    "RGB, float32": lambda: make_call_case(make_rgb(np.float32) / 255),
    "RGB, channels first": lambda: make_call_case(
        np.moveaxis(np.moveaxis(make_rgb(), 2, 0).copy(), 0, 2)
    ),
    "One channel of RGB": lambda: make_call_case(make_rgb()[..., 1]),
    "Transposed": lambda: make_call_case(make_grey().T),
    "Mask of blobs": lambda: make_call_case(make_grey(), make_blob_mask()),
    "Mask with pinholes": lambda: make_call_case(make_grey(), make_noise(slope=0) < 0.8),
    "NaN": lambda: make_call_case(np.where(make_blob_mask(), make_noise(), np.nan)),
    "`transform`, 32 x 32": lambda: make_transform_case(split_into_tiles(32, make_grey())[..., 0]),
    "`transform`, 32 x 32, float32": lambda: make_transform_case(
        split_into_tiles(32, make_noise())[..., 0]
    ),
    "`transform`, 32 x 32, RGB": lambda: make_transform_case(split_into_tiles(32, make_rgb())),
    "`transform`, 100 x 100": lambda: make_transform_case(
        split_into_tiles(100, make_grey())[..., 0]
    ),
    "`transform`, all sizes": lambda: make_transform_case(
        [make_grey()[:n, : 170 - n] for n in range(40, 130)]
    ),
    "`regions`, discs of 25": lambda: make_regions_case(25),
    "`regions`, discs of 100": lambda: make_regions_case(100),
    "`map`, window 50, step 50": lambda: make_map_case(50, 50),
    "`map`, window 32, step 8": lambda: make_map_case(32, 8),
    "`map`, the same under a mask": lambda: make_map_case(32, 8, make_blob_mask()),
    "`evaluate`, 400 of 100 x 100": lambda: make_evaluate_case(
        split_into_tiles(100, make_grey(2000, 2000))[..., 0]
    ),
}


def measure_ns_per_pixel(name, images, run, pixel_count):
    timed_call = partial(run, tk.make_descriptor(name).fit(images))
    timed_call()
    return 1e9 * measure_best_times(timed_call, seconds=0.06)[0] / pixel_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="the descriptors; all by default")
    parser.add_argument("--only", default="", help="time the cases whose title has this text")
    parser.add_argument("--write", action="store_true", help="put the table in docs/speed.md")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tk.TextureWarning)
    rows = []
    for title, make_case in CASES.items():
        if arguments.only in title:
            case = make_case()
            rows.append(
                [title, *(f"{measure_ns_per_pixel(name, *case):.3g}" for name in arguments.names)]
            )
            print(f"{title:32}", *(f"{cell:>8}" for cell in rows[-1][1:]), flush=True)
    if arguments.write:
        header = ["Nanoseconds a pixel", *(f"`{name}`" for name in arguments.names)]
        pages.write_section("speed.md", "evenness", pages.format_table(header, rows))


if __name__ == "__main__":
    main()
