import dask.array as da
import numpy as np
import pytest
import skimage.data
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import texturekit as tk

IMAGE = skimage.data.gravel()[:40, :50]
STACK = skimage.data.grass()[:280, :30].reshape(7, 40, 30)


def make_uncomputable_array(shape, dtype):
    def raise_on_compute(block):
        raise AssertionError("computed")

    return da.zeros(shape, dtype=dtype, chunks=2048).map_blocks(
        raise_on_compute, meta=np.empty(0, dtype)
    )


def make_pair_strategy(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.mark.filterwarnings("ignore:nothing to measure")
@settings(max_examples=20)
@given(
    make_pair_strategy(5, 50),
    make_pair_strategy(3, 14),
    make_pair_strategy(1, 9),
    st.sampled_from(["valid", "same"]),
    st.booleans(),
)
def test_lazy_map_equals_eager_map(chunks, window, step, padding, is_masked):
    mask = np.add(*np.indices(IMAGE.shape)) > 20 if is_masked else None
    lazy = tk.LBP().map(da.from_array(IMAGE, chunks), window, step, mask, padding=padding)
    expected = tk.LBP().map(IMAGE, window, step, mask, padding=padding)
    assert (lazy.shape, lazy.dtype) == (expected.shape, np.float32)
    np.testing.assert_array_equal(lazy.compute(), expected)
    np.testing.assert_array_equal(lazy[-1:, -2:].compute(), expected[-1:, -2:])


def test_lazy_map_accepts_rgb_and_masks_in_uneven_chunks():
    rgb, mask = skimage.data.astronaut()[:40, :50], IMAGE > 40
    chunks = (3, 30, 7), (49, 1), (1, 2)
    expected = tk.GLCM().map(rgb, 9, 2, mask)
    masked = np.ma.array(rgb, mask=np.dstack([~mask] * 3))
    for image, valid_mask in (rgb, da.from_array(mask, 16)), (masked, None):
        lazy = tk.GLCM().map(da.from_array(image, chunks), 9, 2, valid_mask)
        np.testing.assert_allclose(lazy.compute(), expected, 1e-5, 1e-6)


def test_lazy_results_defer_computation_and_bound_chunk_size():
    cells = tk.CLBP().map(make_uncomputable_array((6000, 6000), np.uint8), 7)
    assert cells.shape == (5994, 5994, 200)
    assert 4 * np.prod(cells.chunksize) <= 2**27
    assert tk.GLCM().transform(make_uncomputable_array((9, 64, 64), float)).shape == (9, 13)


def test_invalid_input_raises_before_compute():
    with pytest.raises(tk.UnknownRangeError):
        tk.GLCM().map(make_uncomputable_array((64, 64), np.uint16), 7)
    with pytest.raises(ValueError, match="channel 3"):
        tk.LBP(channels=3).transform(make_uncomputable_array((2, 64, 64, 3), np.uint8))
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        tk.LBP().transform(make_uncomputable_array((64, 64), np.uint8))


def test_fit_learns_one_range_for_all_chunks():
    uint16_image, stack = (
        IMAGE + 30 * np.arange(50, dtype=np.uint16),
        STACK * np.arange(1, 8)[:, None, None],
    )
    lazy = da.from_array(uint16_image, 16)
    descriptor = tk.Moments().fit([lazy])
    assert descriptor.value_range_ == (uint16_image.min(), uint16_image.max())
    np.testing.assert_allclose(descriptor.map(lazy, 7), descriptor.map(uint16_image, 7), 1e-5, 1e-6)
    rows = tk.Moments().fit_transform(da.from_array(stack, (2, 25, 30)))
    assert isinstance(rows, da.Array)
    np.testing.assert_array_equal(rows.compute(), tk.Moments().fit_transform(stack))


@pytest.mark.parametrize("stack", [STACK, np.stack([STACK, STACK[::-1], STACK], axis=3)])
@pytest.mark.parametrize("chunks", [3, {0: 2}])
def test_transform_of_lazy_stack_is_lazy(stack, chunks):
    lazy = da.from_array(stack).rechunk(chunks if chunks != 3 else (3, 20, 30, 2)[: stack.ndim])
    descriptor = tk.LBP()
    rows = descriptor.transform(lazy)
    descriptor.set_params(points=4)
    np.testing.assert_array_equal(rows.compute(), tk.LBP().transform(stack))


def test_lazy_map_writes_to_out_and_zarr(tmp_path):
    lazy, expected = da.from_array(IMAGE, 16), tk.LBP().map(IMAGE, 5)
    np.testing.assert_array_equal(tk.LBP().map(lazy, 5, out=np.zeros_like(expected)), expected)
    tk.LBP().map(lazy, 5).to_zarr(tmp_path / "map")
    np.testing.assert_array_equal(zarr.open(tmp_path / "map")[:], expected)


def test_lazy_map_warns_on_compute():
    lazy = tk.GLCM(value_range=(90, 140)).map(da.from_array(IMAGE, 32), 7)
    with pytest.warns(tk.TextureWarning, match="clipped"):
        lazy.compute()
