"""`cbmlab mark`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cbmlab.cli import flags


@flags.reads_data
def mark(
    data: flags.Data,
    budget: Annotated[int, Option(metavar="N", help="How many train images to mark.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the page.")],
    region: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Repeatable: a region to ask for; by default the concepts'."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME", help="The vision transformer that tells which images are alike."),
    ] = None,
    seed: Annotated[int, Option(help="Changes only which images are picked.")] = 0,
    device: flags.Device = None,
    **reading: Any,
) -> None:
    """Pick varied train images, and write a page on which to mark their regions."""
    from cbmlab.repairing import marking

    page = marking.mark(
        data, budget, out, region=region, backbone=backbone, seed=seed, device=device, **reading
    )
    print(f"Mark the images on {page}.\nThen give the file that it exports with --regions.")
