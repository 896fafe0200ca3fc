import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.nn.utils import prune

from texturekit._networks import Backbone, choose_device, select_fast_dtype


def make_small_network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 6, 3, stride=2, padding=1),
    )


def test_activations_match_network_before_in_place_relu():
    network, inputs = make_small_network().eval(), torch.randn(2, 3, 12, 20)
    last, normalized = Backbone(network, "cpu").compute_activations(inputs, ["3", "1"])
    torch.testing.assert_close(last, network(inputs))
    torch.testing.assert_close(normalized, network[:2](inputs))
    assert normalized.min() < 0


def test_forward_pass_stops_at_last_requested_layer():
    network, calls = make_small_network(), []
    network[3].register_forward_pre_hook(lambda *_: calls.append(1))
    backbone = Backbone(network, "cpu")
    assert backbone.stages == ["2", "output"]
    calls.clear()
    backbone.compute_activations(torch.zeros(1, 3, 8, 8), ["0", "2"])
    assert not calls


def test_backbone_leaves_original_model_unchanged():
    network = make_small_network().double()
    before = copy.deepcopy(network.state_dict())
    Backbone(network, "cpu").compute_activations(torch.randn(2, 3, 8, 8), ["output"])
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(module.training and not module._forward_hooks for module in network.modules())
    assert all(weight.requires_grad for weight in network.parameters())


def test_backbone_numbers_repeated_module_calls():
    backbone = Backbone(torchvision.models.resnet18(), "cpu")
    names = ["layer1.0.relu", "layer1.0.relu#2", "layer1.0"]
    first, second, block = backbone.compute_activations(torch.randn(1, 3, 32, 32), names)
    assert torch.equal(second, block)
    assert not torch.equal(first, block)
    assert backbone.stages[1:] == ["layer1", "layer2", "layer3", "layer4"]


def test_activations_reshape_tokens_to_grid():
    model = timm.create_model("test_vit", dynamic_img_size=True).eval()
    model.pretrained_cfg["fixed_input_size"] = False
    inputs = torch.randn(2, 3, 48, 80)
    (maps,) = Backbone(model, "cpu").compute_activations(inputs, ["blocks.1"])
    (expected,) = model.forward_intermediates(inputs, [1], intermediates_only=True)
    torch.testing.assert_close(maps, expected)


def test_backbone_normalizes_inputs_by_pretrained_cfg():
    network, white = make_small_network(), torch.ones(1, 1, 4, 4)
    imagenet = Backbone(network, "cpu").normalize_images(white)[0, :, 0, 0]
    assert imagenet.tolist() == pytest.approx([2.2489, 2.4286, 2.64], abs=1e-3)
    network.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    assert Backbone(network, "cpu").normalize_images(white).unique().tolist() == [2]


def test_layer_error_reports_probe_failure():
    network = nn.Sequential(*make_small_network(), nn.Flatten(), nn.Linear(6 * 16 * 16, 2))
    backbone = Backbone(network, "cpu")
    assert backbone.stages == ["2", "3"]
    with pytest.raises(ValueError, match=r"fails on 224 x 224 pixels after layer 4 \(.*mat1"):
        backbone.get_layer("5")
    network.image_size = (32, 32)
    backbone = Backbone(network, "cpu")
    assert (backbone.get_layer("5").channels, backbone.probe_error, backbone.fixed_size) == (
        2,
        None,
        False,
    )


def test_stages_raises_if_probe_fails_between_feature_maps():
    backbone = Backbone(nn.Sequential(*make_small_network(), nn.Conv2d(5, 4, 3)), "cpu")
    with pytest.raises(ValueError, match=r"after layer 3 .*to have 5 channels"):
        _ = backbone.stages


def test_layers_does_not_cache_out_of_memory_error():
    network, errors = make_small_network(), [torch.OutOfMemoryError()]

    def raise_once(*_):
        if errors:
            raise errors.pop()

    network[3].register_forward_pre_hook(raise_once)
    backbone = Backbone(network, "cpu")
    with pytest.raises(torch.OutOfMemoryError):
        _ = backbone.layers
    assert "3" in backbone.layers


def test_activations_preserve_axes_of_cubic_maps():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 7, 32, 32), torchvision.ops.Permute([0, 2, 3, 1]))
    first, last = Backbone(network, "cpu").compute_activations(
        torch.randn(1, 3, 224, 224), ["0", "1"]
    )
    assert torch.equal(first, last)


def test_backbone_copies_model_with_non_leaf_tensors():
    network, inputs = make_small_network().eval(), torch.randn(1, 3, 8, 8)
    prune.l1_unstructured(network[0], "weight", 0.5)
    network.saved = {"maps": network(inputs)}
    (maps,) = Backbone(network, "cpu").compute_activations(inputs, ["3"])
    torch.testing.assert_close(maps, network.saved["maps"])


def test_unpickled_backbone_is_thread_safe():
    backbone = pickle.loads(pickle.dumps(Backbone(make_small_network(), "cpu")))
    inputs, names = torch.randn(1, 3, 64, 64), ["0", "3"] * 20
    with ThreadPoolExecutor(4) as pool:
        channel_counts = pool.map(
            lambda name: backbone.compute_activations(inputs, [name])[0].shape[1], names
        )
    assert list(channel_counts) == [4, 6] * 20


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda: Backbone("vgg61"), ValueError, "unknown model 'vgg61'.*vgg16.tv_in1k"),
        (lambda: Backbone(3), TypeError, "timm name or a torch.nn.Module"),
        (
            lambda: Backbone(make_small_network()).get_layer("x"),
            ValueError,
            "are 0, 1, 2, 3, output",
        ),
        (lambda: Backbone(timm.create_model("resnet18")).get_layer("layer5"), ValueError, "layer4"),
        (lambda: Backbone(nn.Conv2d(1, 4, 3)).layers, ValueError, "does not take RGB"),
        (lambda: choose_device("gpu"), ValueError, "one of cpu"),
    ],
)
def test_backbone_errors_list_valid_choices(function, error, message):
    with pytest.raises(error, match=message):
        function()


def test_dtype_is_float32_without_native_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert select_fast_dtype(torch.device("cpu")) == torch.float32
