"""The result of activation maximisation."""

import dataclasses
from typing import override

import numpy as np

from texturekit.synthesis.recipes import Recipe


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Textures:
    """One texture for each channel of a layer, and how it was made.

    Attributes
    ----------
    images
        ``(n, H, W, 3)``, uint8.
    channels
        The channel of each image.
    history
        ``(n, steps + 1)``: each channel's mean activation at the start and after each step.
    alive
        Whether the activation rose, and is positive somewhere in the final image.
    seamless
        Whether the images tile.
    model, layer, seed, recipe
        The settings, with the size and steps that were used.
    """

    images: np.ndarray
    channels: np.ndarray
    history: np.ndarray
    alive: np.ndarray
    seamless: bool
    model: str
    layer: str
    seed: int
    recipe: Recipe

    def __len__(self) -> int:
        return len(self.images)

    @override
    def __repr__(self) -> str:
        count, height, width, _ = self.images.shape
        return (
            f"<{count} textures of {height} x {width} from {self.model} {self.layer}, "
            f"{self.alive.sum()} alive{', seamless' if self.seamless else ''}>"
        )
