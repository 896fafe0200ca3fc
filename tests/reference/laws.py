"""Laws' energy, wavelet statistics and MRLM from their definitions, in float64."""

import numpy as np
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from tests.reference.fill import crop_and_fill

VECTORS = {
    "L5": [1, 4, 6, 4, 1],
    "E5": [-1, -2, 0, 2, 1],
    "S5": [-1, 0, 2, 0, -1],
    "R5": [1, -4, 6, -4, 1],
    "W5": [-1, 2, 0, -2, 1],
}
# Far above float64's error, and far below any response to an 8-bit image.
ZERO_THRESHOLD = 1e-6


def compute_energy_maps(
    plane, n_filters=25, energy_window=15, energy="absolute", merge_transposed=False
):
    """Return the maps by name."""
    names = list(VECTORS)[: 5 if n_filters == 25 else 4]
    maps = {}
    for vertical in names:
        for horizontal in names:
            mask = np.outer(VECTORS[vertical], VECTORS[horizontal])
            response = ndimage.convolve(plane.astype(float), mask, mode="reflect")
            mirrored = np.pad(response, energy_window // 2, "symmetric")
            windows = sliding_window_view(mirrored, (energy_window, energy_window))
            windows = np.abs(windows) if energy == "absolute" else windows
            statistic = np.std if energy == "std" else np.mean
            maps[vertical + horizontal] = statistic(windows, axis=(2, 3))
    if n_filters == 15:
        del maps["L5L5"]
    if not merge_transposed:
        return maps
    merged = {}
    for name in maps:
        transposed = name[2:] + name[:2]
        if f"{transposed}+{name}" not in merged:
            key = name if transposed == name else f"{name}+{transposed}"
            merged[key] = (abs(maps[name]) + abs(maps[transposed])) / 2
    return merged


def compute_map_statistics(values, normalize, entropy):
    if normalize == "minmax":
        values = values - values.min()
        values = values / values.max() if values.max() > ZERO_THRESHOLD else 0 * values
    values = np.abs(values)
    if values.max() < ZERO_THRESHOLD:
        return [0, 0, 0]
    if entropy == "shares":
        entropy_value = special.entr(values / values.sum()).sum() - np.log(values.size)
    else:
        entropy_value = special.entr(values).mean()
    return [values.mean(), (values**2).mean(), entropy_value]


def compute_plane_features(planes, normalize="relative", entropy="shares", **settings):
    """`planes` yields each plane with its mask and its window size."""
    table = np.array(
        [
            compute_map_statistics(energy[valid_mask], normalize, entropy)
            for plane, valid_mask, size in planes
            for energy in compute_energy_maps(plane, energy_window=size, **settings).values()
        ],
        float,
    )
    if normalize in ("log", "relative"):
        table[:, :2] = np.log(1 + table[:, :2])
    if normalize == "relative":
        table[:, 0] -= table[:, 0].mean()
    return table.ravel()


def iter_subbands(image, mask, wavelet, level):
    """Yield each subband with its mask, level by level."""
    low, valid_mask = crop_and_fill(image.astype(float), mask)
    half = pywt.Wavelet(wavelet).dec_len // 2
    # Filters with ones at their two central taps count the valid pixels there.
    center_taps = np.pad([1.0, 1.0], half - 1)
    counting_wavelet = pywt.Wavelet(filter_bank=[center_taps] * 4)
    for _ in range(level):
        low, details = pywt.dwt2(low, wavelet, "symmetric")
        valid_mask = pywt.dwt2(valid_mask.astype(float), counting_wavelet, "symmetric")[0] > 0
        for band in (low, *details):
            yield band, valid_mask


def compute_laws(image, mask=None, energy_window=15, **settings):
    return compute_plane_features([(*crop_and_fill(image, mask), energy_window)], **settings)


def compute_mrlm(
    image, mask=None, wavelet="db1", level=1, energy_window=15, window_unit="pixels", **settings
):
    planes = []
    for index, band in enumerate(iter_subbands(image, mask, wavelet, level)):
        exact_size = energy_window / (2 ** (index // 4 + 1) if window_unit == "pixels" else 1)
        size = min(range(3, energy_window + 1, 2), key=lambda odd: abs(odd - exact_size), default=1)
        planes.append((*band, size))
    return compute_plane_features(planes, **settings)


def compute_dwt(image, mask=None, wavelet="db1", level=3, magnitudes=False):
    features = []
    for index, (band, valid_mask) in enumerate(iter_subbands(image, mask, wavelet, level)):
        values = abs(band[valid_mask]) if magnitudes and index % 4 else band[valid_mask]
        features += [values.mean(), values.std()]
    return np.array(features)
