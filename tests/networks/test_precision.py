import numpy as np
import pytest
import torch
from skimage import data

import texturekit as tk
from texturekit._networks import use_default_precision

IMAGES = data.brick()[:64].reshape(8, 64, 64)


def compute_results():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, stride=8), torch.nn.ReLU())
    classifier = tk.evaluation.ConvNetClassifier(epochs=1, size=32, random_state=0).fit(
        IMAGES, [0, 1] * 4
    )
    return np.r_[
        tk.Deep(network)(IMAGES[0]),
        tk.quality.kid(IMAGES, IMAGES // 2, network),
        tk.quality.piqe(IMAGES[0]),
        tk.quality.measure("pyiqa:ssim", IMAGES[0], IMAGES[1]),
        classifier.predict_proba(IMAGES)[0],
    ]


@pytest.mark.parametrize(
    ("backend", "precision"),
    [
        (torch.backends, "ieee"),
        (torch.backends.cudnn.conv, "ieee"),
        (torch.backends.mkldnn.matmul, "bf16"),
    ],
)
def test_results_ignore_and_preserve_caller_precision(backend, precision):
    expected, original = compute_results(), torch.backends._get_fp32_precision_state()
    try:
        backend.fp32_precision = precision
        settings = torch.backends._get_fp32_precision_state()
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(compute_results(), expected)
            assert torch.is_autocast_enabled("cpu")
        assert torch.backends._get_fp32_precision_state() == settings
    finally:
        torch.backends._set_fp32_precision_state(original)


def test_nested_autocast_sees_updated_weights():
    layer = torch.nn.Linear(1, 1, bias=False)
    with use_default_precision():
        for value in (1, 2):
            torch.nn.init.constant_(layer.weight, value)
            with torch.autocast("cpu"):
                assert layer(torch.ones(1)).item() == value
