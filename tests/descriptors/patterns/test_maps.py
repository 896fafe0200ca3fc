import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import texturekit as tk
from tests.support import masked_images

pytestmark = pytest.mark.filterwarnings("ignore:nothing to measure")

descriptors = st.sampled_from(
    [
        tk.LBP(),
        tk.LBP((8, 16), (1, 2.5), "u2", normalize=False),
        tk.LBP(6, 2.2),
        tk.LTP((4, 8), (1, 2)),
        tk.LTP(normalize=False),
        tk.CLBP(components="S"),
        tk.CLBP(4),
    ]
)
windows, steps = (st.tuples(*[st.integers(*bounds)] * 2) for bounds in [(7, 14), (1, 16)])


@given(masked_images(14, 30), st.booleans(), descriptors, windows, steps)
def test_map_cell_equals_call_on_window(masked, use_mask, descriptor, window, step):
    image, mask = masked if use_mask else (masked[0], np.ones_like(masked[1]))
    views = [
        np.lib.stride_tricks.sliding_window_view(a, window)[:: step[0], :: step[1]]
        for a in (image, mask)
    ]
    expected = descriptor.transform(
        list(zip(*(v.reshape(-1, *window) for v in views), strict=True))
    )
    result = descriptor.map(image, window, step, mask=mask)
    np.testing.assert_allclose(result, expected.reshape(*views[0].shape[:2], -1), rtol=1e-6)


def test_nearly_integer_radius_is_rounded():
    image = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    mask = np.pad(np.ones((12, 12), bool), 4)
    lbp = tk.LBP(radius=np.sqrt(2) ** 2)
    np.testing.assert_array_equal(lbp(image), tk.LBP(radius=2)(image))
    cell = lbp.map(image, window=12, mask=mask)[0, 0]
    np.testing.assert_allclose(cell, lbp(image[:12, :12], mask[:12, :12]), rtol=1e-6)
