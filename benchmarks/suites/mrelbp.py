"""The baseline takes its medians from OpenCV's `medianBlur`, and samples, codes and counts with
vectorised NumPy in float64, as exact ties need."""

import math
from functools import partial

import cv2
import numpy as np

import texturekit as tk
from benchmarks.harness import Row, make_mosaic, make_patches

TITLE = "MRELBP"
CODES = np.arange(256, dtype=np.uint8)
RIU2 = np.where(
    np.bitwise_count(CODES ^ (CODES << 1 | CODES >> 7)) <= 2, np.bitwise_count(CODES), 9
)


def iter_ring_samples(plane, radius, margin):
    def get_shifted_view(dy, dx):
        return plane[margin + dy :, margin + dx :][
            : len(plane) - 2 * margin, : plane.shape[1] - 2 * margin
        ]

    for angle in np.arange(8) * np.pi / 4:
        y, x = (round(v, 15) for v in (-radius * math.sin(angle), radius * math.cos(angle)))
        if abs(y - round(y)) < 1e-6:
            yield get_shifted_view(round(y), round(x))
        else:
            (top, y_fraction), (left, x_fraction) = divmod(y, 1), divmod(x, 1)
            top, left = int(top), int(left)
            upper = (1 - x_fraction) * get_shifted_view(top, left) + x_fraction * get_shifted_view(
                top, left + 1
            )
            lower = (1 - x_fraction) * get_shifted_view(
                top + 1, left
            ) + x_fraction * get_shifted_view(top + 1, left + 1)
            yield (1 - y_fraction) * upper + y_fraction * lower


def encode_riu2(flags):
    return RIU2[sum(flag.view(np.uint8) << bit for bit, flag in enumerate(flags))]


def with_opencv(image):
    padded = cv2.copyMakeBorder(image, 4, 4, 4, 4, cv2.BORDER_REFLECT)
    medians = {w: cv2.medianBlur(padded, w)[4:-4, 4:-4].astype(np.float64) for w in (3, 5, 7, 9)}
    counts = []
    for r in (2, 4, 6, 8):
        outer, centre = list(iter_ring_samples(medians[r + 1], r, r)), medians[3][r:-r, r:-r]
        inner, threshold = (
            iter_ring_samples(medians[max(r - 1, 3)], r - 2, r),
            sum(outer) / 8 - 1e-11,
        )
        ni = encode_riu2(a >= threshold for a in outer)
        rd = encode_riu2(a - b >= -1e-11 for a, b in zip(outer, inner, strict=True))
        joint = ni + 10 * rd + np.uint8(100) * (centre >= centre.mean())
        counts.append(np.bincount(joint.ravel(), minlength=200))
    return np.concatenate(counts)


def iter_rows():
    mrelbp = tk.MRELBP(normalize=False)
    for size in (128, 512, 2048):
        image = make_mosaic(size)
        np.testing.assert_array_equal(mrelbp(image), with_opencv(image))
        call, peer = partial(mrelbp, image), partial(with_opencv, image)
        yield Row(f"MRELBP, {size} x {size}", "OpenCV and NumPy", call, peer, 15)
    stack = make_patches(32, 128)
    calls = partial(mrelbp.transform, stack), lambda: [with_opencv(image) for image in stack]
    yield Row("MRELBP, `transform` of 128 x 128", "OpenCV and NumPy", *calls, 15)
