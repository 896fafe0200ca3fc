"""Choosing the fastest of three routes to a map with fixed bins."""

import math

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._kernels.packing import PackedImages, describe_packed_windows
from texturekit._kernels.sliding import SlidingGrid
from texturekit._runtime.typing import Array, Floats
from texturekit.descriptors.glcm.formulas import SUM_FEATURE_COUNT
from texturekit.descriptors.glcm.regions import PairPlan, describe_regions, is_sparse
from texturekit.descriptors.glcm.sliding_sums import estimate_sum_nanoseconds, slide_sums
from texturekit.descriptors.glcm.sliding_tables import Shape, slide_tables


def describe_windows(
    image: GreyImage, levels: int, window: Shape, step: Shape, plan: PairPlan, out: Array
) -> None:
    """Fill `out` as `Descriptor.describe_windows` does."""
    is_volume = len(window) == 3

    def describe_packed(packed: PackedImages) -> Floats:
        shapes = np.full((len(packed.shapes), 5), (1, *window, is_volume, levels)[-5:], np.int64)
        return describe_regions(packed._replace(shapes=shapes), plan)

    route = choose_route(estimate_routes(levels, window, step, plan))
    if route == "sums":
        offsets = plan.get_offsets(is_volume)[:, 1:]
        slide_sums(image, levels, SlidingGrid(*window, *step), offsets, plan.columns, out)
    elif route == "tables":
        slide_tables(image, levels, window, step, plan, out)
    else:
        describe_packed_windows(describe_packed, image, levels, window, step, out)


def choose_route(costs: dict[str, float]) -> str:
    return min(costs, key=costs.__getitem__)


def estimate_routes(levels: int, window: Shape, step: Shape, plan: PairPlan) -> dict[str, float]:
    """Return the nanoseconds per window and matrix of each route that supports the plan.

    They ignore the size of the tile, so that all tiles of a map are rounded alike.
    """
    is_volume, (scope, is_merged) = len(window) == 3, plan.aggregation
    pair_count = math.prod(window) * len(plan.list_groups(is_volume)[0])
    feature_cost, scan_cost = 200 + 3 * levels, 0.1 * levels**2
    reduction_cost = 3 * pair_count if is_sparse(levels, pair_count) else scan_cost
    costs = {"packing": feature_cost + reduction_cost + 100 + 0.7 * pair_count}
    if not (is_volume and scope == "2d"):
        fractions = np.divide(step, window)  # A pair is listed once, enters and leaves.
        update_cost = pair_count * (0.6 * fractions.prod() + fractions.min())
        costs["tables"] = feature_cost + scan_cost + update_cost
    if not (is_volume or is_merged) and plan.columns.max() < SUM_FEATURE_COUNT:
        costs["sums"] = estimate_sum_nanoseconds(SlidingGrid(*window, *step), levels, plan.columns)
    return costs
