import copy
import dataclasses
import io

import numpy as np
import pytest
import timm
import torch
import torchvision
from rich.console import Console
from rich.progress import Progress
from torch import nn
from torch.nn import functional

from texturekit import TextureWarning
from texturekit._networks import Backbone
from texturekit.synthesis import (
    PRESETS,
    RECIPES,
    Recipe,
    circular_padding,
    list_layers,
    maximisation,
    maximize,
)
from texturekit.synthesis.ascent import generate_initial_noise
from texturekit.synthesis.layer_activation import LayerActivation

FLOAT32_RECIPE = Recipe(size=32, steps=6, bfloat16=False)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 6, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
    )


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def make_activation(model, layer, size, **options):
    recipe = Recipe(size=size, bfloat16=False, **options)
    return LayerActivation(Backbone(model, "cpu"), layer, recipe)


def test_maximize_returns_textures(network):
    textures = maximize(network, "5", [4, 1], size=32, steps=5, seed=3)
    assert (textures.images.shape, textures.images.dtype) == ((2, 32, 32, 3), np.uint8)
    assert textures.channels.tolist() == [4, 1]
    assert textures.history.shape == (2, 6)
    assert (textures.history[:, -1] > textures.history[:, 0]).all()
    assert textures.images.std(axis=(1, 2, 3)) == pytest.approx([51, 51], abs=4)
    assert repr(textures) == "<2 textures of 32 x 32 from Sequential 5, 2 alive, seamless>"
    assert len(maximize(network, "5", recipe=FLOAT32_RECIPE)) == 6
    assert len(maximize(network, "5", np.int64(2), size=np.int64(32))) == 1


def test_history_ends_at_activation_of_final_image(network):
    textures = maximize(network, "4", [3], recipe=FLOAT32_RECIPE, device="cpu")
    backbone = Backbone(network, "cpu")
    tiled = torch.tensor(textures.images).permute(0, 3, 1, 2).tile(3, 3) / 255
    (maps,) = backbone.compute_activations(backbone.normalize_images(tiled), ["4"])
    assert maps[0, 3, 8:16, 8:16].mean().item() == pytest.approx(textures.history[0, -1], rel=0.01)


def test_paper_recipe_matches_reference_loop(network):
    paper = RECIPES["paper"]
    assert (paper.size, paper.steps, paper.step_size, paper.crop) == (300, 100, 0.01, 25)
    textures = maximize(network, "4", range(6), recipe="paper", size=90, steps=8, device="cpu")
    channel = int(textures.history[:, 0].argmax())
    image = 0.1 * generate_initial_noise([channel], 0, 90, torch.device("cpu"))
    for _ in range(8):
        activation = network.eval()[:6](image.requires_grad_())[0, channel].mean()
        (gradient,) = torch.autograd.grad(activation, image)
        image = image.detach() + 0.01 * gradient / gradient.square().mean().sqrt()
    image = image[0, :, 25:-25, 25:-25].permute(1, 2, 0).numpy()
    expected = 255 * np.clip(0.5 + 0.2 * (image - image.mean()) / image.std(), 0, 1)
    assert np.abs(textures.images[channel] - expected).mean() < 0.5
    assert not textures.seamless


def test_texture_depends_on_seed_and_channel_not_batch(network):
    together = maximize(
        network, "4", [5, 0, 2], recipe=FLOAT32_RECIPE, steps=2, device="cpu"
    ).images
    alone = maximize(network, "4", 2, recipe=FLOAT32_RECIPE, steps=2, device="cpu").images[0]
    other = maximize(network, "4", 2, recipe=FLOAT32_RECIPE, steps=2, device="cpu", seed=1).images[
        0
    ]
    assert np.abs(together[2] - alone.astype(int)).max() <= 1
    assert np.abs(other - alone.astype(int)).mean() > 10


def test_maximize_ignores_gradient_mode_and_preserves_model(network):
    before = copy.deepcopy(network.state_dict())
    with torch.inference_mode():
        assert maximize(network, "5", [0], size=32).alive.all()
    with torch.no_grad():
        assert maximize(network, "5", [0], size=32).alive.all()
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert network.training
    assert all(
        p.grad is None and p.requires_grad and p.is_contiguous() for p in network.parameters()
    )


@pytest.mark.parametrize("layer", ["4", "5", "6"])
def test_before_relu_revives_dead_channel(network, layer):
    network[4].bias.data[0] = -0.5
    after = dataclasses.replace(FLOAT32_RECIPE, before_relu=False, hold_contrast=False)
    assert not maximize(network, layer, 0, recipe=after).alive[0]
    assert maximize(network, layer, 0, recipe=FLOAT32_RECIPE).alive[0]


def test_dead_and_constant_channels_are_not_alive(network):
    network[4].bias.data[:2] = torch.tensor([-1000, 1])
    network[4].weight.data[1] = 0
    textures = maximize(network, "5", [0, 1, 2], recipe=FLOAT32_RECIPE)
    assert textures.alive.tolist() == [False, False, True]
    assert np.isfinite(textures.history).all()


