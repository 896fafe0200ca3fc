"""IBSI's 25 co-occurrence features, for `Radiomics`."""

import numpy as np

from texturekit._runtime.jit import as_readonly
from texturekit._runtime.typing import Array, Floats, Integers
from texturekit.descriptors.glcm.formulas import get_columns
from texturekit.descriptors.glcm.regions import PairPlan, describe_regions, pack_levels
from texturekit.descriptors.radiomics.aggregation import (
    DIRECTIONS,
    PLANE_DIRECTION_COUNT,
    Aggregation,
)
from texturekit.descriptors.radiomics.batch import RegionBatch

FEATURES_BY_TAG = {
    "joint_max": "joint_maximum",
    "joint_avg": "joint_average",
    "joint_var": "variance",
    "joint_entr": "entropy",
    "diff_avg": "difference_average",
    "diff_var": "difference_variance",
    "diff_entr": "difference_entropy",
    "sum_avg": "sum_average",
    "sum_var": "sum_variance",
    "sum_entr": "sum_entropy",
    "energy": "angular_second_moment",
    "contrast": "contrast",
    "dissimilarity": "dissimilarity",
    "inv_diff": "inverse_difference",
    "inv_diff_norm": "normalized_inverse_difference",
    "inv_diff_mom": "homogeneity",
    "inv_diff_mom_norm": "normalized_homogeneity",
    "inv_var": "inverse_variance",
    "corr": "correlation",
    "auto_corr": "autocorrelation",
    "clust_tend": "cluster_tendency",
    "clust_shade": "cluster_shade",
    "clust_prom": "cluster_prominence",
    "info_corr1": "information_correlation_1",
    "info_corr2": "information_correlation_2",
}
TAGS = tuple(FEATURES_BY_TAG)
_COLUMNS = get_columns(list(FEATURES_BY_TAG.values()))
_ZERO_OFFSET = as_readonly(np.zeros((1, 3), np.int64))


def describe_cooccurrences(
    batch: RegionBatch, levels: Array, level_counts: Integers, aggregation: Aggregation
) -> Floats:
    """Return the `TAGS` of each region, from the result of `assign_levels`.

    Matrices without pairs are skipped. In a region that has no other, each voxel is paired with
    itself, so that a single voxel has the values of a flat region. An empty region gets NaN.
    """
    packed = pack_levels(batch, levels, level_counts)
    offsets = DIRECTIONS if aggregation.scope == "3d" else DIRECTIONS[:PLANE_DIRECTION_COUNT]
    rows = describe_regions(packed, PairPlan(offsets, PLANE_DIRECTION_COUNT, aggregation, _COLUMNS))
    if (has_no_pairs := np.isnan(rows[:, 0])).any():
        unpaired = describe_regions(packed, PairPlan(_ZERO_OFFSET, 1, aggregation, _COLUMNS))
        rows[has_no_pairs] = unpaired[has_no_pairs]
    return rows
