"""IBSI's families: their tags, and the steps that they share."""

from collections.abc import Callable, Sequence

import numpy as np

from texturekit._runtime.threads import run_in_threads
from texturekit._runtime.typing import Floats, Mask
from texturekit.descriptors.glcm import ibsi
from texturekit.descriptors.radiomics import intensities, neighborhoods, runs, zones
from texturekit.descriptors.radiomics.aggregation import Aggregation
from texturekit.descriptors.radiomics.batch import RegionBatch
from texturekit.descriptors.radiomics.binning import Binning, assign_levels
from texturekit.descriptors.radiomics.segments import pad_levels

_MIN_THREADED_VOXELS = 2**16  # Below this, a thread costs more than it saves.


def _join_tags(prefix: str, *stems: str) -> tuple[str, ...]:
    return tuple(f"{prefix}_{stem}" for stem in " ".join(stems).split())


TAGS = {
    "firstorder": intensities.TAGS,
    "glcm": _join_tags("cm", *ibsi.TAGS),
    "glrlm": _join_tags(
        "rlm",
        "sre lre lgre hgre srlge srhge lrlge lrhge",
        "glnu glnu_norm rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    ),
    "glszm": _join_tags(
        "szm",
        "sze lze lgze hgze szlge szhge lzlge lzhge",
        "glnu glnu_norm zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    ),
    "gldzm": _join_tags(
        "dzm",
        "sde lde lgze hgze sdlge sdhge ldlge ldhge",
        "glnu glnu_norm zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    ),
    "ngtdm": _join_tags("ngt", "coarseness contrast busyness complexity strength"),
    "ngldm": _join_tags(
        "ngl",
        "lde hde lgce hgce ldlge ldhge hdlge hdhge",
        "glnu glnu_norm dcnu dcnu_norm dc_perc gl_var dc_var dc_entr dc_energy",
    ),
}
"""The tags of each family, without the suffix of the aggregation."""


def list_tags(family: str, aggregation: Aggregation) -> Sequence[str]:
    """Return the tags of IBSI's reference table, such as `cm_joint_max_3D_comb`."""
    if family == "firstorder":
        return TAGS[family]
    suffix = aggregation.get_suffix(has_directions=family in ("glcm", "glrlm"))
    return [f"{tag}_{suffix}" for tag in TAGS[family]]


def describe_families(
    families: Sequence[str],
    batch: RegionBatch,
    binning: Binning,
    aggregation: Aggregation,
    n_jobs: int | None,
    morphology: Mask | None = None,
) -> Floats:
    """Discretise once, and return the features of the families for each region.

    `morphology` is the masks before resegmentation, if there was one.
    """
    levels = assign_levels(batch, binning)
    if set(families) - {"firstorder", "glcm"}:
        segments = pad_levels(batch, *levels, aggregation, morphology)
    functions: dict[str, Callable[[], Floats]] = {
        "firstorder": lambda: intensities.describe_intensities(batch, *levels),
        "glcm": lambda: ibsi.describe_cooccurrences(batch, *levels, aggregation),
        "glrlm": lambda: runs.describe_runs(segments, aggregation.is_merged),
        "glszm": lambda: zones.describe_zones(segments),
        "ngtdm": lambda: neighborhoods.describe_tone_differences(segments),
        "ngldm": lambda: neighborhoods.describe_dependences(segments),
    }
    names = list(dict.fromkeys("glszm" if name == "gldzm" else name for name in families))
    n_jobs = n_jobs if len(batch.values) >= _MIN_THREADED_VOXELS else 1
    results = run_in_threads(lambda name: functions[name](), names, n_jobs)
    tables = dict(zip(names, results, strict=True))
    if "glszm" in tables:
        tables["glszm"], tables["gldzm"] = tables["glszm"].swapaxes(0, 1)
    return np.hstack([tables[name][:, : len(TAGS[name])] for name in families])
