"""Reading volumes: formats, geometry and damaged files."""

import os
import struct
import sys
import tarfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from scipy.spatial.transform import Rotation

import texturekit as tk
from tests.image.test_volumes import EXPECTED, MASK, VOXELS, Probe
from tests.volume_files import write_dicom, write_series, write_volume

OBLIQUE = Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix()


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_file_preserves_voxels_and_geometry(suffix, compress):
    voxels = np.where(MASK, VOXELS, np.nan).astype(np.float32)
    path = write_volume(f"é/腫瘍.{suffix}", voxels, (3, 1, 0.5), (7, 8, 9), OBLIQUE, compress)
    volume = tk.read_volume(path)
    np.testing.assert_array_equal(volume.voxels, voxels, strict=True)
    np.testing.assert_allclose([volume.spacing, volume.origin], [(3, 1, 0.5), (7, 8, 9)], 1e-6)
    np.testing.assert_allclose(volume.direction, OBLIQUE, atol=1e-6)
    assert Probe()(path).tolist() == EXPECTED


@pytest.mark.parametrize("orientation", ["RAS", "SLP", "AIR"])
def test_mask_file_is_reoriented_onto_an_oblique_scan(orientation):
    write_volume("ct.nii.gz", VOXELS, direction=OBLIQUE)
    mask = SimpleITK.ReadImage(write_volume("m.nrrd", MASK * np.uint8(5), direction=OBLIQUE))
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(mask[1:, 2:, :6], orientation), "m.nii.gz")
    assert Probe()("ct.nii.gz", "m.nii.gz").tolist() == EXPECTED
    assert Probe().regions("ct.nii.gz", "m.nii.gz").loc[5].tolist() == EXPECTED


def test_nifti_applies_its_rescale_and_ignores_a_namesake():
    content = bytearray(write_volume("a.nii", VOXELS).read_bytes())
    content[112:120] = struct.pack("<2f", 0.5, -3)
    Path("a.nii").write_bytes(content)
    np.testing.assert_array_equal(tk.read_volume("a.nii").voxels, VOXELS * 0.5 - 3)
    np.testing.assert_array_equal(tk.read_volume(write_volume("a.nii.gz", VOXELS)).voxels, VOXELS)


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_may_be_big_endian_sheared_and_in_micrometers(image_class):
    affine = [[-500, 0, 0, 0], [0, -1000, -3000, 0], [0, 0, 4000, 7000], [0, 0, 0, 1]]
    header = image_class.header_class(endianness=">")
    header.set_xyzt_units("micron")
    image_class(VOXELS.T[..., None], np.array(affine), header).to_filename("a.nii")
    volume = tk.read_volume("a.nii")
    np.testing.assert_array_equal(volume.voxels, VOXELS)
    np.testing.assert_allclose([volume.spacing, volume.origin], [(5, 1, 0.5), (7, 0, 0)])
    nibabel.Nifti1Image(MASK.T.view("u1"), np.array(affine)).to_filename("m.nii")
    assert Probe()(volume, "m.nii")[-1] == EXPECTED[-1]


def test_mask_follows_the_form_that_its_program_read():
    image = nibabel.load(write_volume("b.nii", VOXELS))
    image.set_sform(image.slicer[::-1].affine, "aligned")
    image.to_filename("a.nii")
    nibabel.Nifti1Image(MASK.T.view("u1"), image.affine).to_filename("sform.nii")
    assert Probe()("a.nii", "sform.nii").tolist() == EXPECTED
    with pytest.warns(UserWarning, match="qform and sform differ"):
        features = Probe()(tk.read_volume("a.nii"), write_volume("qform.nrrd", MASK.view("u1")))
    assert features.tolist() == EXPECTED


def test_float_labels_that_nibabel_scaled_to_integers_are_restored():
    image, labels = nibabel.load(write_volume("a.nii", VOXELS.astype("i2"))), MASK * 1.0
    labels[0, 0, 0] = 7
    nibabel.Nifti1Image(labels.T, image.affine, image.header).to_filename("m.nii")
    assert Probe().regions("a.nii", "m.nii").index.tolist() == [1, 7]


