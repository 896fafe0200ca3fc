"""Golden files and Hypothesis strategies for all tests."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from hypothesis import strategies as st


def load_golden(name):
    """Return a golden file: values computed by the descriptors' original implementations."""
    return json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_text())


def parametrize_golden_cases(name):
    """Parametrise a test's `case` over a golden file."""
    return pytest.mark.parametrize(
        "case",
        load_golden(name)["cases"],
        ids=lambda case: case["image"] + "-crop" * bool(case["crop"]),
    )


def load_golden_image(case):
    image = getattr(skimage.data, case["image"])()
    if case["crop"]:
        top, bottom, left, right = case["crop"]
        image = image[top:bottom, left:right]
    assert hashlib.sha256(image.tobytes()).hexdigest() == case["sha256"]
    return image


@st.composite
def images(draw, smallest=1, largest=40):
    """Draw a uint8 image: noise, a few close levels with many ties, extremes, or a ramp."""
    shape = draw(st.integers(smallest, largest)), draw(st.integers(smallest, largest))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    kind = draw(st.sampled_from(["noise", "ties", "extremes", "ramp"]))
    if kind == "noise":
        values = rng.integers(0, 256, shape)
    elif kind == "ties":
        values = rng.integers(0, 240) + rng.choice([1, 5]) * rng.integers(0, 3, shape)
    elif kind == "extremes":
        values = 255 * rng.integers(0, 2, shape)
    else:
        values = np.tensordot(rng.integers(-2, 3, 2), np.indices(shape), 1) + 128
    return values.clip(0, 255).astype(np.uint8)


@st.composite
def masked_images(draw, smallest=1, largest=40):
    """Draw an image and a mask that excludes a corner and a few random pixels."""
    image = draw(images(smallest, largest))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    mask = rng.random(image.shape) > draw(st.sampled_from([0.002, 0.02]))
    mask &= np.indices(image.shape).sum(axis=0) >= rng.integers(0, min(image.shape))
    return image, mask
