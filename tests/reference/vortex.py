"""VORTEX (Scabini et al., 2025), with one least-squares fit per autoencoder."""

import numpy as np
from scipy.special import expit


def compute_vortex(cells, weights):
    """Pool `(cells, channels)`. A cell of weight `w` counts as `w` cells."""
    roots = np.sqrt(weights)[:, None]
    cells = cells / np.linalg.norm(roots * cells, axis=0).clip(1e-10)
    value, features = 0, 0
    for _ in range(16):
        encoder = np.empty((cells.shape[1], 1))
        for channel in range(len(encoder)):
            encoder[channel], value = value, (75 * value + 74) % 65537
        encoder -= encoder.mean()
        hidden = expit(cells @ encoder / np.linalg.norm(encoder) + 1)
        features += np.linalg.lstsq(roots * hidden, roots * cells)[0][0]
    return features * np.sqrt(weights.sum())
