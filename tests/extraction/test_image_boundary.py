"""`map(boundary="image")`, in blocks and scans so small that every seam is crossed."""

import dask
import dask.array as da
import numpy as np
import pytest
import pywt
import skimage.data
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import texturekit as tk
from tests.reference import laws, patterns, pooling
from tests.reference.fill import crop_and_fill
from tests.reference.gabor import build_kernel
from tests.reference.moments import compute_moments
from tests.reference.signature import BINOMIAL, compute_codes, filter_plane
from texturekit import cli
from texturekit._extraction import image_pooling
from texturekit._extraction.window_pooler import Windows

pytestmark = pytest.mark.filterwarnings("ignore::texturekit.TextureWarning")

IMAGE = skimage.data.gravel()[:93, :106]
FULL_MASK = np.ones(IMAGE.shape, bool)
MASK = np.random.default_rng(0).random(IMAGE.shape) > 0.01
MASK[:3] = MASK[:, :5] = MASK[:, -18:] = MASK[30:62, 25:60] = False
WINDOW, STEP = (13, 18), (7, 9)
MIXED = tk.Concat([tk.CLBP(), tk.DWT("db2", 2), tk.SFTA(), tk.Laws(15, 5)], weights=[2, 1, 1, 3])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(image_pooling, "_SCAN_SIZE", 45)
    monkeypatch.setattr(image_pooling, "_MAX_BLOCK_SIZE", 4)


@pytest.fixture(params=[(FULL_MASK, "valid"), (MASK, "same")], ids=["whole", "masked"])
def case(request):
    return request.param


def compute_pooled_map(descriptor, image=IMAGE, **options):
    return descriptor.map(image, WINDOW, STEP, boundary="image", **options)


def assert_matches_reference(descriptor, describe, case, tolerance=1e-6):
    mask, padding = case
    expected = pooling.compute_map(
        describe, mask, pooling.list_windows(mask.shape, WINDOW, STEP, padding)
    )
    actual = compute_pooled_map(descriptor, mask=mask, padding=padding)
    np.testing.assert_allclose(actual, expected, 10 * tolerance, tolerance)


def pad_bins(bins, valid_mask, margin):
    return np.pad(np.where(valid_mask, bins, -1), margin, constant_values=-1)


def test_pooled_ltp_counts_reference_codes(case):
    image, mask = crop_and_fill(IMAGE, case[0])
    histograms = [
        (pad_bins(codes, patterns.find_valid_centers(mask, 8, radius), radius), 10, 0.5)
        for radius in (1, 3)
        for codes in patterns.compute_ltp_codes(image, 8, radius, "riu2", 5)
    ]
    assert_matches_reference(
        tk.LTP(8, (1, 3)), lambda box: pooling.count_codes(histograms, box), case
    )


def test_pooled_clbp_uses_thresholds_of_whole_image(case):
    image, mask = crop_and_fill(IMAGE, case[0])
    histograms = []
    for radius in 1, 2:
        signs, magnitudes, centers = patterns.compute_clbp_codes(image, mask, 8, radius, "riu2")
        valid_mask = patterns.find_valid_centers(mask, 8, radius)
        histograms.append((pad_bins(signs, valid_mask, radius), 10, 0.5))
        histograms.append((pad_bins(magnitudes + 10 * centers, valid_mask, radius), 20, 0.5))
    clbp = tk.CLBP(8, (1, 2), components="S_M/C")
    assert_matches_reference(clbp, lambda box: pooling.count_codes(histograms, box), case)


def test_pooled_mrelbp_counts_codes_of_whole_image(case):
    mrelbp, (rows, columns) = tk.MRELBP((2, 4)), np.nonzero(case[0])
    codes = mrelbp.codes(IMAGE, case[0])[:, min(rows) :, min(columns) :].astype(int)
    histograms = [
        ((ni + 10 * rd + 100 * ci).filled(-1), 200, 1) for ni, rd, ci in np.split(codes, 2)
    ]
    assert_matches_reference(mrelbp, lambda box: pooling.count_codes(histograms, box), case)


