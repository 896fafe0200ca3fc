import pickle
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import timm
import torch
from hypothesis import given

import texturekit as tk
from tests.reference.fill import crop_and_fill
from tests.reference.vortex import compute_vortex
from tests.support import masked_images
from texturekit import Deep
from texturekit._extraction import image_pooling

nn = torch.nn

POOLINGS = "unit", "mean", "std", "max"
SMALL_MODEL = "convnext_atto.d2_in1k"
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
BRICK = skimage.data.brick()
IMAGENET_MEAN = np.reshape([0.485, 0.456, 0.406], (3, 1, 1))
IMAGENET_STD = np.reshape([0.229, 0.224, 0.225], (3, 1, 1))


def make_small_network(kernel=3):
    """Layer 1 has 5 channels at a stride of 2, and layer 4 has 6 at a stride of 4."""
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 5, kernel, 2, kernel // 2),
        nn.Tanh(),
        nn.Conv2d(5, 6, kernel, 2, kernel // 2),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
    ).eval()


def compute_reference(network, image, mask):
    """All poolings of the small network, from one pass over the whole image in float64."""
    padding = [(0, -size % 4) for size in mask.shape]
    image = np.pad(image / 255, [(0, 0)] * (image.ndim - 2) + padding, "symmetric")
    mask = np.pad(mask, padding)
    network, features = pickle.loads(pickle.dumps(network)).double(), []
    for view, view_mask in (image, mask), (1 - image[..., ::-1, ::-1], mask[::-1, ::-1]):
        for depth, stride in (2, 2), (5, 4):
            inputs = torch.tensor((view - IMAGENET_MEAN) / IMAGENET_STD)
            maps = network[:depth](inputs[None])[0].detach().numpy()
            cells = maps.reshape(len(maps), -1).T
            weights = (
                view_mask.reshape(len(view_mask) // stride, stride, -1, stride).mean((1, 3)).ravel()
            )
            norms = np.linalg.norm(cells, axis=1, keepdims=True).clip(1e-12)
            cell_mean = np.average(cells, 0, weights)
            cell_std = np.average((cells - cell_mean) ** 2, 0, weights) ** 0.5
            unit = np.average(cells / norms, 0, weights)
            features.append([unit, cell_mean, cell_std, cells[weights > 0].max(axis=0)])
    return np.hstack(features).ravel()


@given(masked_images())
def test_deep_matches_reference_pooling(case):
    image, mask = case
    mask[0, -1] = True
    network = make_small_network()
    expected = compute_reference(network, *crop_and_fill(image, mask))
    actual = Deep(network, pooling=POOLINGS, device="cpu")(image, mask)
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_deep_rgb_gives_the_network_all_colors_at_once():
    network, image = make_small_network(), skimage.data.astronaut()[100:141, 180:230]
    mask = np.hypot(*(np.indices(image.shape[:2]) - 21)) < 17
    planes, masks = zip(*(crop_and_fill(image[..., i], mask) for i in range(3)), strict=True)
    expected = compute_reference(network, np.array(planes), masks[0])
    deep = Deep(network, pooling=POOLINGS, device="cpu", color_space="rgb")
    for actual in deep(image, mask), deep(image / 255, mask), deep.regions(image, mask * 1).loc[1]:
        np.testing.assert_allclose(actual, expected, atol=2e-5)
    np.testing.assert_allclose(deep.map(image, 16, 8)[1, 2], deep(image[8:24, 16:32]), atol=2e-5)
    whole = deep.map(image[:40, :48], (40, 48), boundary="image")[0, 0]
    np.testing.assert_allclose(whole, deep(image[:40, :48]), atol=2e-5)
    grey = Deep(network, pooling=POOLINGS, device="cpu")
    np.testing.assert_allclose(deep(image[..., 0]), grey(image[..., 0]), atol=2e-5)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("u2", 0, 65535), ("i2", -1000, 1550), ("f4", 2, 7)]
)
def test_deep_rgb_scales_by_value_range(dtype, low, high):
    image = skimage.data.astronaut()[100:124, 180:212]
    deep = Deep(make_small_network(), device="cpu", color_space="rgb")
    expected, scaled = deep(image), (low + image * ((high - low) / 255)).astype(dtype)
    deep.set_params(value_range=(low, high))
    np.testing.assert_allclose(deep(scaled), expected, atol=1e-5)
    deep.set_params(channel_axis=0)
    np.testing.assert_allclose(deep(scaled.transpose(2, 0, 1)), expected, atol=1e-5)


def test_deep_rgb_masks_pixels_with_nan_in_one_channel():
    image = skimage.data.astronaut()[100:124, 180:212] / 255
    deep, mask = Deep(make_small_network(), color_space="rgb"), np.ones((24, 32), bool)
    mask[5:9, 3:20] = False
    expected = deep(image, mask)
    image[~mask, 1] = np.nan
    np.testing.assert_allclose(deep(image), expected, atol=1e-6)


