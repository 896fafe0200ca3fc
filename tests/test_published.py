"""The published accuracies on the real Outex TC12."""

import numpy as np
import pytest

import texturekit as tk
from benchmarks.published import GUO, compute_accuracies, compute_clbp_accuracies


@pytest.fixture(scope="module")
def outex(real_data):
    return tk.datasets.load("outex-tc12", path=real_data("Outex_TC_00012.tar.gz"))


def test_clbp_reproduces_all_36_accuracies_of_guo(outex):
    measured = list(compute_clbp_accuracies(outex).values())
    np.testing.assert_allclose(measured, list(GUO.values()), atol=0.7, rtol=0)


def test_mrelbp_reaches_published_accuracy(outex):
    ((tl84, horizon),) = compute_accuracies(outex, [tk.MRELBP()])
    assert tl84 >= 99.3
    assert horizon >= 99.6
