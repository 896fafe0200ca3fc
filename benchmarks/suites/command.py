"""`texturekit evaluate outex-tc12 -d lbp:points=24,radius=3 --out out` on the unpacked dataset and
all cores, from start-up to the written report. The peer is a plain script with Pillow,
scikit-image and scikit-learn that prints the same two accuracies."""

import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, get_data_directory, run_python

TITLE = "The whole command"

PLAIN_SCRIPT = """
import functools, sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.metrics.pairwise import additive_chi2_kernel

root = Path(sys.argv[1])

@functools.cache
def compute_histogram(name):
    codes = local_binary_pattern(np.asarray(Image.open(root / "images" / name)), 24, 3, "uniform")
    inner = codes[3:-3, 3:-3].astype(int).ravel()
    return np.bincount(inner, minlength=26) / inner.size

def read_list(path):
    names, labels = np.loadtxt(path, str, skiprows=1, unpack=True)
    return np.array([compute_histogram(name) for name in names]), labels

for problem in "000", "001":
    train, train_labels = read_list(root / problem / "train.txt")
    test, test_labels = read_list(root / problem / "test.txt")
    print(np.mean(train_labels[additive_chi2_kernel(test, train).argmax(axis=1)] == test_labels))
"""


def unpack_tc12(directory: str) -> Path:
    """Extract the TC12 archive from TEXTUREKIT_DATA into `directory`."""
    with tarfile.open(get_data_directory() / "Outex_TC_00012.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return Path(directory, "Outex_TC_00012")


def iter_rows():
    if "TEXTUREKIT_DATA" not in os.environ:
        print("command: set TEXTUREKIT_DATA to the directory with Outex_TC_00012.tar.gz")
        return
    with tempfile.TemporaryDirectory() as directory:
        root, out = unpack_tc12(directory), Path(directory, "out")
        study = ["evaluate", "outex-tc12", "--path", root, "-d", "lbp:points=24,radius=3"]

        def run_command():
            run_python("-m", "texturekit", *study, "--out", out, "--overwrite")

        def run_plain_script():
            accuracies = np.array(run_python("-c", PLAIN_SCRIPT, root).split(), float)
            # scikit-image breaks ties by rounding, which moves a few test images.
            actual = pd.read_csv(out / "results.csv")["accuracy"]
            np.testing.assert_allclose(actual, accuracies, atol=0.005)

        run_command()
        yield Row(
            "LBP (24,3) and 1-NN on Outex TC12", "a plain script", run_command, run_plain_script, 10
        )
