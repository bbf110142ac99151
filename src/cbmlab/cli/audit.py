"""`cbmlab audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cbmlab.cli import flags
from cbmlab.storage import check_results_folder


def audit(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Scores as CSV, xlsx, Parquet or .npz.")
    ],
    out: flags.Out,
    truth: Annotated[
        Path | None, Option(metavar="TABLE", help="True concepts, joined on 'id' or 'image'.")
    ] = None,
    scale: Annotated[
        str | None, Option(help="logits, probabilities, hard or cosines; inferred if not given.")
    ] = None,
    positive: flags.Positive = None,
    by: flags.By = None,
    metrics: flags.Metrics = None,
    no_references: Annotated[
        bool, Option("--no-references", help="Leave out the reference rows.")
    ] = False,
    seed: Annotated[int, Option(help="For every split, shuffle and resample.")] = 0,
    no_images: flags.NoImages = False,
    concepts: flags.Concepts = None,
    image_root: flags.ImageRoot = None,
    plugins: flags.Plugins = None,
    verbose: flags.Verbose = False,
) -> None:
    """Audit any model's concept scores. Several tables are compared, under their file names."""
    from cbmlab.auditing.api import audit_files
    from cbmlab.metrics.registry import choose_metrics
    from cbmlab.plugins import load_plugins

    check_results_folder(out)
    result = audit_files(
        tables,
        truth,
        concepts=concepts,
        scale=scale,
        image_root=image_root,
        images=not no_images,
        metrics=choose_metrics(metrics, load_plugins(plugins)),
        references=not no_references,
        seed=seed,
        out=out,
        positive=positive,
        by=by or (),
        verbose=verbose,
    )
    flags.print_result(result, result.save(out))
