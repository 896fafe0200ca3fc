"""Maps of volumes, in Python and by `texturekit map`."""

import json
from pathlib import Path

import dask.array as da
import nibabel
import numpy as np
import pytest
import SimpleITK
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import texturekit as tk
from tests.image.test_volumes import MASK, VOLUME, VOXELS, Probe
from tests.io.test_volume_files import OBLIQUE
from tests.volume_files import write_volume
from texturekit import cli
from texturekit._extraction import map_plan
from texturekit._image.resampling import resample_region

pytestmark = pytest.mark.filterwarnings("ignore:nothing to measure")
SIZES = st.tuples(*[st.integers(1, 4)] * 3)


class ResampledProbe(Probe):
    def describe(self, image):
        region = resample_region(image, (2, None, 0.7), "linear")
        return [np.nan] * 4 if region is None else super().describe(region)


def describe_each_window(descriptor, mask, window, step, padding):
    starts = [
        range(0, size - width + 1, stride)
        if padding == "valid"
        else np.clip(np.arange(0, size, stride) + stride // 2 - width // 2, 0, size - width)
        for size, width, stride in zip(VOXELS.shape, window, step, strict=True)
    ]
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), axis=3)
    boxes = [tuple(map(slice, c, c + window, strict=True)) for c in corners.reshape(-1, 3)]
    items = [
        (tk.Volume(VOXELS[b], VOLUME.spacing), None if mask is None else mask[b]) for b in boxes
    ]
    return descriptor.transform(items).reshape(*corners.shape[:3], -1).astype(np.float32)


@settings(max_examples=15)
@given(SIZES, SIZES, st.sampled_from(["valid", "same"]), st.sampled_from([None, MASK]))
def test_cell_equals_the_call_on_its_window(window, step, padding, mask):
    expected = describe_each_window(Probe(), mask, window, step, padding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(map_plan, "_MAX_TILE_VALUES", 200)
        actual = Probe(n_jobs=2).map(VOLUME, window, step, mask, padding=padding)
        volume = tk.Volume(da.from_array(VOXELS, (3, 4, 5)))
        lazy = Probe().map(volume, window, step, mask, padding=padding)
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)


@pytest.mark.parametrize("mask", [None, MASK])
def test_window_is_resampled_on_its_own_grid(mask):
    expected = describe_each_window(ResampledProbe(), mask, (3, 3, 4), (2, 2, 3), "same")
    actual = ResampledProbe().map(VOLUME, (3, 3, 4), (2, 2, 3), mask, padding="same")
    np.testing.assert_array_equal(actual, expected)


def test_stores_and_channels_give_the_same_map():
    expected = Probe().map(VOLUME, 3, mask=MASK)
    voxels = zarr.array(np.stack([-VOXELS, VOXELS], axis=3), chunks=(2, 4, 4, 1))
    out = zarr.zeros(expected.shape, dtype="f4", chunks=(2, 3, 4, 4))
    for mask in (MASK, zarr.array(MASK)):
        Probe(channels=1).map(tk.Volume(voxels), 3, mask=mask, out=out, boundary="image")
        np.testing.assert_array_equal(out[...], expected)
    lazy = Probe(channels=1).map(tk.Volume(da.from_zarr(voxels)), 3, mask=da.from_array(MASK, 4))
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_only_the_voxels_around_the_mask_are_read():
    def check_chunk(chunk, block_id=None):
        assert block_id[0] < 6
        return chunk

    voxels = da.from_array(VOXELS, (1, -1, -1)).map_blocks(check_chunk, meta=VOXELS[:0])
    expected = Probe().map(VOLUME, 2, mask=MASK)
    np.testing.assert_array_equal(Probe().map(tk.Volume(voxels), 2, mask=MASK).compute(), expected)
    out = Probe().map(tk.Volume(voxels), 2, mask=MASK, out=np.zeros_like(expected))
    np.testing.assert_array_equal(out, expected)


def test_invalid_maps_are_refused():
    with pytest.raises(ValueError, match="LBP is 2-D only"):
        tk.LBP().map(VOLUME, 9)
    with pytest.raises(ValueError, match=r"\(slices, rows, columns\), got \(3, 3\)"):
        Probe().map(VOLUME, (3, 3))
    with pytest.raises(ValueError, match="8 x 8 x 8 voxels, but the volume is only 7 x 9 x 11"):
        Probe().map(VOLUME, 8)


@pytest.mark.parametrize(
    ("options", "first_center"),
    [("", (1, 1, 2)), ("--padding same", (0, 0, 0)), ("--step 2 --mask m.nii --crop", (1, 3, 2))],
)
def test_command_writes_a_nifti_that_overlays_its_input(
    tmp_path, monkeypatch, options, first_center
):
    monkeypatch.chdir(tmp_path)
    source = SimpleITK.ReadImage(
        write_volume("a.nrrd", VOXELS, origin=(1, 2, 3), direction=OBLIQUE)
    )
    write_volume("m.nii", MASK.view("u1"), origin=(1, 2, 3), direction=OBLIQUE)
    line = f"map a.nrrd -d firstorder -w 3,3,5 -o map.nii.gz --preview p.png {options}"
    assert cli.run(line.split()) == 0
    cells, step = tk.read_volume("map.nii.gz"), 2 if "step" in options else 1
    position = source.TransformIndexToPhysicalPoint(first_center[::-1])[::-1]
    np.testing.assert_allclose(cells.origin, position, atol=1e-5)
    np.testing.assert_allclose(cells.direction, OBLIQUE, atol=1e-6)
    np.testing.assert_allclose(cells.spacing, np.multiply(VOLUME.spacing, step), 1e-6)
    padding, mask = "same" if "same" in options else "valid", MASK if step == 2 else None
    expected = tk.FirstOrder().map(VOLUME, (3, 3, 5), step, mask, padding=padding)
    np.testing.assert_array_equal(cells.voxels, expected[:, 1:] if step == 2 else expected)
    record = json.loads(Path("map.nii.gz.json").read_text())
    assert record["features"] == list(tk.FirstOrder().get_feature_names_out())


def test_map_overlays_a_nifti_whose_forms_differ(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = nibabel.load(write_volume("b.nii", VOXELS, direction=OBLIQUE))
    source.set_sform([[1, 0.2, 0, 5], [0, 2, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]], "mni")
    source.to_filename("a.nii")
    assert cli.run(["map", "a.nii", "-d", "ngtdm", "-w", "3", "-o", "map.nii"]) == 0
    cells, expected = nibabel.load("map.nii"), nibabel.affines.from_matvec(np.eye(3), [1, 1, 1])
    np.testing.assert_allclose(cells.get_sform(), source.get_sform() @ expected, atol=1e-5)
    np.testing.assert_allclose(cells.get_qform(), source.get_qform() @ expected, atol=1e-5)
    assert (cells.header["qform_code"], cells.header["sform_code"]) == (1, 4)
