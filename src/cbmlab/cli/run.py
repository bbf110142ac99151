"""`cbmlab run`."""

from typing import Annotated, Any

from typer import Option

from cbmlab.cli import flags


@flags.reads_data
def run(
    data: flags.Data,
    out: flags.Out,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="By default the best that applies. Repeatable: tuned-cbm, probe-cbm, prompt-cbm, "
            "local-cbm, local-vlm, cbm, cbm-independent, cbm-joint, naive, labo, lf-cbm, vlg-cbm, "
            "ph-cbm, dn-cbm.",
        ),
    ] = None,
    annotations: flags.Annotations = None,
    model: flags.SimilarityModel = None,
    backbone: flags.Backbone = None,
    bottleneck: flags.Bottleneck = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    settings: flags.Settings = None,
    folds: Annotated[
        int | None,
        Option(metavar="N", help="Judge every row by cross-validation, in place of one split."),
    ] = None,
    positive: flags.Positive = None,
    sensitivity: Annotated[
        float | None,
        Option(metavar="SHARE", help="Choose the threshold that finds this share of --positive."),
    ] = None,
    by: flags.By = None,
    no_locality: Annotated[
        bool, Option("--no-locality", help="Skip the locality test, though there are regions.")
    ] = False,
    locality_budget: Annotated[
        int, Option(metavar="N", help="The most passes through each model for the locality test.")
    ] = 400,
    metrics: flags.Metrics = None,
    no_images: flags.NoImages = False,
    plugins: flags.Plugins = None,
    verbose: flags.Verbose = False,
    **reading: Any,
) -> None:
    """Annotate labelled images, train models on them, and audit the models' concepts."""
    from cbmlab.pipeline import api as running

    result = running.run(
        data,
        method or None,
        out,
        annotations=annotations,
        model=model,
        backbone=backbone,
        bottleneck=bottleneck,
        seed=seed,
        device=device,
        options=flags.parse_settings(settings),
        folds=folds,
        positive=positive,
        sensitivity=sensitivity,
        by=by,
        locality=not no_locality,
        locality_budget=locality_budget,
        metrics=metrics,
        images=not no_images,
        plugins=plugins,
        verbose=verbose,
        **reading,
    )
    flags.print_result(result, out / "report.html")
