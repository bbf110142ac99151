"""`cbmlab run` and `cbmlab demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cbmlab.cli import flags


def demo(out: flags.Out = Path("cbmlab-demo"), device: flags.Device = None) -> None:
    """Train and audit three models on the built-in scenes."""
    run("shapes", ["cbm", "labo", "lf-cbm"], out, device=device)


def run(
    data: flags.Data,
    method: Annotated[list[str], Option(metavar="NAME", help="Repeatable: cbm, labo, lf-cbm.")],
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
        Option(metavar="NAME", help="The frozen network; by default the similarity model."),
    ] = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    settings: flags.Settings = None,
    metrics: flags.Metrics = None,
    no_images: flags.NoImages = False,
    concepts: flags.Concepts = None,
    limit: flags.Limit = None,
    split_seed: flags.SplitSeed = 0,
    image_column: flags.ImageColumn = None,
    label_column: flags.LabelColumn = None,
    image_root: flags.ImageRoot = None,
    skip_unreadable: flags.SkipUnreadable = False,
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
        concepts=concepts,
        limit=limit,
        split_seed=split_seed,
        image_column=image_column,
        label_column=label_column,
        image_root=image_root,
        skip_unreadable=skip_unreadable,
    )
    print(f"{result}\n\nReport: {out / 'report.html'}")