def test_layers_of_a_segmentation_are_one_mask_but_no_labels():
    layers = np.stack([MASK & (VOXELS % 3 != 0), MASK & (VOXELS % 3 != 1)], axis=3).view("u1")
    write_volume("a.nii", VOXELS), write_volume("a.seg.nrrd", layers)
    assert Probe()("a.nii", "a.seg.nrrd").tolist() == EXPECTED
    with pytest.raises(ValueError, match="2 layers"):
        Probe().regions("a.nii", "a.seg.nrrd")


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("is_vector", [False, True])
def test_fourth_axis_becomes_channels(suffix, is_vector):
    stack = np.stack([-VOXELS, VOXELS, VOXELS * 0], axis=3 if is_vector else 0)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(stack, is_vector), f"a.{suffix}")
    assert Probe(channels=1)(f"a.{suffix}", MASK).tolist() == EXPECTED
    with pytest.raises(ValueError, match="3 channels that are not colours"):
        Probe()(f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("length", [0, 90, -30])
def test_truncated_file_is_refused(suffix, length):
    path = write_volume(f"a.{suffix}", VOXELS)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(tk.ImageReadError, match=rf"cannot read a\.{suffix}: .*truncated"):
        tk.read_volume(path)


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_corrupt_compressed_data_is_refused(suffix):
    content = (path := write_volume(f"a.{suffix}", VOXELS, compress=True)).read_bytes()
    path.write_bytes(content[:-200] + b"abcd" + content[-196:])
    with pytest.raises(tk.ImageReadError, match="damaged"):
        tk.read_volume(path)


def test_unusable_paths_are_named():
    with pytest.raises(tk.ImageReadError, match=r"a\.nrrd: No such file"):
        tk.read_volume("a.nrrd")
    write_series("p/t1", VOXELS), write_series("p/t2", VOXELS)
    with pytest.raises(tk.ImageReadError, match=r"no DICOM image .* one of p.t1, p.t2"):
        tk.read_volume("p")
    path = write_volume("a.nrrd", VOXELS).rename(os.fsdecode(b"\xe9.nrrd"))
    with pytest.raises(tk.ImageReadError, match="valid UTF-8"):
        tk.read_volume(path)


def test_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    monkeypatch.delitem(sys.modules, "texturekit._io.formats.itk", raising=False)
    monkeypatch.delattr("texturekit._io.formats.itk", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"\[medical\]"):
        tk.read_volume("a.nrrd")


def test_dicom_series_is_sorted_and_rescaled_per_slice():
    write_series("ct", VOXELS, RescaleIntercept=-1024, SpacingBetweenSlices=-3)
    write_dicom("ct/IM1", VOXELS[-1], (18, 0, 0), RescaleSlope=0.25)
    write_dicom("ct/dose.dcm", VOXELS[0], (0, 0, 0), SOPClassUID="1.2.840.10008.5.1.4.1.1.481.2")
    Path("ct/notes.txt").write_text("not DICOM")
    volume = tk.read_volume("ct")
    np.testing.assert_array_equal(volume.voxels, [*(VOXELS[:-1] - 1024), VOXELS[-1] / 4])
    assert (volume.spacing, volume.origin) == ((3, 1, 0.5), (0, 0, 0))


def test_sagittal_series_aligns_with_an_axial_mask():
    for x in range(VOXELS.shape[2]):
        tags = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "PixelSpacing": [3, 1]}
        write_dicom(f"mr/{x}.dcm", VOXELS[::-1, :, x], (18, 0, x / 2), **tags)
    expected = Probe()(
        tk.Volume(np.flip(VOXELS, (0, 2)).transpose(2, 0, 1)),
        np.flip(MASK, (0, 2)).transpose(2, 0, 1),
    )
    assert Probe()("mr", write_volume("m.nii", MASK.view("u1"))).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: Path("ct/IM3").unlink(), "missing between IM4 at 9 mm and IM2 at 15 mm"),
        (lambda: os.truncate("ct/IM1", 600), "IM1 is truncated"),
        (lambda: write_dicom("ct/b", VOXELS[0], (3, 0, 0)), "several slices at one position"),
        (lambda: write_dicom("ct/IM3", VOXELS[0], (13, 0, 0)), "not evenly spaced: IM3"),
        (lambda: write_dicom("ct/b", VOXELS[0, 1:], (21, 0, 0)), "IM1 and b differ in size"),
        (
            lambda: write_dicom(
                "ct/b", VOXELS[0], (0, 0, 0), SeriesInstanceUID="1.9", SeriesDescription="Scout"
            ),
            r"2 DICOM series, 1\.2\.3 .* 1\.9 \(Scout; b\)",
        ),
    ],
)
def test_inconsistent_series_is_refused(change, message):
    write_series("ct", VOXELS)
    change()
    with pytest.raises(tk.ImageReadError, match=message):
        Probe()("ct")


