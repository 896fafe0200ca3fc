"""Counts against the values of an independent implementation with exact ties."""

import numpy as np

import texturekit as tk
from tests.support import load_golden_image, parametrize_golden_cases


def list_scales(case):
    return [(*map(int, key.split(",")), counts) for key, counts in case["exact"].items()]


@parametrize_golden_cases("lbp")
def test_lbp_matches_golden_counts(case):
    image = load_golden_image(case)
    for points, radius, by_mapping in list_scales(case):
        for mapping, counts in by_mapping.items():
            lbp = tk.LBP(points, radius, mapping, normalize=False)
            np.testing.assert_array_equal(lbp(image), counts)
            np.testing.assert_array_equal(lbp(image / 255), counts)


@parametrize_golden_cases("clbp")
def test_clbp_matches_golden_counts(case):
    image = load_golden_image(case)
    for points, radius, by_components in list_scales(case):
        for letters, counts in by_components.items():
            clbp = tk.CLBP(points, radius, normalize=False, components="/".join(letters))
            np.testing.assert_array_equal(clbp(image), counts)
            np.testing.assert_array_equal(clbp(image / 255), counts)


@parametrize_golden_cases("mrelbp")
def test_mrelbp_matches_golden_counts(case):
    image, mrelbp = load_golden_image(case), tk.MRELBP(normalize=False)
    np.testing.assert_array_equal(mrelbp(image), case["exact"])
    np.testing.assert_array_equal(mrelbp((image - image.mean()) / image.std()), case["exact"])
