"""`cbmlab export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cbmlab.cli import flags


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to hand over.")],
    plugins: flags.Plugins = None,
) -> None:
    """Write a model as ONNX, with a script that runs it without cbmlab, and a model card."""
    from cbmlab.exporting import api

    folder = api.export(model, out, plugins=plugins)
    print(f"Exported to {folder}. Its {api.CARD} says how to use it.")
