"""Radiomics against IBSI's reference values: `python -m benchmarks.ibsi PATH`."""

import argparse
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import texturekit as tk
from benchmarks import pages

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "tests" / "golden"
FAMILIES = {
    "stat": "Statistics",
    "ih": "Histogram",
    "cm": "GLCM",
    "rlm": "GLRLM",
    "szm": "GLSZM",
    "dzm": "GLDZM",
    "ngt": "NGTDM",
    "ngl": "NGLDM",
}
# The scopes of each configuration's aggregations, and its other parameters.
CONFIGURATIONS = {
    "digital_phantom": ("2d 2.5d 3d", "levels=6"),
    "config_A": ("2d 2.5d", "intensity_range=-500,400,binning=fixed-width"),
    "config_B": ("2d 2.5d", "spacing=None,2,2,intensity_range=-500,400"),
    "config_C": ("3d", "spacing=2,intensity_range=-1000,400,binning=fixed-width"),
    "config_D": ("3d", "spacing=2,outlier_sigma=3"),
    "config_E": ("3d", "spacing=2,interpolation=cubic,intensity_range=-1000,400,outlier_sigma=3"),
}


def load_digital_phantom():
    """Return the volume and its mask."""
    phantom = json.loads((GOLDEN_DIRECTORY / "ibsi-phantom.json").read_text())
    return tk.Volume(np.array(phantom["voxels"]), phantom["spacing"]), np.array(phantom["mask"])


def extract_ct_phantom(archive_path, output_directory):
    """Unpack the NIfTI files, and return the paths of the image and its mask."""
    names = [f"ibsi/ct_phantom/nifti/{name}.nii.gz" for name in ("image/phantom", "mask/mask")]
    with tarfile.open(archive_path) as archive:
        archive.extractall(output_directory, names)
    return [Path(output_directory, name) for name in names]


def compare_with_reference(dataset, volume, mask):
    """Return the published values of one configuration, with `actual` and `is_match` columns."""
    (scopes, settings), actual = CONFIGURATIONS[dataset], {}
    for scope in scopes.split():
        for method in ("averaged", "merged"):
            radiomics = tk.make_descriptor(f"radiomics:{settings},aggregation={scope}-{method}")
            actual |= zip(radiomics.get_feature_names_out(), radiomics(volume, mask), strict=True)
    table = pd.read_csv(GOLDEN_DIRECTORY / "ibsi-values.csv", comment="#")
    table = table[table.dataset == dataset].assign(actual=table.tag.map(actual))
    rounded = table.actual.map(lambda value: float(f"{value:.3g}"))  # As the published values are.
    margin = table.tolerance + 1e-12 * table.value.abs()  # Decimal fractions are not exact.
    return table.assign(is_match=(rounded - table.value).abs() <= margin)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="ibsi.tar.gz, with IBSI's CT phantom")
    rows, match_count, value_count = [], 0, 0
    with tempfile.TemporaryDirectory() as directory:
        ct_phantom = extract_ct_phantom(parser.parse_args().path, directory)
        for dataset, (_, settings) in CONFIGURATIONS.items():
            phantom = load_digital_phantom() if dataset == "digital_phantom" else ct_phantom
            table = compare_with_reference(dataset, *phantom)
            groups = table.is_match.groupby(table.tag.str.split("_").str[0])
            cells = [f"{groups.sum()[prefix]}/{groups.size()[prefix]}" for prefix in FAMILIES]
            title = dataset.replace("config_", "CT, ").replace("digital_phantom", "Digital")
            rows.append([title, *cells, f"`{settings}`"])
            match_count, value_count = match_count + table.is_match.sum(), value_count + len(table)
    text = pages.format_table(["Phantom", *FAMILIES.values(), "Parameters"], rows)
    text += f"\n\n{match_count:,} of the {value_count:,} published values are within tolerance."
    print(text)
    pages.write_section("radiomics.md", "ibsi", text)


if __name__ == "__main__":
    main()
