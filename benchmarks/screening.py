"""Score `completeness` on model-labelled outputs: python -m benchmarks.screening FOLDER

Missing images are synthesized into FOLDER. The labels come from contact sheets of images made on a
processor with bfloat16; other hardware rounds differently, which can change a borderline case. A
blank image is a flat colour or a pixel-scale grid, and a partial one visibly lacks its pattern in
some region.
"""

import argparse
import dataclasses
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks import pages
from texturekit import synthesis

PAPER = dataclasses.replace(synthesis.RECIPES["paper"], size=192, crop=16, bfloat16=True)
RECIPES = {
    "paper": PAPER,
    "short": dataclasses.replace(PAPER, size=160, crop=8, steps=30, step_size=0.03),
    "fast": synthesis.Recipe(),
    "small": synthesis.Recipe(size=160),
}
TEST_MODEL = "resnet34.a1_in1k"
METHODS = ("calibrated", "paper", "clustering")


def load_labeled_images(directory):
    rows = []
    for group in pd.read_csv(Path(__file__).with_name("screening_labels.csv")).itertuples():
        for channel in group.channels.split():
            path = directory / f"{group.model},{group.layer},{channel},{group.recipe},0.png"
            if not path.exists():
                recipe = RECIPES[group.recipe]
                textures = synthesis.maximize(group.model, group.layer, int(channel), recipe=recipe)
                Image.fromarray(textures.images[0]).save(path)
            rows.append((group.model, group.label, path))
    return pd.DataFrame(rows, columns=["model", "label", "path"])


def format_row(name, images):
    good, counts = images["label"] == "good", images["label"].value_counts()
    bad = ", ".join(str(counts[label]) for label in ("blank", "noise", "partial"))
    errors = [
        f"{1 - images[method][good].mean():.1%}, {images[method][~good].mean():.1%}"
        for method in METHODS
    ]
    return [name, str(good.sum()), bad, *errors]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", metavar="FOLDER", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    images = load_labeled_images(directory)
    for method in METHODS:
        images[method] = images.groupby("model")["path"].transform(
            lambda paths, method=method: (
                synthesis.completeness(list(paths), method)["complete"].array
            )
        )
    rows = [
        format_row(f"`{model}`" + ", held out" * (model == TEST_MODEL), group)
        for model, group in images.groupby("model", sort=False)
    ]
    header = ["Network", "Good", "Blank, noise, partial", *(f"`{name}`" for name in METHODS)]
    print(text := pages.format_table(header, rows))
    pages.write_section("synthesis.md", "screening", text)


if __name__ == "__main__":
    main()