def test_before_relu_revives_resnet18_last_layer(resnet):
    after = dataclasses.replace(RECIPES["paper"], size=96, steps=2, crop=0)
    assert maximize(resnet, "layer4", range(16), recipe=after).alive.sum() <= 4
    assert maximize(resnet, "layer4", range(16), size=96).alive.sum() >= 15


def correlate_adjacent_lines(images, line):
    """Correlate row `line` with the previous row, and likewise the column. 0 is the seam."""
    planes = images.astype(float) - images.mean(axis=(1, 2), keepdims=True)
    pairs = [[planes.take(at, axis).ravel() for at in (line, line - 1)] for axis in (1, 2)]
    return np.array([np.corrcoef(as_pair)[0, 1] for as_pair in pairs])


def test_textures_tile_without_seam(resnet):
    seamless_images = maximize(resnet, "layer2", range(12), size=64).images
    plain = maximize(
        resnet, "layer2", range(12), size=64, recipe=Recipe(seamless=False, smoothing=0)
    ).images
    interior = np.mean(
        [correlate_adjacent_lines(seamless_images, line) for line in range(8, 64, 8)], axis=0
    )
    assert (correlate_adjacent_lines(seamless_images, 0) > 0.8 * interior).all()
    assert (correlate_adjacent_lines(plain, 0) < 0.3 * interior).all()


@pytest.mark.parametrize(
    ("make_model", "layer"),
    [
        (torchvision.models.resnet18, "layer4"),
        (torchvision.models.densenet121, "features.transition1"),
        (lambda: timm.create_model("tf_efficientnet_lite0"), "blocks.2"),
        (lambda: timm.create_model("convnext_atto", ls_init_value=1.0), "stages.3"),
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 4, padding="same"), nn.AvgPool2d(3, 2, 1)), "1"),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_activation_is_shift_equivariant(make_model, layer):
    torch.manual_seed(0)
    activation, inputs = make_activation(make_model(), layer, 64), torch.randn(1, 3, 64, 64)
    assert activation.can_tile
    shifted = activation(
        inputs.roll((activation.stride, -activation.stride), (2, 3)), torch.tensor([1])
    )
    expected = activation(inputs, torch.tensor([1])).roll((1, -1), (1, 2))
    assert (shifted - expected).abs().max() < 1e-3 * expected.std()


@pytest.mark.parametrize(("size", "padding"), [(5, 1), (4, (0, 2)), (2, 3)])
def test_circular_conv2d_matches_tiled_input(size, padding):
    maps = torch.randn(2, 2, size, size, dtype=torch.float64, requires_grad=True)
    rows, columns = circular_padding.as_pair(padding)
    weight = torch.randn(3, 2, 2 * rows + 1, 2 * columns + 1, dtype=torch.float64)
    center = (..., slice(2 * size, 3 * size), slice(2 * size, 3 * size))
    expected = functional.conv2d(maps.tile(5, 5), weight, padding=padding)[center]
    torch.testing.assert_close(circular_padding.conv2d(maps, weight, padding=padding), expected)
    assert torch.autograd.gradcheck(
        lambda x: circular_padding.conv2d(x, weight, padding=padding), maps
    )


@pytest.mark.parametrize("layer", ["1", "4"])
def test_activation_selects_one_channel_per_image(network, layer):
    inputs, channels = torch.randn(3, 3, 32, 32), torch.tensor([5, 0, 2])
    actual = make_activation(network, layer, 32, seamless=False)(inputs, channels)
    expected = network.eval()[: int(layer) + 1](inputs)[[0, 1, 2], channels]
    torch.testing.assert_close(actual, expected)


def test_maximize_warns_if_not_seamless(network):
    with pytest.warns(TextureWarning, match="multiple of 8.*such as 40; got 36"):
        assert not maximize(network, "6", 0, size=36, steps=1).seamless
    assert maximize(network, "5", 0, size=36, steps=1).seamless
    with pytest.warns(TextureWarning, match="without padding"):
        assert not maximize(nn.Conv2d(3, 2, 3), "output", 0, size=32, steps=1).seamless


class Vignette(nn.Module):
    def forward(self, maps):
        return maps * torch.linspace(0.5, 1, maps.shape[-1])


@pytest.mark.parametrize(
    ("steps", "tiles"),
    [
        ([nn.Upsample(scale_factor=2, mode="bilinear")], False),
        ([nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReLU(), nn.AdaptiveAvgPool2d(1)], False),
        ([nn.ConvTranspose2d(4, 4, 4, 2, 1)], False),
        ([nn.Flatten(), nn.Linear(4 * 16 * 16, 3)], False),
        ([nn.MaxPool2d(8), nn.Flatten(), nn.Linear(4 * 2 * 2, 3)], False),
        ([Vignette()], False),
        ([Vignette(), nn.AvgPool2d(16)], False),
        ([nn.AvgPool2d(16)], True),
        ([nn.Upsample(scale_factor=2)], True),
        ([nn.GroupNorm(2, 4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)], True),
    ],
)
def test_can_tile_detects_boundary_effects(steps, tiles):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2, padding=1), *steps)
    model.image_size = 32
    assert make_activation(model, "output", 32).can_tile == tiles