def test_deep_vortex_matches_least_squares_reference():
    network, image = make_small_network(), BRICK[:24, :36]
    mask = np.ones(image.shape, bool)
    mask[5:14, 7:22] = False
    inputs = (crop_and_fill(image, mask)[0] / 255 - IMAGENET_MEAN) / IMAGENET_STD
    cells, weights = [], []
    for depth, stride in (2, 2), (3, 4), (5, 4):
        maps = network[:depth](torch.tensor(inputs).float()[None])[0].detach().double().numpy()
        cells.append(maps.reshape(len(maps), -1).T)
        weights.append(mask.reshape(24 // stride, stride, -1, stride).mean((1, 3)).ravel())
    expected = [  # Layers 2 and 4 both have 6 channels.
        *compute_vortex(cells[0], weights[0]),
        *compute_vortex(np.vstack(cells[1:]), np.hstack(weights[1:])),
    ]
    deep = Deep(network, [1, 2, 4], "vortex", negative=False, device="cpu")
    np.testing.assert_allclose(deep(image, mask), expected, atol=1e-4)
    assert list(deep.get_feature_names_out()[4:6]) == ["1_vortex4", "4_vortex0"]


def test_deep_vortex_is_nearly_independent_of_image_size():
    deep, tile = Deep(make_small_network(kernel=1), pooling="vortex"), BRICK[:64, :64]
    np.testing.assert_allclose(deep(np.tile(tile, (3, 9))), deep(tile), rtol=0.01, atol=0.01)


def test_deep_vortex_map_describes_each_window_for_either_boundary():
    deep, image = Deep(make_small_network(), pooling=["mean", "vortex"]), BRICK[:24, :32]
    for boundary in "window", "image":
        cells = deep.map(image, 16, 8, boundary=boundary)
        np.testing.assert_allclose(cells[1, 2], deep(image[8:24, 16:32]), atol=1e-4)


def test_deep_keeps_dinov2_patch_size_of_pickle_without_color_space():
    deep = Deep.__new__(Deep)
    state = Deep(DINOV2).__getstate__()
    deep.__setstate__({name: value for name, value in state.items() if name != "color_space"})
    assert not pickle.loads(pickle.dumps(deep))._allows_resizing


def test_deep_runs_dinov2_at_the_size_of_the_image():
    name, image = DINOV2, skimage.data.astronaut()[100:128, 180:222]
    network = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    inputs = (image / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    with torch.no_grad():
        layers = network.get_intermediate_layers(
            torch.tensor(inputs).float().permute(2, 0, 1)[None], 12
        )
    deep = Deep(name, pooling="mean", negative=False, device="cpu", color_space="rgb")
    np.testing.assert_allclose(deep(image), torch.cat(layers, 2)[0].mean(0), atol=1e-3)


def test_deep_pools_patches_as_one_image():
    network = make_small_network(kernel=1)  # With 1 x 1 kernels, patch borders change no cell.
    image = np.tile(skimage.data.camera(), (3, 2))[:1101, :703]
    mask = np.ones(image.shape, bool)
    mask[:400, :380] = False  # One patch is fully masked.
    deep = Deep(network, pooling=POOLINGS, device="cpu")
    expected = compute_reference(network, image, mask)
    rows = deep.transform([BRICK[:9], (image, mask), BRICK[:9]])
    np.testing.assert_allclose(rows[1], expected, atol=1e-4)
    np.testing.assert_allclose(rows[::2], [deep(BRICK[:9])] * 2, atol=1e-5)
    np.testing.assert_array_equal(deep.set_params(n_jobs=2)(image, mask), deep(image, mask))


@pytest.mark.parametrize("poolings", [POOLINGS, "vortex"])
def test_deep_passes_check_descriptor_with_every_pooling(poolings):
    deep = Deep(make_small_network(), pooling=poolings, device="cpu")
    tk.testing.check_descriptor(deep, tolerance=1e-3)


def test_deep_feature_names_match_features():
    network = make_small_network()
    all_poolings = Deep(network, pooling=POOLINGS)
    features_by_name = dict(
        zip(all_poolings.get_feature_names_out(), all_poolings(BRICK[:32]), strict=True)
    )
    std_only = Deep(network, layers=4, pooling="std", negative=False)
    assert list(std_only.get_feature_names_out()) == [f"4_std{channel}" for channel in range(6)]
    expected = [features_by_name[name] for name in std_only.get_feature_names_out()]
    np.testing.assert_allclose(std_only(BRICK[:32]), expected, atol=1e-5)


def test_deep_leaves_module_unchanged_and_detects_updates():
    network, thread_count = make_small_network().train(), torch.get_num_threads()
    deep = Deep(network)
    before = deep(BRICK[:32])
    assert network.training
    assert network[0].weight.is_contiguous()
    assert network[3].num_batches_tracked == 0
    assert torch.get_num_threads() == thread_count
    network(torch.rand(2, 3, 8, 8))  # This moves the running means.
    assert np.abs(deep(BRICK[:32]) - before).max() > 1e-3


def test_deep_detects_unversioned_module_changes():
    network = make_small_network()
    deep = Deep(network)
    deep(BRICK[:32])
    network[0].weight.data[1] = 0
    np.testing.assert_array_equal(deep(BRICK[:32]), pickle.loads(pickle.dumps(deep))(BRICK[:32]))
    network[3].eps = 1.0
    np.testing.assert_array_equal(deep(BRICK[:32]), pickle.loads(pickle.dumps(deep))(BRICK[:32]))


def test_deep_supports_module_that_calls_view():
    class ViewLayer(nn.Module):
        def forward(self, maps):
            return maps.view(len(maps), -1).view(maps.shape)

    plain, with_view = make_small_network(), make_small_network()
    with_view.insert(1, ViewLayer())
    np.testing.assert_allclose(Deep(with_view)(BRICK[:32]), Deep(plain)(BRICK[:32]), atol=1e-6)


def test_deep_accepts_any_image_for_fixed_size_transformer():
    model = timm.create_model("test_vit")
    deep, tile = Deep(model), BRICK[:160, :160]
    np.testing.assert_allclose(deep(np.tile(tile, (1, 2))), deep(tile), atol=1e-5)
    assert np.isfinite(deep.transform([BRICK[:5, :70], BRICK[:1, :1]])).all()


def test_deep_pads_images_for_unpadded_convolutions():
    model = nn.Sequential(nn.Conv2d(3, 4, 7, 2), nn.Conv2d(4, 4, 7, 2))
    assert np.isfinite(Deep(model)(BRICK[:3, :3])).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"layers": "9"}, "no layer '9': its layers are 0, 1"),
        ({"layers": "5"}, "5 is a vector"),
        ({"layers": ["1", 1]}, "layers must not repeat"),
        ({"pooling": ("mean", "median")}, "pooling must be one of"),
        ({"model": "resnet1"}, "unknown model 'resnet1'"),
        ({"device": "cuda:99"}, "device must be one of"),
    ],
)
def test_deep_rejects_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        Deep(**{"model": make_small_network()} | parameters)(BRICK)


