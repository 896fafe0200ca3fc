"""Time the paper's loop against `tk.synthesis.maximize`: python -m benchmarks.synthesis

Both sides get the same loaded network and the same threads, and nothing is extrapolated.
"""

import argparse
import sys
import time

import numpy as np
import timm
import torch

from benchmarks import pages
from texturekit._networks import select_fast_dtype
from texturekit.synthesis import maximize

MODEL, LAYER, RELU = "vgg16.tv_in1k", "features.19", 20  # block4_conv2
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)
# A texture loses much of its activation when shifted against the pooling grid of 8 pixels. The
# paper's crop of 25 shifts it, so its images are scored from pixel 32.
ALIGNED = slice(7, None)
MIN_ACTIVATION, MIN_SPEEDUP = 0.95, {"cpu": 5, "cuda": 15}


def run_paper_loop(network, channel, device, steps=100):
    """Synthesize one texture as in the paper. Return None if the initial activation is zero."""
    noise = torch.rand(1, 3, 300, 300, generator=torch.Generator().manual_seed(channel))
    image = (0.35 * (noise - 0.5)).to(device)
    for step in range(steps):
        activation = network(image.requires_grad_())[0, channel].mean()
        if step == 0 and activation == 0:
            return None
        (gradient,) = torch.autograd.grad(activation, image)
        image = image.detach() + 0.01 * gradient / gradient.square().mean().sqrt().clamp_min(1e-20)
    image = image[0, :, 25:-25, 25:-25]
    image = (0.5 + 0.2 * (image - image.mean()) / image.std()).clamp(0, 1)
    return (255 * image).round().byte().permute(1, 2, 0).cpu().numpy()


def measure_activation(network, image, channel, device):
    """The plain network's mean activation, after the ReLU, on 240 x 240 pixels at one contrast."""
    pixels = torch.tensor(image[:240, :240]).permute(2, 0, 1)[None].float()
    pixels = 0.5 + 0.2 * (pixels - pixels.mean()) / pixels.std()
    return network(((pixels - MEAN) / STD).to(device))[0, channel].mean().item()


def compare_methods(model, device, count):
    """Return the seconds that each side takes for a texture, and the ratios of the activations."""
    network = model.features[: RELU + 1]
    order = np.random.default_rng(0).permutation(512).tolist()
    run_paper_loop(
        network,
        next(c for c in order if run_paper_loop(network, c, device, 1) is not None),
        device,
        2,
    )
    paper_images, paper_seconds = {}, 0.0
    for channel in order:
        start = time.perf_counter()
        if (image := run_paper_loop(network, channel, device)) is not None:
            paper_seconds += time.perf_counter() - start
            paper_images[channel] = image
        if len(paper_images) == count:
            break

    maximize(model, LAYER, list(paper_images), steps=1, device=device, progress=False)
    start = time.perf_counter()
    textures = maximize(model, LAYER, list(paper_images), device=device, progress=False)
    seconds = time.perf_counter() - start
    ratios = [
        measure_activation(network, image, channel, device)
        / measure_activation(network, paper_images[channel][ALIGNED, ALIGNED], channel, device)
        for channel, image in zip(paper_images, textures.images, strict=True)
    ]
    return paper_seconds / len(paper_images), seconds / len(paper_images), np.array(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=MIN_SPEEDUP, default="cpu")
    parser.add_argument("--channels", type=int, help="5 on the CPU and 64 on a GPU by default")
    arguments = parser.parse_args()
    device = arguments.device
    model = timm.create_model(MODEL, pretrained=True).eval().requires_grad_(False).to(device)
    paper_seconds, seconds, ratios = compare_methods(
        model, device, arguments.channels or (5 if device == "cpu" else 64)
    )

    speedup, median = paper_seconds / seconds, np.median(ratios)
    header = ["Channels", "Paper's loop", "`maximize`", "Speed-up", "Activation, median", "Range"]
    row = [
        str(len(ratios)),
        f"{paper_seconds:.3g} s",
        f"{seconds:.3g} s",
        f"{speedup:.1f}x",
        f"{median:.0%}",
        f"{ratios.min():.0%} to {ratios.max():.0%}",
    ]
    if device == "cpu":
        machine = f"{pages.describe_machine('torch')} Threads: {torch.get_num_threads()}."
    else:
        machine = f"Measured on an {torch.cuda.get_device_name()}, with torch {torch.__version__}."
    command = f"`python -m benchmarks.synthesis --device {device} --channels {len(ratios)}`"
    text = f"{pages.format_table(header, [row])}\n\n{machine} Command: {command}."
    print(text)
    dtype = str(select_fast_dtype(torch.device(device))).removeprefix("torch.")
    section = f"speed-cpu-{dtype}" if device == "cpu" else "speed-cuda"
    pages.write_section("synthesis.md", section, text)
    if median < MIN_ACTIVATION or speedup < MIN_SPEEDUP[device]:
        sys.exit(f"missed: {MIN_SPEEDUP[device]}x at {MIN_ACTIVATION:.0%} of the activation")


if __name__ == "__main__":
    main()
