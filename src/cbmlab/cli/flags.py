"""The flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cbmlab.errors import InputError

if TYPE_CHECKING:
    from cbmlab.data.dataset import Dataset

_DATA = "Reading DATA"

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="'shapes', a table of images and labels, a folder of class folders, or a download "
        "of CUB, CelebA, 3dshapes or AwA2.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the report and the results.")]
Concepts = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A concept list; only its concepts are used.", rich_help_panel=_DATA
    ),
]
Regions = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Points, boxes or masks for some images: a table, or COCO JSON.",
        rich_help_panel=_DATA,
    ),
]
Features = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A .npy with a row for each row of DATA, in place of the images.",
        rich_help_panel=_DATA,
    ),
]
Recipe = Annotated[
    list[str] | None,
    Option(
        metavar="FILE|KEY=VALUE",
        help="Repeatable: how to reshape a published table. `cbmlab check` drafts one.",
        rich_help_panel=_DATA,
    ),
]
Limit = Annotated[
    int | None,
    Option(metavar="N", help="Use a stratified sample of N images.", rich_help_panel=_DATA),
]
SplitSeed = Annotated[
    int, Option(help="Decides the sample, and the split if DATA has none.", rich_help_panel=_DATA)
]
ImageColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="If it isn't 'image' or 'file_name'.", rich_help_panel=_DATA),
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="If it isn't 'label'.", rich_help_panel=_DATA)
]
ImageRoot = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Where image paths start, if not at the table.", rich_help_panel=_DATA
    ),
]
PerImage = Annotated[
    bool,
    Option("--per-image", help="For CUB: each image's own concept labels.", rich_help_panel=_DATA),
]
SkipUnreadable = Annotated[
    bool,
    Option(
        "--skip-unreadable", help="Go on without missing or damaged images.", rich_help_panel=_DATA
    ),
]
Window = Annotated[
    str | None,
    Option(
        metavar="LOW,HIGH",
        help="The values that are black and white in images deeper than 8 bits.",
        rich_help_panel=_DATA,
    ),
]
Seed = Annotated[int, Option(help="Changes training alone.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps; by default the best present.")
]
_HARDWARE = {
    "precision": Annotated[
        str | None, Option(help="float32, bfloat16 or float16; by default what suits the device.")
    ],
    "batch_size": Annotated[
        int | None, Option(help="Images that a pretrained network reads at once.")
    ],
}
Bottleneck = Annotated[
    str | None,
    Option(metavar="KIND", help="What the head reads: logits, debiased, probabilities or hard."),
]
Annotations = Annotated[
    Path | None, Option(metavar="FILE", help="Scores to learn from, in place of the annotator's.")
]
SimilarityModel = Annotated[
    str | None,
    Option(metavar="NAME", help="The similarity model: CLIP or SigLIP, by name or folder."),
]
Backbone = Annotated[
    str | None,
    Option(metavar="NAME", help="The network under the concepts; by default the method's own."),
]
Verbose = Annotated[bool, Option("--verbose", help="Print every figure and finding.")]
NoImages = Annotated[bool, Option("--no-images", help="Keep thumbnails out of the report.")]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        metavar="NAME",
        help="Repeatable: leak, dis and ois (together 'default'), nis, ctl, icl, cas, ece, "
        "ois_eq3, matching.",
    ),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="Add sensitivity, specificity and predictive values for it."),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Repeatable: give the figures for each of its subgroups."),
]
Plugins = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="FILE_OR_MODULE",
        help="Repeatable: Python code whose methods, metrics and annotators can then be named.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="KEY=VALUE",
        help="Repeatable: a setting such as lam=0.001 or cbm.lam=0.001.",
    ),
]


_READING = {
    "concepts": (Concepts, None),
    "regions": (Regions, None),
    "features": (Features, None),
    "recipe": (Recipe, None),
    "limit": (Limit, None),
    "split_seed": (SplitSeed, 0),
    "image_column": (ImageColumn, None),
    "label_column": (LabelColumn, None),
    "image_root": (ImageRoot, None),
    "per_image": (PerImage, False),
    "skip_unreadable": (SkipUnreadable, False),
    "window": (Window, None),
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `**reading` into the flags for DATA, which all commands take alike."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _READING.items()
    ]
    command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    return command


def with_hardware(command: Callable[..., None]) -> Callable[..., None]:
    """Add --precision and --batch-size beside --device. The command's `device` holds all three."""
    own = inspect.signature(command).parameters
    if "device" not in own:
        return command

    @functools.wraps(command)
    def with_settings(device: Any, precision: Any, batch_size: Any, **arguments: Any) -> None:
        from cbmlab.encoders.hardware import as_compute

        command(device=as_compute(device, precision, batch_size), **arguments)

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _HARDWARE.items()
    ]
    with_settings.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
    return with_settings


def locks_folder(command: Callable[..., None]) -> Callable[..., None]:
    """Refuse the command at once, not at its end, if another is writing its folder `out`."""

    @functools.wraps(command)
    def with_lock(**arguments: Any) -> None:
        from cbmlab.folders import locked

        with locked(arguments["out"]):
            command(**arguments)

    return with_lock


def load(data: str, reading: Mapping[str, Any]) -> "Dataset":
    """Read DATA, and say how each column was read."""
    from cbmlab.console import say
    from cbmlab.readers.loading import load_dataset

    dataset = load_dataset(data, **reading)
    say(dataset.describe())
    return dataset


def print_result(result: object, report: Path, *more: str) -> None:
    print("\n\n".join([str(result), *more, f"Report: {report}"]))


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    for setting in settings or ():
        if "=" not in setting:
            raise InputError(f"--option takes KEY=VALUE, not '{setting}'.")
    pairs = (setting.split("=", 1) for setting in settings or ())
    return {key.strip(): value for key, value in pairs}
