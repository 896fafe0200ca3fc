"""The settings of activation maximisation, and the networks and layers of BigTex."""

import dataclasses
from typing import Any

from texturekit._runtime.validation import check_choice, check_flag, check_integer, check_number

_MAX_SIZE = 8192


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of gradient ascent. Steps and noise are in standard deviations of a photograph.

    Parameters
    ----------
    size
        The height and width of the optimised image.
    steps
        The number of steps of gradient ascent.
    step_size, decay
        The root mean square of the first step, and the last step as a fraction of it.
    momentum
        The fraction of the previous velocity that is added to each gradient.
    colour
        The fraction of each gradient's colour that is kept. With 0 the texture is grey.
    smoothing
        How far each gradient is blended with a 3 x 3 blur of itself, from 0 to 1.
    noise
        The standard deviation of the initial image.
    before_relu
        Maximise the mean of the map before its ReLU, where every kernel has a gradient.
    seamless
        Make all padding circular, so that the texture tiles.
    hold_contrast
        Normalise the image's contrast after every step, not only after the last.
    crop
        The number of pixels cropped from each side at the end.
    bfloat16
        Run the network in bfloat16 on hardware that has it.

    Examples
    --------
    >>> Recipe(steps=40).size
    256
    """

    size: int = 256
    steps: int = 16
    step_size: float = 1.2
    decay: float = 0.12
    momentum: float = 0.6
    colour: float = 0.35
    smoothing: float = 0.5
    noise: float = 0.1
    before_relu: bool = True
    seamless: bool = True
    hold_contrast: bool = True
    crop: int = 0
    bfloat16: bool = True

    def __post_init__(self) -> None:
        crop = check_integer("crop", self.crop, 0)
        integers = {
            "crop": crop,
            "size": check_integer("size", self.size, 2 * crop + 32, _MAX_SIZE),
            "steps": check_integer("steps", self.steps, 1, 100_000),
        }
        for name in ("step_size", "decay", "noise"):
            check_number(name, getattr(self, name), 0, above=True)
        for name in ("momentum", "colour", "smoothing"):
            check_number(name, getattr(self, name), 0, 1)
        for name in ("before_relu", "seamless", "hold_contrast", "bfloat16"):
            check_flag(name, getattr(self, name))
        for name, value in integers.items():  # Torch takes no NumPy integers as sizes.
            object.__setattr__(self, name, value)


RECIPES = {
    "fast": Recipe(),
    "paper": Recipe(
        size=300,
        steps=100,
        step_size=0.01,
        decay=1,
        momentum=0,
        colour=1,
        smoothing=0,
        before_relu=False,
        seamless=False,
        hold_contrast=False,
        crop=25,
        bfloat16=False,
    ),
}

# The three networks of BigTex, with one layer from each of their later blocks.
PRESETS = {
    "vgg16.tv_in1k": ("features.12", "features.19", "features.24"),
    "resnet152.tv_in1k": ("layer2", "layer3.17", "layer3"),
    "densenet169.tv_in1k": ("features.transition2.conv", "features.transition3.conv"),
}


def choose_recipe(recipe: Recipe | str, **changes: Any) -> Recipe:
    """Look a recipe up if it is a name, and apply the changes that are not None."""
    if not isinstance(recipe, Recipe):
        recipe = RECIPES[check_choice("recipe", recipe, RECIPES)]
    return dataclasses.replace(recipe, **{k: v for k, v in changes.items() if v is not None})
