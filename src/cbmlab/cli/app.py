"""The `cbmlab` command."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Option

from cbmlab.cli import (
    annotate,
    audit,
    cache,
    check,
    demo,
    export,
    flags,
    locality,
    mark,
    options,
    patterns,
    predict,
    repair,
    run,
    study,
)
from cbmlab.console import say
from cbmlab.errors import InputError, MissingExtraError, is_out_of_device_memory
from cbmlab.version import __version__

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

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
    """Build Concept Bottleneck Models, audit their concepts, and repair them."""


for _command in (
    demo.demo,
    check.check,
    run.run,
    patterns.expanding("tables", flags.locks_folder(audit.audit)),
    flags.locks_folder(locality.locality),
    annotate.annotate,
    predict.predict,
    export.export,
    repair.repair,
    mark.mark,
    annotate.vocab,
    study.study,
    options.options,
):
    app.command()(flags.with_hardware(_command))
app.command()(cache.cache)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 2 and one message for a user's mistake, and with 1 if the system refuses."""
    if arguments is None:  # the process is ours
        # Searching the libraries' million objects for cycles takes a fifth of a short command.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="replace"
        )  # a concept's name may not fit the terminal's code page
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            app(patterns.typed() if arguments is None else arguments, prog_name="cbmlab")
        except MemoryError:
            sys.exit("Error: Out of memory. Use a sample of the rows (--limit), or fewer concepts.")
        except RuntimeError as error:
            if not is_out_of_device_memory(error):
                raise
            usual = ["Use a smaller model, or --precision bfloat16, or --device cpu."]
            advice = getattr(error, "__notes__", usual)[-1]  # training adds its own
            sys.exit(f"Error: The device is out of memory. {advice}")
        except (InputError, MissingExtraError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1 if isinstance(error, OSError) else 2)
