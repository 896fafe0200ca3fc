"""Voxel maps of the 23 GLCM features that both compute, averaged over 13 directions.

Each of the 8,000 voxels has a window, which is cut at the volume's edge. Both use the same bins:
flash-radiomics' default width of 25, which gives 11 levels, and a width of 8. Its time leaves out
the HDF5 file that its `execute` writes.
"""

import logging
from collections.abc import Iterator

import numpy as np

import texturekit as tk
from benchmarks.harness import Row, is_peer_installed, make_patches

TITLE = "GLCM voxel maps"
RADIUS = 2
PEER_NAMES = {
    "angular_second_moment": "JointEnergy",
    "autocorrelation": "Autocorrelation",
    "cluster_prominence": "ClusterProminence",
    "cluster_shade": "ClusterShade",
    "cluster_tendency": "ClusterTendency",
    "contrast": "Contrast",
    "correlation": "Correlation",
    "difference_average": "DifferenceAverage",
    "difference_entropy": "DifferenceEntropy",
    "difference_variance": "DifferenceVariance",
    "entropy": "JointEntropy",
    "homogeneity": "Idm",
    "information_correlation_1": "Imc1",
    "information_correlation_2": "Imc2",
    "inverse_difference": "Id",
    "inverse_variance": "InverseVariance",
    "joint_average": "JointAverage",
    "joint_maximum": "MaximumProbability",
    "normalized_homogeneity": "Idmn",
    "normalized_inverse_difference": "Idn",
    "sum_average": "SumAverage",
    "sum_entropy": "SumEntropy",
    "variance": "SumSquares",
}


def make_row(voxels, bin_width) -> Row:
    import SimpleITK
    from flash_radiomics import RadiomicsFeatureExtractor
    from flash_radiomics.voxel import compute_native_voxel_features

    levels, mask = 255 // bin_width + 1, np.ones_like(voxels)
    glcm = tk.GLCM(levels=levels, features=list(PEER_NAMES), value_range=(0, levels * bin_width))
    logging.getLogger("flash_radiomics").setLevel(logging.ERROR)
    peer = RadiomicsFeatureExtractor(
        backend="cpu", num_threads=1, binWidth=bin_width, kernelRadius=RADIUS
    )
    peer.disableAllFeatures()
    peer.enableFeaturesByName(glcm=list(PEER_NAMES.values()))
    images = [SimpleITK.GetImageFromArray(each) for each in (voxels, mask)]
    volume, padded_mask = tk.Volume(np.pad(voxels, RADIUS)), np.pad(mask, RADIUS)
    row = Row(
        f"5 x 5 x 5 windows, 20 x 20 x 20, {levels} levels",
        "flash-radiomics",
        lambda: glcm.map(volume, 2 * RADIUS + 1, mask=padded_mask),
        lambda: compute_native_voxel_features(peer, *images, "original", **peer.settings),
        5,
    )
    actual, expected = row.call(), row.peer()
    for index, name in enumerate(PEER_NAMES.values()):
        plane = SimpleITK.GetArrayFromImage(expected[f"original_glcm_{name}"])
        np.testing.assert_allclose(actual[..., index], plane, 1e-5, 1e-5, err_msg=name)
    return row


def iter_rows() -> Iterator[Row]:
    if is_peer_installed("flash_radiomics"):
        voxels = make_patches(20, 20)
        voxels[0, 0, :2] = 0, 255  # The peer's bins follow the extremes.
        for bin_width in (25, 8):
            yield make_row(voxels, bin_width)
