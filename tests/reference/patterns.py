"""A slow reference implementation of the LBP family, for integer images."""

import functools
import math

import numpy as np
import scipy.ndimage

from tests.reference.fill import crop_and_fill

TOLERANCE = 1e-11


def list_taps(points, radius, point):
    """Return (dy, dx, weight) of each pixel that a sample is interpolated from."""
    angle = 2 * math.pi * point / points
    y, x = -radius * math.sin(angle), radius * math.cos(angle)
    y, x = (round(v) if abs(v - round(v)) < 1e-6 else v for v in (y, x))
    return [
        (dy, dx, (1 - abs(y - dy)) * (1 - abs(x - dx)))
        for dy in {math.floor(y), math.ceil(y)}
        for dx in {math.floor(x), math.ceil(x)}
    ]


def shift_interior(plane, dy, dx, margin):
    height, width = plane.shape
    return plane[margin + dy : height - margin + dy, margin + dx : width - margin + dx]


def compute_samples(image, points, radius, margin, baseline=0):
    values = image.astype(np.longdouble)
    return np.array(
        [
            sum(
                weight * (shift_interior(values, dy, dx, margin) - baseline)
                for dy, dx, weight in list_taps(points, radius, p)
            )
            for p in range(points)
        ]
    )


def compute_differences(image, points, radius):
    margin = math.ceil(radius)
    return compute_samples(
        image, points, radius, margin, baseline=shift_interior(image, 0, 0, margin)
    )


def find_valid_centers(mask, points, radius):
    """Return the interior pixels whose whole neighbourhood is in `mask`."""
    offsets = [(0, 0)] + [tap[:2] for p in range(points) for tap in list_taps(points, radius, p)]
    return np.all([shift_interior(mask, dy, dx, math.ceil(radius)) for dy, dx in offsets], axis=0)


def count_transitions(code, points):
    bits = [code >> p & 1 for p in range(points)]
    return sum(bits[p] != bits[p - 1] for p in range(points))


def find_min_rotation(code, points):
    text = format(code, f"0{points}b")
    return min(int(text[shift:] + text[:shift], 2) for shift in range(points))


@functools.cache
def rank_codes(mapping, points):
    if mapping == "ri":
        codes = {find_min_rotation(code, points) for code in range(2**points)}
    else:
        runs = ["1" * ones + "0" * (points - ones) for ones in range(points + 1)]
        codes = {int(run[shift:] + run[:shift], 2) for run in runs for shift in range(points)}
    return {code: rank for rank, code in enumerate(sorted(codes))}


def count_bins(mapping, points):
    if mapping in ("riu2", "plain"):
        return points + 2 if mapping == "riu2" else 2**points
    return len(rank_codes(mapping, points)) + (mapping == "u2")


def map_bits(bits, mapping):
    points = len(bits)

    def map_code(code):
        if mapping == "riu2":
            return code.bit_count() if count_transitions(code, points) <= 2 else points + 1
        if mapping == "u2":
            return rank_codes("u2", points).get(code, points * (points - 1) + 2)
        return (
            rank_codes("ri", points)[find_min_rotation(code, points)] if mapping == "ri" else code
        )

    codes = sum(plane.astype(np.int64) << p for p, plane in enumerate(bits))
    return np.array([[map_code(code) for code in row] for row in codes.tolist()])


def compute_lbp_codes(image, points, radius, mapping):
    return [map_bits(compute_differences(image, points, radius) >= -TOLERANCE, mapping)]


def compute_ltp_codes(image, points, radius, mapping, threshold):
    deltas = compute_differences(image, points, radius)
    return [
        map_bits(deltas >= threshold - TOLERANCE, mapping),
        map_bits(deltas <= TOLERANCE - threshold, mapping),
    ]


def compute_clbp_codes(image, mask, points, radius, mapping):
    deltas, valid = (
        compute_differences(image, points, radius),
        find_valid_centers(mask, points, radius),
    )
    contrast = np.abs(deltas)[:, valid].mean() if valid.any() else 0
    center = shift_interior(image, 0, 0, math.ceil(radius)) >= image[mask].mean()
    return [
        map_bits(deltas >= -TOLERANCE, mapping),
        map_bits(np.abs(deltas) >= contrast - TOLERANCE, mapping),
        center * 1,
    ]


def compute_mrelbp(image, mask, radii):
    image, mask = crop_and_fill(image, mask)

    def filter_median(window):
        padded = np.pad(image, window // 2, "symmetric")
        return shift_interior(scipy.ndimage.median_filter(padded, window), 0, 0, window // 2)

    counts = []
    for radius in radii:
        if min(image.shape) <= 2 * radius or not shift_interior(mask, 0, 0, radius).any():
            return np.full(200 * len(radii), np.nan)
        valid, center = (
            shift_interior(mask, 0, 0, radius),
            shift_interior(filter_median(3), 0, 0, radius),
        )
        ring = compute_samples(filter_median(radius + 1), 8, radius, radius)
        inner = compute_samples(filter_median(max(radius - 1, 3)), 8, radius - 2, radius)
        ni = map_bits(ring >= ring.mean(axis=0) - TOLERANCE, "riu2")
        rd = map_bits(ring >= inner - TOLERANCE, "riu2")
        ci = center >= center[valid].mean()
        counts.append(np.bincount((ni + 10 * rd + 100 * ci)[valid], minlength=200))
    return np.concatenate(counts)
