"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cbmlab.errors import InputError

if TYPE_CHECKING:
    from cbmlab.data.dataset import Dataset

_DATA = "Reading DATA"

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="'shapes', a table of images and labels, or a folder of class folders."
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the report and the results.")]
Concepts = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A concept list; only its concepts are used.", rich_help_panel=_DATA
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
SkipUnreadable = Annotated[
    bool,
    Option(
        "--skip-unreadable", help="Go on without missing or damaged images.", rich_help_panel=_DATA
    ),
]
Seed = Annotated[int, Option(help="Changes training alone.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps; by default the best present.")
]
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
Settings = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="KEY=VALUE",
        help="Repeatable: a setting such as lam=0.001 or cbm.lam=0.001.",
    ),
]


def load(
    data: str,
    concepts: Path | None,
    limit: int | None,
    split_seed: int,
    image_column: str | None,
    label_column: str | None,
    image_root: Path | None,
    skip_unreadable: bool,
) -> "Dataset":
    """Read DATA, and say how each column was read."""
    from cbmlab.console import say
    from cbmlab.data.loading import load_dataset

    dataset = load_dataset(
        data,
        concepts=concepts,
        limit=limit,
        split_seed=split_seed,
        image_column=image_column,
        label_column=label_column,
        image_root=image_root,
        skip_unreadable=skip_unreadable,
    )
    say(dataset.describe())
    return dataset


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    for setting in settings or ():
        if "=" not in setting:
            raise InputError(f"--option takes KEY=VALUE, not '{setting}'.")
    pairs = (setting.split("=", 1) for setting in settings or ())
    return {key.strip(): value for key, value in pairs}