@pytest.mark.parametrize("half", [False, True])
def test_pretrained_deep_meets_documented_tolerance(half):
    tiles = BRICK[:192].reshape(3, 64, 8, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    deep = Deep(SMALL_MODEL, half=half)
    exact = np.array([Deep(SMALL_MODEL, device="cpu")(tile) for tile in tiles])
    tolerance = 2e-2 if half else 2e-3 if torch.accelerator.is_available() else 1e-5
    np.testing.assert_allclose(deep.transform(tiles), exact, atol=tolerance * np.abs(exact).max())
    assert len(pickle.dumps(deep)) < 1000


def test_listing_descriptors_does_not_need_torch():
    script = """
import sys
class NoTorch:
    def find_spec(name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch)
import texturekit as tk
from texturekit.cli import listing, options
listing.run_list()
assert "deep" in tk.list_descriptors() and "deep" not in options.make_descriptors(["all"])
for attempt in lambda: tk.Deep()([[0.5]]), lambda: tk.make_classifier(None, "whale"):
    try:
        attempt()
    except ModuleNotFoundError as error:
        print(error)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout.count('pip install ".[torch]"') == 2, process.stderr


def test_deep_reaches_expected_vistex_accuracy(real_data):
    data = tk.datasets.load("vistex", real_data("vistex25.tar.gz"))
    assert tk.evaluate(data, Deep(), "linear").table["accuracy"][0] >= 0.99


def test_deep_pooled_map_matches_reference_across_blocks(monkeypatch):
    monkeypatch.setattr(image_pooling, "_MAX_BLOCK_SIZE", 2)
    network, image = make_small_network(), BRICK[:40, :204]
    deep = Deep(network, pooling=POOLINGS, device="cpu")
    cells = deep.map(image, (14, 19), (26, 37), boundary="image")
    for i, j in np.ndindex(cells.shape[:2]):
        window_mask = np.zeros(image.shape, bool)
        window_mask[26 * i :, 37 * j :][:14, :19] = True
        expected = compute_reference(network, image, window_mask)
        np.testing.assert_allclose(cells[i, j], expected, 1e-4, 1e-5)
