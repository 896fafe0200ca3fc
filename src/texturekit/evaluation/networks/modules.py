"""The two trainable networks. Neither uses torch's global random state."""

import itertools
import math
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from texturekit._networks import select_fast_dtype

_CHANNEL_COUNTS = 16, 32, 64, 128, 128
_HIDDEN_SIZE = 128


class ConvNet(nn.Module):
    """Five convolutions with four poolings, global average pooling, two dense layers."""

    def __init__(self, plane_count: int, class_count: int, seed: int) -> None:
        super().__init__()
        with torch.device("meta"):
            layers: list[nn.Module] = []
            for in_channels, out_channels in itertools.pairwise((plane_count, *_CHANNEL_COUNTS)):
                layers.append(nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False))
                layers += [nn.BatchNorm2d(out_channels), nn.ReLU(True), nn.MaxPool2d(2)]
            self.convolutions = nn.Sequential(*layers[:-1])
            self.dense = nn.Sequential(
                nn.Linear(_CHANNEL_COUNTS[-1], _HIDDEN_SIZE),
                nn.ReLU(True),
                nn.Linear(_HIDDEN_SIZE, class_count),
            )
        random = torch.Generator().manual_seed(seed)
        for layer in self.to_empty(device="cpu").modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, math.sqrt(5), generator=random)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
        self.to(memory_format=torch.channels_last)

    @override
    def forward(self, squares: Tensor) -> Tensor:
        """Return the logits of `(n, planes, size, size)` from 0 to 255."""
        is_half = self.training and select_fast_dtype(squares.device) == torch.bfloat16
        with torch.autocast(squares.device.type, torch.bfloat16, enabled=is_half):
            maps = self.convolutions(squares.float() / 128 - 1)
        return self.dense(maps.float().mean(dim=(2, 3)))


class Head(nn.Module):
    """A convolution, ReLU, global average pooling and a dense layer, with one weight vector.

    Attributes
    ----------
    weight_scales
        The initialization scale of each weight: one over the root of its layer's number of inputs.
    centre, scale
        The shift and divisor of the inputs. Saved models contain these names.
    """

    weight_scales: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, channel_count: int, class_count: int, filters: int, kernel: int, seed: int):
        super().__init__()
        self.filters, self.kernel = filters, kernel
        fan_in = channel_count * kernel**2
        self.sizes = [filters * fan_in, filters, filters * class_count, class_count]
        weight_scales = torch.tensor([fan_in, fan_in, filters, filters]) ** -0.5
        weight_scales = weight_scales.repeat_interleave(torch.tensor(self.sizes))
        self.register_buffer("weight_scales", weight_scales, persistent=False)
        self.register_buffer("centre", torch.zeros(channel_count, 1, 1))
        self.register_buffer("scale", torch.ones(()))
        draws = torch.rand(len(weight_scales), generator=torch.Generator().manual_seed(seed))
        self.weights = nn.Parameter((2 * draws - 1) * weight_scales)

    def fit_standardization(self, maps: Tensor) -> None:
        """Centre each channel. All have one scale, so that sparse ones are not amplified."""
        variances, means = torch.var_mean(maps.float(), dim=(0, 2, 3), correction=0)
        self.centre.copy_(means[:, None, None])
        self.scale.fill_(float(variances.mean().sqrt()) or 1.0)

    @override
    def forward(self, maps: Tensor) -> Tensor:
        """Return the logits, `(n, classes)`."""
        return self.compute_population_logits(self.weights[None], maps)[0]

    def compute_population_logits(self, population: Tensor, maps: Tensor) -> Tensor:
        """Return `(agents, n, classes)` for one weight vector per row, in one convolution."""
        agent_count = len(population)
        filters, biases, dense, offsets = population.split(self.sizes, dim=1)  # type: ignore[no-untyped-call]
        responses = functional.conv2d(
            (maps - self.centre) / self.scale,
            filters.reshape(agent_count * self.filters, -1, self.kernel, self.kernel),
            biases.flatten(),
            padding=self.kernel // 2,
        )
        hidden = responses.relu_().mean(dim=(2, 3)).view(len(maps), agent_count, -1).transpose(0, 1)
        return torch.baddbmm(offsets[:, None], hidden, dense.view(agent_count, self.filters, -1))
