"""Deep's poolings on colour photographs: `python -m benchmarks.deep_color [--write]`.

TEXTUREKIT_DATA names the directory that contains dtd10.tar.gz: the first 60 images of the first 10
classes of DTD, at 224 x 224 pixels. Settings are compared on the training images alone.
"""

import argparse
import functools

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, label_binarize
from torch.nn import functional

import texturekit as tk
from benchmarks import pages
from benchmarks.harness import get_data_directory
from texturekit.descriptors.deep.backbones import get_shared_backbone
from texturekit.descriptors.deep.vortex import sum_decoders

TRAIN_COUNT = 20
DINOV2, BLOCKS = "vit_small_patch14_dinov2.lvd142m", [f"blocks.{i}" for i in range(12)]
NETWORKS = {
    "ConvNeXt-Tiny, 4 stages": ("convnext_tiny.in12k_ft_in1k", [f"stages.{i}" for i in range(4)]),
    "DINOv2-Small, 12 blocks": (DINOV2, BLOCKS),
    "DINOv2-Small, last 4 blocks": (DINOV2, BLOCKS[-4:]),
}
POOLINGS = ["unit"], ["max"], ["unit", "std"], ["vortex"]
RECOMMENDED = "DINOv2-Small, last 4 blocks", ["unit", "std"]


@functools.cache
def encode_positions(length, size):
    """Return `(length, cells)` sines and cosines: of the column, and then of the row."""
    angles = 10_000 ** (-torch.arange(0, length // 2, 2) / (length // 2))[:, None] * torch.arange(
        size
    )
    waves = torch.stack([angles.sin(), angles.cos()], dim=1).view(-1, size)
    return torch.cat([waves.repeat(1, size), waves.repeat_interleave(size, dim=1)])


def pool_radam(layers):
    """RADAM (Scabini et al., 2023): all layers at the middle one's size, with their positions."""
    size = layers[len(layers) // 2].shape[-1]
    maps = [functional.normalize(each, dim=(2, 3)) for each in layers]
    maps = [functional.interpolate(each, size, mode="bilinear") for each in maps]
    cells = torch.cat(maps, dim=1).flatten(2)
    cells = (cells + encode_positions(cells.shape[1], size)).mT
    return sum_decoders(cells, torch.ones(1, 1, size**2), encoder_count=4, bias=0)[0].numpy()


def make_color_descriptor(network, pooling):
    return tk.Deep(*NETWORKS[network], pooling, negative=False, color_space="rgb")


def iter_settings(images):
    """Yield the network, the pooling, the features, and a descriptor to test or None."""
    default = tk.Deep()
    yield "`Deep()`, in grey", "`unit`", default.transform(images), default
    for network, (model, layers) in NETWORKS.items():
        deep = make_color_descriptor(network, ["unit", "std", "max", "vortex"])
        features, names = deep.transform(images), deep.get_feature_names_out().astype(str)
        suffixes = np.strings.rstrip(np.strings.rpartition(names, "_")[2], "0123456789")
        for pooling in POOLINGS:
            is_recommended = (network, pooling) == RECOMMENDED
            yield (
                network,
                ", ".join(f"`{name}`" for name in pooling),
                features[:, np.isin(suffixes, pooling)],
                make_color_descriptor(network, pooling) if is_recommended else None,
            )
        backbone, rows = get_shared_backbone(model, "cpu", "dinov2" in model), []
        for image in images:
            inputs = backbone.normalize_images(torch.tensor(image).permute(2, 0, 1)[None] / 255)
            rows.append(pool_radam(backbone.compute_activations(inputs, layers)))
        yield network, "RADAM", np.array(rows, np.float64), None


def score_fold(model, features, labels):
    """The ridge's squared error varies less between folds than its accuracy does."""
    scores = model.decision_function(features)
    targets = label_binarize(labels, classes=model.classes_, neg_label=-1)
    accuracy = np.mean(scores.argmax(axis=1) == targets.argmax(axis=1))
    return {"accuracy": accuracy, "squared_error": np.mean((scores - targets) ** 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments = parser.parse_args()
    data = tk.datasets.load_folder(get_data_directory() / "dtd10.tar.gz")
    images = np.array(
        [np.broadcast_to(np.atleast_3d(i.read()), (224, 224, 3)) for i in data.images]
    )
    is_train = np.tril(data.labels == data.labels[:, None], -1).sum(axis=1) < TRAIN_COUNT
    rows, train_labels, test_labels = [], data.labels[is_train], data.labels[~is_train]
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0)
    for network, pooling, features, descriptor in iter_settings(images[is_train]):
        length, error_count = features.shape[1], ""
        model = make_pipeline(StandardScaler(), RidgeClassifierCV(length * np.logspace(-2, 1, 7)))
        scores = cross_validate(model, features, train_labels, cv=folds, scoring=score_fold)
        if descriptor is not None:
            model.fit(features, train_labels)
            predictions = model.predict(descriptor.transform(images[~is_train]))
            error_count = str(np.count_nonzero(predictions != test_labels))
        accuracy = f"{100 * scores['test_accuracy'].mean():.1f}"
        squared_error = f"{scores['test_squared_error'].mean():.3f}"
        rows.append([network, pooling, str(length), accuracy, squared_error, error_count])
    header = ["Network", "Pooling", "Length", "Accuracy, %", "Squared error"]
    print(text := pages.format_table([*header, f"Errors in {len(test_labels)} test images"], rows))
    if arguments.write:
        pages.write_section("descriptors/deep.md", "color", text)


if __name__ == "__main__":
    main()