def test_pooled_signature_counts_reference_codes(case):
    image, mask = crop_and_fill(IMAGE, case[0])
    interior_mask, planes = np.pad(mask[2:-2, 2:-2], 2), [image.astype(float)]
    for step in 1, 2, 4:
        planes.append(filter_plane(planes[-1], BINOMIAL, step))
    scales = [
        compute_codes(*pair, interior_mask) for pair in zip(planes, (1, 1, 2, 4), strict=True)
    ]
    relief, form, shape = zip(*scales, strict=True)
    histograms = []
    for codes, count, weight in (
        *((relief[:2], 12, 6), (relief[1:3], 12, 10)),
        *((form[:2], 18, 3), (form[1:3], 18, 10), (shape[1:], 6, 10)),
    ):
        bins = np.full(mask.shape, -1)
        bins[interior_mask] = np.ravel_multi_index(codes[::-1], (count,) * len(codes))
        histograms.append((bins, count ** len(codes), weight / 42))
    ni, rd, ci = tk.MRELBP(2).codes(image, mask).astype(int)
    histograms.append(((ni + 10 * rd + 100 * ci).filled(-1), 200, 3 / 42))
    assert_matches_reference(tk.Signature(), lambda box: pooling.count_codes(histograms, box), case)


def test_pooled_moments_match_reference(case):
    image, mask = crop_and_fill(IMAGE, case[0])
    assert_matches_reference(tk.Moments(), lambda box: compute_moments(image[box], mask[box]), case)


