"""Draw the figures of the README and the examples: `python docs/images/draw.py`.

The photographs come with scikit-image. Brick, grass and gravel are CC0, and the coins have no known
copyright restrictions.
"""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from matplotlib.colors import to_rgba_array
from scipy import ndimage
from skimage.segmentation import find_boundaries
from sklearn.cluster import KMeans

import texturekit as tk

OUTPUT_DIRECTORY = Path(__file__).parent
HEIGHT, PANEL, WIDTH = 440, 420, 1680
SLANT, GAP = 0.1, 5
TINTS = to_rgba_array(["#f2704b", "#3fc1a5", "#ffd166"])[:, :3]


def make_mosaic():
    """Return three textures in wavy bands, with equal means and variances."""
    y, x = np.indices((HEIGHT, WIDTH))
    ribbon = np.digitize(y + 46 * np.sin(x / 125) + 14 * np.sin(x / 57 + 1), [150, 290])
    textures = []
    for pixels in skimage.data.brick(), skimage.data.grass(), skimage.data.gravel():
        wide = np.pad(pixels[-HEIGHT:, -PANEL:], ((0, 0), (0, WIDTH - PANEL)), "symmetric")
        textures.append((wide - wide.mean()) / wide.std())
    return np.clip(128 + 44 * np.choose(ribbon, textures), 0, 255).astype(np.uint8)


def stretch_contrast(plane):
    low, high = np.percentile(plane, [1, 99])
    return np.clip((plane - low) / (high - low), 0, 1)


def draw_segments(image):
    """Return the image, tinted by three clusters of its LBP map."""
    lbp = tk.LBP(points=(8, 16), radius=(1, 2))
    features = np.sqrt(lbp.map(image, window=49, padding="same")).reshape(-1, lbp.n_features)
    labels = KMeans(3, n_init=4, random_state=0).fit(features[::61]).predict(features)
    labels = labels.reshape(image.shape)
    rank_from_top = np.argsort(
        np.argsort([np.nonzero(labels == each)[0].mean() for each in range(3)])
    )
    tinted = TINTS[rank_from_top[labels]] * (0.3 + 0.85 * stretch_contrast(image))[..., None]
    tinted[ndimage.binary_dilation(find_boundaries(labels))] = 1
    return tinted.clip(0, 1)


def draw_banner():
    """Draw four views of one mosaic from left to right."""
    image = make_mosaic()
    laws = tk.Laws(energy_window=5)
    edges = laws.energy_maps(image)[laws.map_names().index("L5E5")].data
    entropy = tk.GLCM(features="entropy").map(image, window=9, padding="same")[..., 0]
    views = {
        "Image": plt.colormaps["gray"](image)[..., :3],
        "Laws energy": plt.colormaps["magma"](stretch_contrast(edges) ** 0.7)[..., :3],
        "GLCM entropy": plt.colormaps["YlGnBu_r"](stretch_contrast(entropy) ** 2.5)[..., :3],
        "Clusters of the LBP map": draw_segments(image),
    }
    y, x = np.indices(image.shape)
    slanted_x = x + SLANT * (y - HEIGHT / 2)
    seams = PANEL * np.arange(1, len(views))
    pixels = np.choose(np.digitize(slanted_x, seams)[..., None], list(views.values()))
    white = np.clip(GAP - np.abs(slanted_x[..., None] - seams).min(-1, keepdims=True), 0, 1)

    figure = plt.figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=100)
    figure.figimage(white + (1 - white) * pixels)
    label_box = {"boxstyle": "round,pad=0.45", "facecolor": "#14161a", "edgecolor": "none"}
    for index, name in enumerate(views):
        left = max(24, index * PANEL - SLANT * HEIGHT / 2 + 40)
        figure.text(left / WIDTH, 0.075, name, color="white", size=17, bbox=label_box)
    return figure


def run_example(name):
    """Return the figure that an example draws."""
    sys.argv[1:] = []
    return runpy.run_path(str(OUTPUT_DIRECTORY.parent / "examples" / f"{name}.py"))["figure"]


def save_figure(figure, name, quality):
    figure.savefig(
        OUTPUT_DIRECTORY / f"{name}.jpg", pil_kwargs={"quality": quality, "optimize": True}
    )


if __name__ == "__main__":
    plt.switch_backend("agg")
    save_figure(draw_banner(), "banner", quality=62)
    for name in "segment_mosaic", "object_features":
        save_figure(run_example(name), name, quality=75)