def test_gpu_out_of_memory_raises_memory_error(network):
    def raise_out_of_memory(module, inputs):
        if inputs[0].requires_grad:
            raise torch.OutOfMemoryError

    network[4].register_forward_pre_hook(raise_out_of_memory)
    with pytest.raises(MemoryError, match="32 x 32 pixels does not fit"):
        maximize(network, "5", 0, recipe=FLOAT32_RECIPE)


def test_transformer_uses_its_fixed_size():
    model = timm.create_model("test_vit")
    with pytest.warns(TextureWarning, match="attention"):
        textures = maximize(model, "blocks.0", [0, 1], steps=3)
    assert textures.images.shape == (2, 160, 160, 3)
    assert textures.alive.all()
    with pytest.raises(ValueError, match="only takes images of 160 x 160"):
        maximize(model, "blocks.0", 0, size=64)


@pytest.mark.parametrize("name", PRESETS)
def test_preset_layers_are_seamless(name):
    assert name in timm.list_pretrained()
    # VGG's dense layers would take longer to fill with random numbers than all the rest.
    model = timm.create_model(name, **{"mlp_ratio": 1 / 256} if name.startswith("vgg") else {})
    for layer in PRESETS[name]:
        textures = maximize(model, layer, [0], size=32, steps=1)
        assert textures.seamless
        assert np.isfinite(textures.history).all()


def test_batch_size_halves_on_out_of_memory(network, monkeypatch):
    run_gradient_ascent, sizes, max_batch_size = maximisation.run_gradient_ascent, [], 2

    def run_with_memory_limit(activation, recipe, channels, *arguments):
        sizes.append(len(channels))
        if len(channels) > max_batch_size:
            raise torch.OutOfMemoryError
        return run_gradient_ascent(activation, recipe, channels, *arguments)

    monkeypatch.setattr(maximisation, "run_gradient_ascent", run_with_memory_limit)
    assert maximize(network, "5", range(5), recipe=FLOAT32_RECIPE).channels.tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert sizes == [5, 2, 2, 1]
    max_batch_size = 0
    with pytest.raises(MemoryError, match="smaller size"):
        maximize(network, "5", range(5), recipe=FLOAT32_RECIPE)


def test_progress_counts_steps_of_all_channels(network):
    display, steps = Progress(console=Console(file=io.StringIO())), []
    display.advance = lambda task, count: steps.append(count)
    maximize(network, "5", range(3), recipe=FLOAT32_RECIPE, batch_size=2, progress=display)
    assert steps == [2] * 6 + [1] * 6


def test_maximize_accepts_model_built_in_inference_mode():
    with torch.inference_mode():
        model = nn.Sequential(nn.Conv2d(3, 2, 3, padding=1), nn.BatchNorm2d(2))
    assert maximize(model, "1", 0, recipe=FLOAT32_RECIPE).alive.all()


def test_dense_head_is_traced_at_requested_size(network):
    network.extend([nn.Flatten(), nn.Linear(6 * 4 * 4, 3)])
    with pytest.warns(TextureWarning, match="will not tile.*dense layer"):
        history = maximize(network, "8", 2, recipe=FLOAT32_RECIPE).history
    assert history[0, -1] > history[0, 0]
    with pytest.warns(TextureWarning, match="ends early.*after layer 7"):
        assert list_layers(network).index[-1] == "7"


def test_list_layers_gives_kind_channels_and_stride(network):
    assert list_layers(network).loc["4"].tolist() == ["Conv2d", 6, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "relu"}, "its layers are 0, 1, 2"),
        ({"channels": [6]}, "from 0 to 5, got 6"),
        ({"channels": range(10**12)}, "from 0 to 5, got 6"),
        ({"channels": -1}, "from 0 to 5"),
        ({"channels": "all"}, "from 0 to 5"),
        ({"channels": []}, "must not be empty"),
        ({"channels": [1, 2, 1]}, "must not repeat"),
        ({"recipe": "best"}, "one of fast, paper"),
        ({"recipe": "paper", "size": 50}, "size must be an integer from 82"),
        ({"size": 0}, "size must be"),
        ({"steps": 0}, "steps must be"),
        ({"seed": None}, "seed must be"),
        ({"batch_size": 0}, "batch_size must be"),
    ],
)
def test_maximize_rejects_invalid_arguments(network, options, message):
    with pytest.raises(ValueError, match=message):
        maximize(network, **{"layer": "5"} | options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_is_used_and_matches_cpu(network):
    torch.cuda.reset_peak_memory_stats()
    on_gpu = maximize(network, "5", size=64)
    assert torch.cuda.max_memory_allocated() > 0
    assert network[0].weight.device.type == "cpu"
    on_cpu = maximize(network, "5", size=64, device="cpu")
    np.testing.assert_allclose(on_gpu.history[:, -1], on_cpu.history[:, -1], rtol=0.05)
