"""`texturekit fid`."""

from math import isnan
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from texturekit._runtime.outputs import check_writable
from texturekit.cli import options
from texturekit.cli.terminal import format_score, print_status, print_table, print_value_range


def run_fid(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="SETS...",
            help="Image directories, or statistics saved by --save or pytorch-fid.",
        ),
    ],
    network: Annotated[
        str | None,
        Option(metavar="NAME", help="A timm model. By default fid-inception, as in papers."),
    ] = None,
    descriptor: Annotated[
        str | None,
        Option("--descriptor", "-d", metavar="SPEC", help="A descriptor instead of a network."),
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The timm model's layer to take features from.")
    ] = None,
    resize: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="clean (antialiased), or legacy. By default legacy only with pytorch-fid files.",
        ),
    ] = None,
    save: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Save each set's statistics here, as NAME.npz."),
    ] = None,
    out: options.Out = None,
    plot: options.Plot = None,
    value_range: options.ValueRange = None,
    weights: options.Weights = None,
    device: options.Device = None,
    skip_unreadable: options.SkipUnreadable = False,
    overwrite: options.Overwrite = False,
    jobs: options.Jobs = -1,
) -> None:
    """Measure FID and KID between every two sets of images."""
    explicit_range = options.parse_range(value_range)
    if network and descriptor:
        raise ValueError("give either --network or --descriptor, not both")
    if len(inputs) < 2 and (out or plot or not save):
        raise ValueError("give at least two sets to compare, or one with --save alone")
    options.check_comparison_outputs(out, plot, overwrite)

    from texturekit import make_descriptor, quality, report
    from texturekit.quality.set_comparison import assign_set_names, build_pair_table
    from texturekit.quality.sets import describe_sets
    from texturekit.quality.sources import select_source
    from texturekit.report.export import save_plot, save_table

    sets = assign_set_names(inputs)
    statistics_paths = {
        name: save / f"{path.resolve().name}.npz"
        for name, path in sets.items()
        if save and path.is_dir()
    }
    if len(set(statistics_paths.values())) < len(statistics_paths):
        raise ValueError("two directories have the same name: pass each to --save separately")
    check_writable(statistics_paths.values(), overwrite)
    statistics = describe_sets(
        sets,
        make_descriptor(descriptor) if descriptor else network,
        layer=layer,
        resize=resize,
        value_range=explicit_range or "learn",
        weights=weights,
        device=device,
        skip_unreadable=skip_unreadable,
        n_jobs=jobs,
    )
    for name, path in statistics_paths.items():
        statistics[name].save(path, overwrite)
    if len(statistics) > 1:
        fids = quality.fid_matrix(statistics)
        pairs = build_pair_table(statistics, fids)
        if out:
            save_table(pairs, out, overwrite)
        if plot:
            save_plot(report.plot_distances, fids, plot, overwrite)
        counts = {name: f"{each.n:,}" if each.n else "-" for name, each in statistics.items()}
        rows = [
            [
                a,
                b,
                counts[a],
                counts[b],
                format_score(fid),
                "-" if isnan(kid) else format_score(kid),
            ]
            for a, b, _, _, fid, kid, *_ in pairs.itertuples(index=False)
        ]
        source = select_source(each.source for each in statistics.values())
        title = f"Lower is closer. Features of {source}"
        print_table(title, ["set a", "set b", "images a", "images b", "FID", "KID"], rows, 2)
        for name in (name for name, each in statistics.items() if each.n is None):
            print_status(f"No KID with {name}: it has only a mean and a covariance.")
    for value_range_used in dict.fromkeys(each.value_range for each in statistics.values()):
        print_value_range(value_range_used)
    if written := [str(path) for path in (*statistics_paths.values(), out, plot) if path]:
        print_status(f"Wrote {', '.join(written)}.")
