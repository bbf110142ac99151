"""`cbmlab study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cbmlab.cli import flags
from cbmlab.errors import InputError


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The study file.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the results. What it holds isn't done again.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the file, and list the jobs and what is done.")
    ] = False,
    workers: Annotated[int, Option(metavar="N", help="Run jobs in N local processes.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run jobs on this Dask scheduler's workers.")
    ] = None,
    device: flags.Device = None,
    no_images: flags.NoImages = False,
    plugins: flags.Plugins = None,
) -> None:
    """Run data sets, methods, seeds and grids from one file. Exits with 1 if a job fails."""
    from cbmlab.studies import api as studies

    if out is None and not dry_run:
        raise InputError("Give --out DIR, the folder for the study's results.")
    result = studies.study(
        file,
        out or Path(),
        dry_run=dry_run,
        workers=workers,
        scheduler=scheduler,
        device=device,
        images=not no_images,
        plugins=plugins,
    )
    print(result if out is None or dry_run else f"{result}\n\nReport: {out / 'report.html'}")
    raise Exit(1 if len(result.failures) else 0)
