"""Fisher vectors of dense gradient histograms."""

from texturekit.descriptors.fisher.descriptor import FisherVector

__all__ = ["FisherVector"]
