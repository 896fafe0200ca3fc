"""Local phase quantisation."""

from texturekit.descriptors.lpq.descriptor import LPQ

__all__ = ["LPQ"]
