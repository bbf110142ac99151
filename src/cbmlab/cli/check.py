"""`cbmlab check`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from cbmlab.cli import flags
from cbmlab.errors import InputError
from cbmlab.storage import check_output_file, write_bytes


@flags.reads_data
def check(
    data: flags.Data,
    draft: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where the table needs a recipe, save the draft as this."),
    ] = None,
    **reading: Any,
) -> None:
    """Show how DATA is read, and draft a recipe if it needs one. Exits with 2 if it isn't ready."""
    from cbmlab.pipeline.data_check import check as check_data

    if draft is not None and check_output_file(draft).exists():
        raise InputError(f"{draft} exists, and may hold your edits. Name another file.")
    found = check_data(data, **reading)
    print(found)
    if draft is not None and found.recipe:
        write_bytes(draft, f"{found.recipe}\n".encode())
        print(f"\nThe draft is saved as {draft}.")
    if found.problem:
        raise Exit(2)
