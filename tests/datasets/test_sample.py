import numpy as np
import pytest

import texturekit as tk


def test_sample_is_deterministic_and_split_by_area():
    data = tk.datasets.load("sample")
    assert data.images.shape == (300, 64, 64)
    np.testing.assert_array_equal(data.images, tk.datasets.load("sample").images)
    ((_, train, test),) = data.splits
    assert np.unique_counts(data.labels[train]).counts.tolist() == [12] * 12
    assert np.unique_counts(data.labels[test]).counts.tolist() == [13] * 12


def test_sample_ranks_descriptors():
    data = tk.datasets.load("sample")
    ((_, train, test),) = data.splits

    def compute_accuracy(features):
        model = tk.NearestNeighbours(metric="chi2").fit(features[train], data.labels[train])
        return model.score(features[test], data.labels[test])

    brightness = compute_accuracy(data.images.mean(axis=(1, 2))[:, None])
    lbp, clbp = (compute_accuracy(d.transform(data.images)) for d in (tk.LBP(), tk.CLBP(24, 3)))
    assert brightness < 0.2
    assert 0.6 < lbp < clbp - 0.03 < 0.96


def test_load_rejects_invalid_name_and_path():
    with pytest.raises(ValueError, match="takes no path"):
        tk.datasets.load("sample", "here")
    with pytest.raises(ValueError, match="must be one of sample, outex-tc10"):
        tk.datasets.load("samples")