def test_ibsi_phantom_reads_equally_from_dicom_and_nifti(real_data):
    with tarfile.open(real_data("ibsi.tar.gz")) as archive:
        archive.extractall(filter="data")
    root = Path("ibsi/ct_phantom")
    mask = root / "nifti/mask/mask.nii.gz"
    expected = Probe()(root / "nifti/image/phantom.nii.gz", mask)
    np.testing.assert_array_equal(Probe()(root / "dicom/image", mask), expected)
    with pytest.raises(tk.ImageReadError, match="structure set"):
        Probe()(root / "dicom/image", root / "dicom/mask/DCM_RS_00060.dcm")


IMAGEJ = {
    "imagej": True,
    "resolution": (2, 4),
    "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"},
}
OME = {
    "ome": True,
    "metadata": {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3},
}


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({}, (1, 1, 1)),
        ({"metadata": None, "compression": "zlib"}, (1, 1, 1)),
        (IMAGEJ, (3e-3, 2.5e-4, 5e-4)),
        (IMAGEJ | {"truncate": True}, (3e-3, 2.5e-4, 5e-4)),
        (OME, (3e-3, 2.5e-4, 5e-4)),
    ],
)
def test_tiff_stack_has_its_spacing(options, spacing):
    tifffile.imwrite("a.tif", VOXELS, **options)
    tifffile.imwrite("m.tif", MASK)
    assert tk.read_volume("a.tif").spacing == pytest.approx(spacing)
    assert Probe()("a.tif", "m.tif").tolist() == EXPECTED
    os.truncate("a.tif", Path("a.tif").stat().st_size * 2 // 5)
    with pytest.raises(tk.ImageReadError, match="truncated"):
        Probe()("a.tif")


def test_tiff_layouts():
    for pixels in VOXELS:
        tifffile.imwrite("pages.tif", pixels, append=True)
    np.testing.assert_array_equal(tk.read_volume("pages.tif").voxels, VOXELS)
    metadata = {"axes": "CZYX", "Channel": {"Name": ["dapi", "gfp"]}}
    tifffile.imwrite("a.ome.tif", np.stack([-VOXELS, VOXELS]), metadata=metadata)
    assert Probe(channels=1).regions("a.ome.tif", MASK).loc[1, "gfp_checksum"] == EXPECTED[3]
    tifffile.imwrite("b.ome.tif", np.stack([VOXELS] * 2), metadata={"axes": "TZYX"})
    with pytest.raises(tk.ImageReadError, match="axes TZYX"):
        tk.read_volume("b.ome.tif")


def test_evaluate_classifies_volume_files():
    rng, labels = np.random.default_rng(0), np.arange(12) % 2
    paths = [
        write_volume(f"{i}.nii", rng.normal(9 * c, 1, (5 + c, 6, 7))) for i, c in enumerate(labels)
    ]
    results = tk.evaluate(tk.Dataset(paths, labels), [Probe()], classifiers=["1nn"], cv=2)
    assert results.table["accuracy"].min() == 1


@pytest.mark.parametrize("name", ["IM1", "IM4"])
def test_empty_end_slice_without_suffix_is_reported(tmp_path, name):
    directory = write_series(tmp_path / "scan", np.arange(64).reshape(4, 4, 4))
    (directory / "VERSION").write_text("1")
    assert tk.read_volume(directory).voxels.shape == (4, 4, 4)
    (directory / name).write_bytes(b"")
    with pytest.raises(tk.ImageReadError, match=f"{name} is truncated or damaged"):
        tk.read_volume(directory)
