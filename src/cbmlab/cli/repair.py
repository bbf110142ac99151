"""`cbmlab repair`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cbmlab.cli import flags


@flags.reads_data
def repair(
    data: flags.Data,
    out: flags.Out,
    budget: Annotated[
        int, Option(metavar="N", help="How many images to pick for the next round, or to simulate.")
    ] = 0,
    labels: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Repeatable: a sheet with answers.")
    ] = None,
    marks: Annotated[
        int, Option(metavar="N", help="Also ask for the regions of N train images to be marked.")
    ] = 0,
    simulate: Annotated[bool, Option("--simulate", help="Answer from DATA's own truth.")] = False,
    bottleneck: flags.Bottleneck = None,
    annotations: flags.Annotations = None,
    model: flags.SimilarityModel = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The network under the concepts; else dinov2-small or --model."
        ),
    ] = None,
    seed: Annotated[int, Option(help="Changes only which images are picked.")] = 0,
    device: flags.Device = None,
    settings: flags.Settings = None,
    no_images: flags.NoImages = False,
    verbose: flags.Verbose = False,
    **reading: Any,
) -> None:
    """Pick images for an expert to label, and retrain on the answers."""
    from cbmlab.repairing import api as repairing

    result = repairing.repair(
        data,
        budget,
        out,
        labels=labels,
        marks=marks,
        simulate=simulate,
        bottleneck=bottleneck,
        annotations=annotations,
        model=model,
        backbone=backbone,
        seed=seed,
        device=device,
        options=flags.parse_settings(settings),
        images=not no_images,
        verbose=verbose,
        **reading,
    )
    print(result if result.audit is None else f"{result}\n\nReport: {out / 'report.html'}")
