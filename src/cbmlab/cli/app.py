"""The `cbmlab` command."""

import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cbmlab.cli import flags
from cbmlab.errors import InputError, MissingExtraError
from cbmlab.storage import check_output_folder
from cbmlab.version import __version__

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cbmlab {__version__}")
        raise typer.Exit


@app.callback()
def _cbmlab(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Build Concept Bottleneck Models and audit their concepts."""


@app.command()
def demo(out: flags.Out = Path("cbmlab-demo"), device: flags.Device = None) -> None:
    """Train and audit three models on the built-in scenes."""
    run("shapes", ["cbm", "labo", "lf-cbm"], out, device=device)


@app.command()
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
    )
    print(f"{result}\n\nReport: {out / 'report.html'}")


@app.command()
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
    metrics: flags.Metrics = None,
    no_references: Annotated[
        bool, Option("--no-references", help="Leave out the reference rows.")
    ] = False,
    seed: Annotated[int, Option(help="For every split, shuffle and resample.")] = 0,
    no_images: flags.NoImages = False,
    image_root: flags.ImageRoot = None,
) -> None:
    """Audit any model's concept scores. Several tables are compared, under their file names."""
    from cbmlab.quality.auditing import audit_files

    check_output_folder(out)
    result = audit_files(
        tables,
        truth,
        scale=scale,
        image_root=image_root,
        images=not no_images,
        metrics=metrics,
        references=not no_references,
        seed=seed,
    )
    print(f"{result}\n\nReport: {result.save(out)}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 2 and one message for a user's mistake, and with 1 if the system refuses."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="replace"
        )  # a concept's name may not fit the terminal's code page
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(arguments, prog_name="cbmlab")
        except (InputError, MissingExtraError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1 if isinstance(error, OSError) else 2)
