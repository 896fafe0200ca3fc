"""BigTex from its parts: synthesise textures, screen them, augment them, and measure the dataset.

python bigtex.py                  a small run
python bigtex.py --full           600 classes from three networks, which needs a GPU
python bigtex.py --sizes          the trade-off between size, quality and time
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from skimage import data

import texturekit as tk
from texturekit import synthesis

VGG = "vgg16.tv_in1k"
SCALES = ((8, 1), (16, 2), (24, 3))


def sample_indices(count, total):
    """Return at most `count` evenly spaced indices."""
    return np.unique(np.linspace(0, total - 1, count, dtype=int))


def synthesize_textures(networks, channels_per_layer, recipe):
    """Return textures by name, from evenly spaced channels of each layer, except dead ones."""
    textures = {}
    for model, layers in networks.items():
        channel_counts = synthesis.list_layers(model)["channels"]
        for layer in layers:
            channels = sample_indices(channels_per_layer, channel_counts[layer])
            result = synthesis.maximize(model, layer, channels, recipe=recipe)
            print(result)
            for channel, image in zip(
                channels[result.alive], result.images[result.alive], strict=True
            ):
                textures[f"{model}_{layer}_{channel:04}"] = image
    return pd.Series(textures), result.seamless


def screen_textures(textures, class_count, output_directory):
    """Drop incomplete textures and near-duplicates, and take classes evenly from the rest."""
    complete = textures[synthesis.completeness(list(textures))["complete"].to_numpy()]
    duplicates = synthesis.near_duplicates(list(complete), n_jobs=-1)
    if len(duplicates.pairs):
        duplicates.save_sheet(output_directory / "look-alikes.jpg")
    distinct = complete[duplicates.keep]
    print(f"{len(textures)} alive, {len(complete)} complete, {len(distinct)} distinct")
    return distinct.iloc[sample_indices(class_count, len(distinct))]


def save_classes(textures, seamless, directory):
    for seed, (name, texture) in enumerate(textures.items()):
        (directory / name).mkdir(parents=True)
        views = synthesis.augment(texture, 50, size=150, seed=seed, seamless=seamless)
        for number, view in enumerate(views):
            Image.fromarray(view).save(directory / name / f"{number:02}.png", compress_level=1)


def score_quality(sets):
    """Return each set's mean scores."""
    metrics = ["entropy", "gradient"]
    try:
        scores = tk.quality.score(sets, [*metrics, "piqe", "niqe", "brisque"], n_jobs=-1)
    except (ImportError, OSError) as error:
        print(f"Skipping PIQE, NIQE and BRISQUE: {error}")
        scores = tk.quality.score(sets, metrics, n_jobs=-1)
    return scores.groupby("set", sort=False).mean().round(2)


def compute_frechet_distance(images, real):
    try:
        return tk.quality.fid(images, real, n_jobs=-1)
    except (ImportError, OSError) as error:
        print(f"Taking the Fréchet distance on LBP features, not Inception's: {error}")
        return tk.quality.fid(images, real, tk.LBP(), n_jobs=-1)


def load_real_patches():
    """Return patches of the three real textures that come with scikit-image."""
    corners = list(product(range(0, 363, 120), repeat=2))
    images = (data.brick(), data.grass(), data.gravel())
    return [image[y : y + 150, x : x + 150] for image in images for y, x in corners]


def compare_sizes(sizes, count, recipe):
    sets, seconds = {}, []
    synthesis.maximize(VGG, "features.19", 0, size=64, steps=1)  # Load the network before timing.
    for size in sizes:
        start = time.perf_counter()
        result = synthesis.maximize(VGG, "features.19", range(count), size=size, recipe=recipe)
        seconds.append((time.perf_counter() - start) / count)
        sets[f"{size} x {size}"] = result.images[result.alive]
    print(score_quality(sets).assign(seconds=np.round(seconds, 3)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("bigtex"), help="a new directory")
    parser.add_argument("--full", action="store_true", help="the paper's scale")
    parser.add_argument("--classes", type=int, help="12 by default, and 600 with --full")
    parser.add_argument("--sizes", action="store_true", help="compare sizes, and make no dataset")
    parser.add_argument("--recipe", choices=synthesis.RECIPES, default="fast")
    parser.add_argument("--real", type=Path, help="a directory of real textures to compare with")
    options = parser.parse_args()
    if options.sizes:
        sizes, count = ((256, 512, 1024), 16) if options.full else ((256, 384, 512), 2)
        return compare_sizes(sizes, count, options.recipe)
    if options.classes is not None and options.classes < 2:
        parser.error("--classes must be at least 2")
    if options.out.exists():
        parser.error(f"{options.out} exists: choose another --out")
    if options.real and not options.real.is_dir():
        parser.error(f"{options.real} is not a directory")

    networks = synthesis.PRESETS if options.full else {VGG: synthesis.PRESETS[VGG]}
    class_count = options.classes or (600 if options.full else 12)
    # The paper synthesises 1,000 textures for its 600 classes.
    channels_per_layer = -(-class_count * 5 // (3 * sum(map(len, networks.values()))))
    textures, seamless = synthesize_textures(networks, channels_per_layer, options.recipe)
    textures = screen_textures(textures, class_count, options.out)
    save_classes(textures, seamless, options.out / "classes")
    tk.report.contact_sheet(list(textures), cell=200).save(options.out / "classes.jpg", quality=90)

    bigtex = tk.datasets.load_folder(options.out / "classes")
    print(bigtex)
    sample = [
        bigtex.images[i] for i in sample_indices(10_000 if options.full else 100, len(bigtex))
    ]
    sets = {"BigTex": sample, "real": options.real or load_real_patches()}
    print(score_quality(sets))
    print(f"Fréchet distance to the real textures: {compute_frechet_distance(*sets.values()):.3g}")
    descriptors = {
        f"{family.__name__} {points},{radius}": family(points, radius)
        for family in (tk.LBP, tk.LTP, tk.CLBP)
        for points, radius in SCALES
    }
    results = tk.evaluate(bigtex, descriptors, "1nn", cv="half", n_jobs=-1, progress=True)
    return print(results.table[["descriptor", "accuracy"]].round(4).to_string(index=False))


if __name__ == "__main__":
    main()