def test_pooled_gabor_matches_reference(case):
    image, mask = crop_and_fill(IMAGE.astype(float), case[0])
    kernels = [
        build_kernel(frequency, angle) for frequency in (0.15, 0.4) for angle in (0, 60, 120)
    ]
    planes = [
        abs(signal.fftconvolve(np.pad(image, len(kernel) // 2, "symmetric"), kernel, "valid"))
        for kernel in kernels
    ]

    def describe(box):
        return np.ravel([pooling.compute_mean_and_std(plane[box], mask[box]) for plane in planes])

    assert_matches_reference(tk.Gabor((0.15, 0.4), 3), describe, case, 2e-5)


def iter_subband_weights(subbands, wavelet, box, image_shape):
    for index, (band, _) in enumerate(subbands):
        stride = 2 << index // 4
        offset = (pywt.Wavelet(wavelet).dec_len // 2 - 1) * (stride - 1)
        yield pooling.compute_overlaps(box, image_shape, band.shape, stride, offset)


@pytest.mark.parametrize(("wavelet", "level"), [("db1", 3), ("db3", 2)])
def test_pooled_dwt_weights_coefficients_by_overlap(case, wavelet, level):
    shape = crop_and_fill(IMAGE, case[0])[0].shape
    subbands = list(laws.iter_subbands(IMAGE, case[0], wavelet, level))

    def describe(box):
        overlaps = iter_subband_weights(subbands, wavelet, box, shape)
        pairs = zip(subbands, overlaps, strict=True)
        return np.ravel([pooling.compute_mean_and_std(band, mask * w) for (band, mask), w in pairs])

    assert_matches_reference(tk.DWT(wavelet, level), describe, case)


@pytest.mark.parametrize(("normalize", "energy"), [("relative", "absolute"), ("minmax", "mean")])
def test_pooled_laws_matches_reference(case, normalize, energy):
    image, mask = crop_and_fill(IMAGE, case[0])
    energies = laws.compute_energy_maps(image, 15, 7, energy).values()

    def describe(box):
        weights = pooling.compute_overlaps(box, mask.shape, mask.shape)
        return pooling.compute_laws_statistics(
            [(each, mask, weights) for each in energies], normalize
        )

    assert_matches_reference(tk.Laws(15, 7, energy, normalize=normalize), describe, case, 2e-5)


@pytest.mark.parametrize("normalize", ["relative", "minmax"])
def test_pooled_mrlm_matches_reference(case, normalize):
    shape = crop_and_fill(IMAGE, case[0])[0].shape
    subbands = list(laws.iter_subbands(IMAGE, case[0], "db2", 1))
    energies = [laws.compute_energy_maps(band, 15, 3).values() for band, _ in subbands]

    def describe(box):
        overlaps = iter_subband_weights(subbands, "db2", box, shape)
        planes = zip(energies, subbands, overlaps, strict=True)
        triples = [(each, mask, weights) for maps, (_, mask), weights in planes for each in maps]
        return pooling.compute_laws_statistics(triples, normalize)

    mrlm = tk.MRLM(15, 5, wavelet="db2", normalize=normalize)
    assert_matches_reference(mrlm, describe, case, 2e-5)


@given(st.integers(0, 2**32 - 1))
def test_window_sums_match_slices_for_irregular_windows(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 40, 2).tolist())
    planes, mask = rng.normal(size=(3, *shape)), rng.random(shape) > 0.2
    starts = [np.sort(rng.integers(0, size, rng.integers(1, 9))) for size in shape]
    stops = [np.maximum.accumulate(each + rng.integers(1, 20, len(each))) for each in starts]
    rows, columns = (np.array([starts[i], stops[i].clip(max=shape[i])]) for i in range(2))
    sums, split = Windows(rows, columns, shape).create_sums(3), shape[1] // 2
    sums.add_planes(planes[..., split:], mask[:, split:], left=split)
    if split:
        sums.add_planes(planes[..., :split], mask[:, :split])
    table = sums.compute_accumulators()
    for i, j in np.ndindex(table.shape[:2]):
        box = slice(*rows[:, i]), slice(*columns[:, j])
        if (values := planes[:, *box][:, mask[box]]).size:
            expected = values.min(1), values.max(1), values.mean(1), (values**2).mean(1)
            np.testing.assert_allclose(table[i, j, :, :4].T, expected, atol=1e-12)


@pytest.mark.parametrize("descriptor", [tk.Laws(normalize="raw"), tk.DWT("db2", 2), tk.Gabor(0.3)])
def test_flat_windows_beside_texture_have_no_texture(descriptor):
    image = np.hstack([IMAGE[:40, :40] / 255, np.full((40, 90), 0.7), IMAGE[:40, :40] / 255])
    cells = descriptor.map(image, 20, 5, boundary="image")[:, 12:19]
    flat = descriptor(np.full((40, 40), 0.7))
    np.testing.assert_allclose(cells, np.broadcast_to(flat, cells.shape), 1e-5, 0)


def test_pooled_clbp_ignores_offset_and_no_data_marker():
    mask = np.pad(MASK[1:-1, 1:-1], 1, constant_values=True)
    expected = compute_pooled_map(tk.CLBP(), mask=mask)
    shifted = IMAGE.astype(np.int64) + 2**60
    np.testing.assert_array_equal(compute_pooled_map(tk.CLBP(), shifted, mask=mask), expected)
    marked = np.where(mask, IMAGE.astype(np.int16), -9999)
    np.testing.assert_array_equal(compute_pooled_map(tk.CLBP(), marked), expected)


def test_pooled_map_is_identical_by_every_route(tmp_path):
    options = {"mask": MASK, "padding": "same"}
    expected = compute_pooled_map(MIXED, **options)
    store = zarr.create_array({}, shape=expected.shape, chunks=(3, 5, 50), dtype="float32")
    np.save(tmp_path / "image.npy", IMAGE)
    for actual in (
        compute_pooled_map(tk.Concat(MIXED.parts, MIXED.weights, n_jobs=2), **options),
        compute_pooled_map(MIXED, da.from_array(IMAGE, (40, 70)), **options).compute(),
        compute_pooled_map(MIXED, tmp_path / "image.npy", out=store, **options)[:],
        compute_pooled_map(MIXED, out=np.empty(expected.shape, "f4", order="F"), **options),
        compute_pooled_map(MIXED, np.ma.array(IMAGE, mask=~MASK), padding="same"),
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("descriptor", [tk.DWT(), tk.Gabor(0.3)])
def test_pooled_map_of_file_equals_that_of_unscanned_array(descriptor, tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", IMAGE)
    expected = compute_pooled_map(descriptor)
    np.testing.assert_array_equal(compute_pooled_map(descriptor, tmp_path / "image.tif"), expected)
    np.testing.assert_array_equal(compute_pooled_map(descriptor, mask=FULL_MASK), expected)


def test_pooled_concat_joins_weighted_maps_of_channels_and_parts():
    parts = [("clbp", tk.CLBP()), ("sfta", tk.SFTA())]
    concat, planes = tk.Concat(parts, [2, 1], channels=(1, 0)), [IMAGE, IMAGE[::-1]]
    expected = [
        cells
        for plane in planes[::-1]
        for cells in (2 * compute_pooled_map(tk.CLBP(), plane), tk.SFTA().map(plane, WINDOW, STEP))
    ]
    np.testing.assert_array_equal(
        compute_pooled_map(concat, np.dstack(planes)), np.dstack(expected)
    )


def test_lazy_pooled_map_reads_no_chunk_until_computed():
    reads = []
    image = da.from_array(IMAGE, 50).map_blocks(lambda x: reads.append(1) or x, meta=IMAGE[:0, :0])
    cells = compute_pooled_map(tk.CLBP(), image)
    assert not reads
    np.testing.assert_array_equal(cells.compute(), compute_pooled_map(tk.CLBP()))
    assert len(reads) == 3 * image.npartitions  # No chunk is kept from one pass to the next.


@pytest.mark.parametrize("is_fused", [True, False])
def test_lazy_pooled_map_of_rechunked_array(is_fused):
    with dask.config.set({"optimization.fuse.active": is_fused}):
        image = da.from_array(IMAGE[::-1], 40)[::-1].rechunk(55)
        cells = compute_pooled_map(tk.CLBP(), image, mask=MASK).compute()
    np.testing.assert_array_equal(cells, compute_pooled_map(tk.CLBP(), mask=MASK))


def test_map_command_passes_boundary(tmp_path):
    image, source, target = IMAGE.astype(np.uint16) * 9, tmp_path / "in.tif", tmp_path / "out.tif"
    tifffile.imwrite(source, image)
    options = ["-d", "clbp", "-d", "dwt", "-w", "9", "--step", "3", "--boundary", "image"]
    assert cli.run(["map", str(source), "-o", str(target), *options]) == 0
    expected = tk.Concat([tk.CLBP(), tk.DWT()]).fit([image]).map(image, 9, 3, boundary="image")
    np.testing.assert_array_equal(tifffile.imread(target), expected)


def test_subclass_with_own_features_does_not_inherit_pooler():
    class _Doubled(tk.LBP):
        def describe(self, image):
            return 2 * super().describe(image)

    np.testing.assert_allclose(
        compute_pooled_map(_Doubled()), 2 * tk.LBP().map(IMAGE, WINDOW, STEP), 1e-6
    )


def test_pooled_map_of_empty_or_tiny_mask():
    mask = ~FULL_MASK
    with pytest.warns(tk.TextureWarning):
        assert np.isnan(compute_pooled_map(MIXED, mask=mask)).all()
    mask[50, 60] = True
    windows = pooling.list_windows(mask.shape, WINDOW, STEP)
    expected = np.isnan(pooling.compute_map(lambda box: [0], mask, windows))[..., 0]
    np.testing.assert_array_equal(
        np.isnan(compute_pooled_map(tk.Laws(), mask=mask)).any(2), expected
    )


def test_pooled_map_checks_sizes_and_boundary():
    assert np.isfinite(tk.DWT().map(IMAGE[:9, :9], 1, boundary="image")).all()
    with pytest.raises(ValueError, match="needs at least 4 x 4"):
        tk.LBP(8, 3).map(IMAGE, 3, boundary="image")
    with pytest.raises(ValueError, match="needs at least 8 x 8"):
        tk.DWT().map(IMAGE[:7], 4, boundary="image")
    with pytest.raises(ValueError, match="boundary"):
        tk.LBP().map(IMAGE, 8, boundary="mirror")


def test_count_codes_rejects_code_beyond_last_bin():
    windows, out = (
        Windows(np.array([[0], [4]]), np.array([[0], [4]]), (4, 4)),
        np.empty((1, 1, 3), "f4"),
    )
    with pytest.raises(ValueError, match="codes reach bin 3, but out has 3 bins"):
        windows.count_codes(np.full((4, 4), 3, np.uint8), None, out)
