"""`cbmlab run` and `cbmlab demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cbmlab.cli import flags


def demo(out: flags.Out = Path("cbmlab-demo"), device: flags.Device = None) -> None:
    """Train and audit three models on the built-in scenes."""
    run("shapes", ["cbm", "labo", "lf-cbm"], out, device=device)


@flags.reads_data
def run(
    data: flags.Data,
    method: Annotated[
        list[str],
        Option(
            metavar="NAME",
            help="Repeatable: cbm, cbm-independent, cbm-joint, naive, labo, lf-cbm, vlg-cbm, "
            "ph-cbm, dn-cbm.",
        ),
    ],
    out: flags.Out,
    annotations: Annotated[
        Path | None,
        Option(metavar="FILE", help="Scores to learn from, in place of the annotator's."),
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="The similarity model: CLIP or SigLIP, by name or folder."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The network under the concepts; by default the similarity model."
        ),
    ] = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    settings: flags.Settings = None,
    metrics: flags.Metrics = None,
    no_images: flags.NoImages = False,
    **reading: Any,
) -> None:
    """Annotate labelled images, train models on them, and audit the models' concepts."""
    from cbmlab.pipeline import running

    result = running.run(
        data,
        method,
        out,
        annotations=annotations,
        model=model,
        backbone=backbone,
        seed=seed,
        device=device,
        options=flags.parse_settings(settings),
        metrics=metrics,
        images=not no_images,
        **reading,
    )
    print(f"{result}\n\nReport: {out / 'report.html'}")
