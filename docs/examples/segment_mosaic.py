"""Segment a mosaic of three textures from a dense map, without any labels.

python segment_mosaic.py mosaic.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import skimage.data
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import confusion_matrix

import texturekit as tk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("figure", nargs="?", help="a file for the figure; without it, it is shown")
arguments = parser.parse_args()

# Brick and grass on either side of a wave, and a disc of gravel. With equal means and variances,
# only texture distinguishes them.
y, x = np.indices((512, 512))
truth = np.where(np.hypot(y - 256, x - 256) < 130, 2, x > 256 + 50 * np.sin(y / 60))
textures = [getattr(skimage.data, name)() for name in ("brick", "grass", "gravel")]
mosaic = np.choose(truth, [(each - each.mean()) / each.std() for each in textures])

lbp = tk.LBP(points=(8, 16), radius=(1, 2))
histograms = lbp.map(mosaic, window=41, padding="same")

# Between square roots of histograms, k-means' Euclidean distance is Hellinger's.
features = np.sqrt(histograms).reshape(-1, lbp.n_features)
clusters = KMeans(3, n_init=4, random_state=0).fit(features[::31]).predict(features)

_, texture_by_cluster = linear_sum_assignment(
    confusion_matrix(clusters, truth.ravel()), maximize=True
)
predicted = texture_by_cluster[clusters].reshape(truth.shape)
print(f"{np.mean(predicted == truth):.1%} of the pixels are given their own texture")

figure, axes = plt.subplots(1, 3, figsize=(12, 4.3), layout="constrained")
axes[0].imshow(mosaic, cmap="gray", vmin=-3, vmax=3)
axes[1].imshow(truth, interpolation="nearest")
axes[2].imshow(predicted, interpolation="nearest")
for ax, title in zip(axes, ("Mosaic", "Truth", "K-means on the LBP map"), strict=True):
    ax.set_title(title)
    ax.set_axis_off()
if arguments.figure:
    figure.savefig(arguments.figure)
else:
    plt.show()
