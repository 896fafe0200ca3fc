"""Writers of volume files for tests."""

from pathlib import Path

import numpy as np
import pydicom
import SimpleITK


def write_volume(
    path, voxels, spacing=(3, 1, 0.5), origin=(0, 0, 0), direction=None, compress=False
):
    """Write with SimpleITK. All arguments are in the order (z, y, x)."""
    image = SimpleITK.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing(spacing[::-1])
    image.SetOrigin(origin[::-1])
    if direction is not None:
        image.SetDirection(np.flip(direction).ravel().tolist())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    SimpleITK.WriteImage(image, path, compress)
    return Path(path)


def write_dicom(path, pixels, position, **tags):
    """Write one CT slice of int16 at `position`, (z, y, x), with pixels of 1 x 0.5 mm."""
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
    dataset.update(
        {
            "SOPClassUID": pydicom.uid.CTImageStorage,
            "SeriesInstanceUID": "1.2.3",
            "Modality": "CT",
            "ImagePositionPatient": list(position[::-1]),
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [1, 0.5],
            "RescaleSlope": 1,
            "RescaleIntercept": 0,
        }
        | tags
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def write_series(directory, voxels, **tags):
    """Write slices 3 mm apart, under names without a suffix and in the reverse order."""
    for z, pixels in enumerate(voxels):
        write_dicom(Path(directory, f"IM{len(voxels) - z}"), pixels, (3 * z, 0, 0), **tags)
    return Path(directory)
