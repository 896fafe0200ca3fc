"""Measure the shape and the texture of each coin in a photograph, in one table.

python object_features.py coins.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import skimage.data
from skimage import filters, measure, morphology, segmentation, util

import texturekit as tk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("figure", nargs="?", help="a file for the figure; without it, it is shown")
arguments = parser.parse_args()

# Any label image will do. This one is a watershed of the gradient, seeded by two thresholds.
image = skimage.data.coins()
seeds = np.select([image < 30, image > 150], [1, 2])
coins = segmentation.watershed(filters.sobel(image), seeds) == 2
labels = measure.label(morphology.opening(coins, morphology.disk(4)))

texture = tk.GLCM(features=["contrast", "correlation", "entropy"]).regions(image, labels)
shapes = pd.DataFrame(measure.regionprops_table(labels, properties=["label", "area"]))
table = shapes.set_index("label").join(texture)
print(table.round(2).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
left.imshow(image, cmap="gray")
left.contour(labels > 0, [0.5], colors="orange", linewidths=1)
contrast_image = util.map_array(
    labels, table.index.to_numpy(copy=True), table["contrast"].to_numpy(copy=True)
)
figure.colorbar(right.imshow(np.ma.array(contrast_image, mask=labels == 0)), shrink=0.8)
for ax, title in (left, f"{len(table)} objects"), (right, "GLCM contrast"):
    ax.set_title(title)
    ax.set_axis_off()
if arguments.figure:
    figure.savefig(arguments.figure)
else:
    plt.show()
