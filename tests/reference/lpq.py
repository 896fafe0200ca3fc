"""Local phase quantisation as in the paper: explicit Fourier sums and an eigendecomposition."""

import numpy as np

# The combinations of the 8 coefficients that each symmetry of the square leaves uncorrelated
# with the others.
SYMMETRY_CLASSES = [
    [[1, 1, 0, 0, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0, 0, 0]],
    [[1, -1, 0, 0, 0, 0, 0, 0]],
    [[0, 0, 1, -1, 0, 0, 0, 0]],
    [[0, 0, 0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1, 1]],
    [[0, 0, 0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 0, 1, -1]],
]


def build_fourier_matrix(window):
    """Return the paper's W, and the distances between the window's pixels."""
    y, x = np.indices((window, window)).reshape(2, -1) - window // 2
    frequencies = (1, 0), (0, 1), (1, 1), (1, -1)
    waves = np.array([np.exp(2j * np.pi * (u * x + v * y) / window) for u, v in frequencies])
    return np.vstack([waves.real, waves.imag]), np.hypot(y - y[:, None], x - x[:, None])


def compute_eigenvectors(covariance):
    rows = []
    for combinations in SYMMETRY_CLASSES:
        basis = combinations / np.linalg.norm(combinations, axis=1, keepdims=True)
        vectors = np.linalg.eigh(basis @ covariance @ basis.T).eigenvectors.T[::-1]
        rows += list(np.sign(np.diag(vectors))[:, None] * vectors @ basis)
    return np.array(rows)


def compute_codes(image, window, correlation=None, mask=None):
    """Return the masked codes of an integer image."""
    matrix, distances = build_fourier_matrix(window)
    if correlation is not None:
        matrix = compute_eigenvectors(matrix @ correlation**distances @ matrix.T) @ matrix
    codes, radius = np.ma.masked_all(image.shape, np.uint8), window // 2
    for y, x in np.ndindex(image.shape[0] - 2 * radius, image.shape[1] - 2 * radius):
        box = np.s_[y : y + window, x : x + window]
        if mask is None or mask[box].all():
            coefficients = matrix @ image[box].ravel().astype(float)
            codes[y + radius, x + radius] = (coefficients.round(8) >= 0) @ 2 ** np.arange(8)
    return codes
