"""`texturekit synthesize`."""

import itertools
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from texturekit.cli import options
from texturekit.cli.terminal import print_status, print_table


def run_synthesize(
    model: Annotated[str, Argument(metavar="[MODEL]", help="A timm name.")] = "vgg16.tv_in1k",
    layers: Annotated[
        list[str] | None,
        Option(
            "--layer",
            "-l",
            metavar="NAME",
            help="May be repeated. By default the model's preset, or its penultimate stage.",
        ),
    ] = None,
    channels: Annotated[
        str, Option("--channels", "-c", metavar="LIST", help="As in 0-15,40,41, or all.")
    ] = "0-15",
    out: Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write.")] = Path(
        "textures"
    ),
    recipe: Annotated[str, Option(metavar="NAME", help="fast or paper.")] = "fast",
    size: Annotated[int | None, Option(metavar="N", help="Image size; by default 256.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Overrides the recipe's.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the initial noise.")] = 0,
    device: options.Device = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Maximum channels per batch.")
    ] = None,
    only_list: Annotated[
        bool, Option("--list-layers", help="Print the model's layers and exit.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Synthesize textures by activation maximisation. A second run resumes the first."""
    from texturekit.synthesis.recipes import PRESETS, choose_recipe

    settings, ranges = choose_recipe(recipe, size=size, steps=steps), _parse_channels(channels)

    from texturekit._networks import Backbone
    from texturekit._runtime.progress import open_progress_display
    from texturekit.synthesis.maximisation import SynthesisJob, list_layers
    from texturekit.synthesis.output_directory import TextureDirectory

    if only_list:
        rows = list_layers(model).reset_index().astype(str).to_numpy().tolist()
        print_table(model, ("layer", "kind", "channels", "stride"), rows, 2)
        return
    output, backbone = TextureDirectory(out, overwrite), Backbone(model, device)
    presets = {name.partition(".")[0]: each for name, each in PRESETS.items()}  # For any weights.
    names = layers or presets.get(model.partition(".")[0]) or backbone.stages[-2:][:1]
    jobs = [SynthesisJob(backbone, name, settings, size, seed) for name in dict.fromkeys(names)]
    missing_by_job = [
        output.find_missing_channels(
            job, job.check_channels(itertools.chain(*ranges) if ranges else None)
        )
        for job in jobs
    ]
    with open_progress_display(True) as display:
        for job, missing in zip(jobs, missing_by_job, strict=True):
            output.add_textures(job, missing, batch_size, display)
    table, count = output.write_manifest(), sum(map(len, missing_by_job))
    print_status(
        f"Made {count:,} texture{'s' * (count != 1)}. {out} holds {len(table):,}, of which "
        f"{(table['alive'] & table['complete']).sum():,} are alive and complete."
    )


def _parse_channels(text: str) -> list[range] | None:
    if text == "all":
        return None
    matches = [re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part) for part in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
    if len(ranges) < len(matches) or not all(ranges):
        raise ValueError(f"--channels takes all, or a list such as 0-15,40,41; got {text!r}")
    return ranges
