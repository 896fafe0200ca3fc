"""Volumes on the data path: masks, alignment, channels, batches and regions."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import texturekit as tk

RNG = np.random.default_rng(0)
VOXELS = RNG.integers(-1000, 1000, (7, 9, 11)).astype(np.int16)
MASK = np.pad(RNG.random((4, 5, 6)) < 0.7, ((1, 2), (3, 1), (2, 3)))
VOLUME = tk.Volume(VOXELS, (3, 1, 0.5), origin=(10, -20, 30))


class Probe(tk.Descriptor):
    """Features that depend on the position of every valid voxel within its bounding box."""

    supports_volumes = True

    def feature_names(self):
        return ["depth", "height", "width", "checksum"]

    def describe(self, image):
        weights = np.arange(image.pixels.size).reshape(image.pixels.shape) + 1.0
        return [*(1, *image.pixels.shape)[-3:], image.inside(image.pixels * weights).sum()]


def compute_expected(voxels, mask):
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    values = np.where(mask, voxels, 0)[box]
    return [*values.shape, values.ravel() @ (np.arange(values.size) + 1.0)]


EXPECTED = compute_expected(VOXELS, MASK)


@pytest.mark.parametrize(
    "item",
    [
        (VOLUME, MASK),
        (VOLUME, MASK * np.int16(-7)),
        (VOLUME, np.where(MASK, 2.5, np.nan)),
        (VOLUME, np.asfortranarray(MASK)),
        (VOLUME, MASK[::-1, :, ::-1].copy()[::-1, :, ::-1]),
        (VOLUME, tk.Volume(MASK)),
        (tk.Volume(VOXELS.astype(">i4")), MASK),
        tk.Volume(np.ma.array(VOXELS, mask=~MASK)),
        tk.Volume(np.where(MASK, VOXELS, np.nan)),
        (tk.Volume(np.stack([VOXELS] * 3, axis=3)), MASK),
    ],
)
def test_mask_forms_select_the_same_voxels(item):
    assert Probe()(item).tolist() == EXPECTED


def test_bare_array_is_an_image_with_channels():
    assert Probe()(np.zeros((5, 6, 3))).tolist() == [1, 5, 6, 0]


def test_batch_mixes_images_and_volumes():
    rows = Probe(n_jobs=2).transform([(VOLUME, MASK), VOXELS[0], VOLUME])
    assert rows.tolist() == [EXPECTED, Probe()(VOXELS[0]).tolist(), Probe()(VOLUME).tolist()]
    with pytest.raises(TypeError, match=r"pass \[image\]"):
        Probe().transform(VOLUME)


def test_channels_are_selected_from_the_last_axis():
    volume = tk.Volume(np.stack([-VOXELS, VOXELS], axis=3), channel_names=("dapi", "gfp"))
    probe = Probe(channels=1).fit([volume])
    assert probe(volume, MASK).tolist() == EXPECTED
    assert probe.get_feature_names_out()[0] == "gfp_depth"
    with pytest.raises(ValueError, match="2 channels that are not colours"):
        Probe()(volume)


def test_dask_volume_reads_only_the_chunks_of_the_region():
    da = pytest.importorskip("dask.array")

    def check_chunk(chunk, block_id=None):
        assert 1 <= block_id[0] < 5
        return chunk

    voxels = da.from_array(VOXELS, (1, -1, -1)).map_blocks(check_chunk, meta=VOXELS[:0])
    assert Probe()(tk.Volume(voxels), da.from_array(MASK)).tolist() == EXPECTED


def test_fit_learns_the_range_inside_the_masks():
    class Ranged(Probe):
        needs_range = True

    assert Ranged().fit([(VOLUME, MASK)]).value_range_ == (VOXELS[MASK].min(), VOXELS[MASK].max())


def test_concat_and_custom_transform_describe_volumes():
    class Doubled(Probe):
        def transform(self, X):
            return 2 * super().transform(X)

    row = tk.Concat([Probe(), Doubled()]).transform([(VOLUME, MASK)])[0]
    assert row.tolist() == [*EXPECTED, *(2 * np.array(EXPECTED))]


def test_two_dimensional_code_refuses_a_volume():
    for descriptor in (tk.LBP(), tk.Concat([Probe(), tk.LBP()])):
        with pytest.raises(ValueError, match="LBP is 2-D only"):
            descriptor(VOLUME)
    with pytest.raises(ValueError, match="this function is 2-D only"):
        tk.quality.entropy(VOLUME)


def test_empty_mask_gives_nan_and_one_warning():
    with pytest.warns(tk.TextureWarning, match="nothing to measure in the volume"):
        assert np.isnan(Probe()(VOLUME, np.zeros_like(MASK))).all()


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 2**17]))
def test_regions_equal_masked_calls(seed, max_voxels_per_object):
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, -3, 2, 900], VOXELS.shape, p=[0.9, 0.01, 0.03, 0.06]) * MASK
    mask = rng.random(VOXELS.shape) < 0.9
    mask.flat[np.unique(labels, return_index=True)[1]] = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "texturekit._extraction.regions._MAX_VOXELS_PER_OBJECT", max_voxels_per_object
        )
        table = Probe().regions(VOLUME, labels, mask, count=True)
    assert list(table.index) == np.unique(labels[labels != 0]).tolist()
    for label, (count, *row) in zip(table.index, table.to_numpy().tolist(), strict=True):
        assert count == np.count_nonzero(labels == label)
        assert row == compute_expected(VOXELS, (labels == label) & mask)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flipped", [(), (0,), (1, 2)])
@pytest.mark.parametrize("is_cropped", [False, True])
def test_mask_is_aligned_by_position(axes, flipped, is_cropped):
    values, start = (MASK[1:5, 3:8, 2:8], [1, 3, 2]) if is_cropped else (np.pad(MASK, 2), [-2] * 3)
    direction = np.eye(3)
    for axis in flipped:
        start[axis] += values.shape[axis] - 1
        direction[axis, axis] = -1
    mask = tk.Volume(
        np.flip(values, flipped).transpose(axes).copy(),
        np.take(VOLUME.spacing, axes),
        origin=VOLUME.origin + np.multiply(start, VOLUME.spacing) + 1e-4,
        direction=direction[:, axes],
    )
    assert Probe()(VOLUME, mask).tolist() == EXPECTED
    assert Probe().regions(VOLUME, mask).loc[1].tolist() == EXPECTED


@pytest.mark.parametrize(
    ("mask", "problem"),
    [
        (tk.Volume(MASK, (3, 1, 0.5), origin=(10, -20.2, 30)), "is on another grid"),
        (tk.Volume(MASK, (3, 1, 1), origin=(10, -20, 30)), "is on another grid"),
        (tk.Volume(MASK, (2, 2, 2)), "is on another grid"),
        (MASK.T, "is on another grid"),
        (tk.Volume(MASK, (3, 1, 0.5), origin=(40, -20, 30)), "selects voxels outside the volume"),
    ],
)
def test_misaligned_mask_is_refused_with_both_geometries(mask, problem):
    geometry = r"shape \(7, 9, 11\), spacing \(3, 1, 0.5\), origin \(10, -20, 30\)"
    with pytest.raises(ValueError, match=f"{problem}: it has shape .* the volume has {geometry}"):
        Probe()(VOLUME, mask)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"voxels": VOXELS[0]}, "voxels has shape"),
        ({"voxels": VOXELS[:0]}, "not empty"),
        ({"spacing": (1, 1)}, "spacing must be three numbers"),
        ({"spacing": (1, 0, 1)}, "spacing must be a number above 0"),
        ({"origin": (1, np.nan, 1)}, "origin must be finite"),
        ({"direction": np.ones((3, 3))}, "direction must be invertible"),
    ],
)
def test_volume_validates_its_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        tk.Volume(**{"voxels": VOXELS} | arguments)


def test_small_region_allocates_nothing_of_the_scan_size():
    volume, mask = tk.Volume(np.zeros((200, 200, 200), ">f4")), np.zeros((200, 200, 200), np.uint8)
    mask[50:55, 60:66, 70:77] = 3
    Probe()(volume, mask), Probe().regions(volume, mask)  # Compiles.
    tracemalloc.start()
    Probe()(volume, mask), Probe().regions(volume, mask)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < mask.nbytes / 10
