"""A plain ConvNet against frozen VGG-16 features, with a head trained by gradient or by whales.

python whale_network.py outex-tc12|brodatz|kylberg PATH [--classes 24] [--every 8] [--repeats 3]
"""

import argparse

import numpy as np

import texturekit as tk
from texturekit.evaluation import ConvNetClassifier, TransferClassifier, WhaleClassifier

NETWORKS = {
    "plain ConvNet": ConvNetClassifier(),
    "head by gradient": TransferClassifier(),
    "head by gradient, then whales": WhaleClassifier(),
    "head by whales alone": WhaleClassifier(refine=False),
}


def load_dataset(name, path, tile, class_count, every):
    """Load the dataset into memory, so that it is rotated and resized only once."""
    data = tk.datasets.load(name, path, tile=tile if name == "brodatz" else None)
    if name == "brodatz":  # The paper rotates the training images too.
        data = tk.datasets.rotate(data, range(0, 360, 9))
    data = tk.datasets.resize(data, 128)
    data = data.subset(slice(None, None, every), classes=data.classes[:class_count].tolist())
    indices = np.arange(len(data))
    return data.derive([data.read(index) for index in indices], indices, data.names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=["outex-tc12", "brodatz", "kylberg"])
    parser.add_argument("path", help="the dataset's directory or archive")
    parser.add_argument("--cv", default="80/10/10", help="the protocol; own is the dataset's")
    parser.add_argument("--tile", type=int, default=0, help="tile Brodatz before rotating it")
    parser.add_argument("--repeats", type=int, default=1, help="how many splits to draw")
    parser.add_argument("--classes", type=int, help="keep only this many classes")
    parser.add_argument("--every", type=int, help="keep every Nth image")
    arguments = parser.parse_args()
    data = load_dataset(
        arguments.name, arguments.path, arguments.tile, arguments.classes, arguments.every
    )
    results = tk.evaluate(
        data, None, NETWORKS, cv=arguments.cv, repeats=arguments.repeats, progress=True
    )
    accuracy = 100 * results.table.pivot(index="classifier", columns="split", values="accuracy")
    print(f"Accuracy (%) on {data}")
    print(accuracy.assign(mean=accuracy.mean(axis=1)).loc[list(NETWORKS)].round(2).to_string())
