"""The `Laws` descriptor, and the parameters that it shares with `MRLM`."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, override

import numpy as np

from texturekit._image.grey import GreyImage
from texturekit._image.loader import ImageLike, Item
from texturekit._image.masks import restore_frame
from texturekit._kernels.planes import Planes, describe_in_groups
from texturekit._runtime.typing import Floats
from texturekit._runtime.validation import check_choice, check_flag, check_integer
from texturekit.descriptors.base import Descriptor
from texturekit.descriptors.laws import statistics
from texturekit.descriptors.laws.energy import EnergyFilter
from texturekit.descriptors.laws.kernel import ENERGIES
from texturekit.descriptors.laws.masks import MASK_SIZE, get_mask_set
from texturekit.descriptors.laws.pooling import EnergyPooler

_MAX_WINDOW = 255


class LawsBase(Descriptor):
    """Laws' statistics on one plane or on several."""

    n_filters: int = 25
    energy_window: int = 15
    energy: str = "absolute"
    _: dataclasses.KW_ONLY
    normalize: str = "relative"
    entropy: str = "shares"
    merge_transposed: bool = False

    needs_range = True
    pads_small_objects = True

    @override
    def check_parameters(self) -> None:
        if not isinstance(self.n_filters, int | np.integer) or self.n_filters not in (15, 25):
            raise ValueError(f"n_filters must be 15 or 25, got {self.n_filters!r}")
        if check_integer("energy_window", self.energy_window, 1, _MAX_WINDOW) % 2 == 0:
            raise ValueError(f"energy_window must be odd, got {self.energy_window!r}")
        if check_choice("energy", self.energy, ENERGIES) == "std" and self.energy_window == 1:
            raise ValueError('energy_window must be at least 3 with energy="std"')
        check_choice("normalize", self.normalize, statistics.NORMALIZATIONS)
        check_choice("entropy", self.entropy, statistics.ENTROPIES)
        check_flag("merge_transposed", self.merge_transposed)

    @override
    def feature_names(self) -> list[str]:
        return list(statistics.get_feature_names(self.n_filters, self.merge_transposed, ""))

    @override
    def describe_many(self, images: Sequence[GreyImage]) -> Floats:
        return describe_in_groups(self._describe_group, images)

    @override
    def create_window_pooler(self) -> EnergyPooler:
        radius = (int(self.energy_window) + MASK_SIZE) // 2
        return EnergyPooler(self._iter_batches, self.normalize, self.entropy, radius)

    def _create_filter(self, window: int, *, keep_sign: bool) -> EnergyFilter:
        merge = bool(self.merge_transposed)
        is_signed = keep_sign and self.energy == "mean" and not merge
        return EnergyFilter(int(self.n_filters), merge, self.energy, window, is_signed)

    def _iter_planes(self, images: Planes) -> Iterable[tuple[Planes, int]]:
        """Return the planes to describe, with their energy window size."""
        return [(images, int(self.energy_window))]

    def _iter_batches(self, images: Planes) -> statistics.Batches:
        for planes, size in self._iter_planes(images):
            yield planes, self._create_filter(size, keep_sign=self.normalize == "minmax")

    def _describe_group(self, images: Sequence[GreyImage]) -> Floats:
        batches, shape = (
            self._iter_batches(Planes.from_images(images)),
            (len(images), self._count_features()),
        )
        return statistics.compute_features(batches, shape, self.normalize, self.entropy)

    def _count_features(self) -> int:
        """Return the length of `describe_many`'s rows, whose names a subclass may replace."""
        return len(statistics.get_feature_names(self.n_filters, self.merge_transposed, ""))


class Laws(LawsBase):
    """Laws' texture energy: three statistics of the local response to each 5 x 5 mask.

    The mask AB has the vertical vector A and the horizontal vector B. Grey levels are 0 to 255. The
    features of a map are its absolute mean (`absm`), its mean square (`ms`) and its `entropy`.

    Parameters
    ----------
    n_filters
        25 for all pairs of L5, E5, S5, R5 and W5, or 15 for those without W5 and L5L5.
    energy_window
        The size of the square over which responses are pooled: odd, and at most 255.
    energy
        The `"mean"` of the response in the window, its `"absolute"` mean, or its `"std"`.
    normalize
        `"raw"` leaves the maps as they are, and `"minmax"` stretches each to [0, 1]. `"log"`
        gives ln(1 + x) of `absm` and `ms`. `"relative"` also subtracts from each such `absm` their
        mean, which removes the contrast and keeps the differences between masks.
    entropy
        For a map's magnitudes Y, `"pointwise"` is the mean of -Y ln Y. `"shares"` is the entropy
        of Y / sum(Y) minus that of a uniform distribution: 0 for a constant map, else negative.
    merge_transposed
        Average the magnitudes of the maps AB and BA, which leaves 15 or 9 maps that are invariant
        to 90-degree rotations and flips.
    channels, channel_axis, color_space, value_range, n_jobs
        See `Descriptor`.

    Notes
    -----
    - Border: the image and each response are mirrored. Masked pixels are filled from the nearest
      valid pixels, and only valid pixels are pooled.
    - Ties: pixels are not compared. A map that holds only rounding noise counts as zero.
    - Flat image: all maps are zero but that of L5L5. So are their features, except that
      `normalize="relative"` shifts every `absm`.

    Examples
    --------
    >>> stripes = np.tile([0, 0, 255, 255], (32, 8)).astype(np.uint8)
    >>> laws = Laws(n_filters=15, normalize="raw")
    >>> features = dict(zip(laws.get_feature_names_out(), laws(stripes)))
    >>> len(features), round(features["L5S5_absm"]), round(features["S5L5_absm"])
    (45, 7650, 0)
    """

    @override
    def min_shape(self) -> tuple[int, int]:
        size = max(MASK_SIZE, int(self.energy_window))
        return size, size

    def map_names(self) -> list[str]:
        """Return the name of each plane of `energy_maps`."""
        self.validate()
        return list(get_mask_set(self.n_filters, self.merge_transposed).names)

    def energy_maps(
        self, image: Item, mask: ImageLike | None = None
    ) -> np.ma.MaskedArray[Any, Any]:
        """Return the maps before `normalize`: a masked float32 array of shape `(planes, H, W)`."""
        loaded, grey = self.prepare(image, mask)
        energy_filter = self._create_filter(int(self.energy_window), keep_sign=True)
        return restore_frame(energy_filter.compute_maps(Planes.from_images([grey])), grey, loaded)
