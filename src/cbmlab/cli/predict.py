"""`cbmlab predict`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cbmlab.cli import flags
from cbmlab.cli.patterns import TABLES, expanded
from cbmlab.console import say
from cbmlab.errors import InputError, counted, warn
from cbmlab.inputs import guarding_inputs
from cbmlab.storage import check_output_file

if TYPE_CHECKING:
    from cbmlab.models.concept_model import ConceptModel
    from cbmlab.models.explanations import Explanation
    from cbmlab.readers.unlabelled import Unlabelled


@flags.reads_data
@guarding_inputs()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.")],
    images: Annotated[
        list[str],
        Argument(
            metavar="IMAGE...",
            help="Image files, texts, or a .npy of features; with --out, also a folder or table.",
        ),
    ],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Repeatable: set a concept, a group or a measured value.",
        ),
    ] = None,
    ask: Annotated[
        bool, Option("--ask", help="Check concepts in turn, until none would change the label.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print a list of JSON objects.")] = False,
    picture: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw it as PNG, SVG or PDF; several images are numbered."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a table of predictions; with labels, an audit table."),
    ] = None,
    device: flags.Device = None,
    plugins: flags.Plugins = None,
    **reading: Any,
) -> None:
    """Give each image's or text's label, and the findings that speak for it."""
    from cbmlab.data.texts import Texts
    from cbmlab.models.concept_model import check_window, explain_each, load_model, reads_kind
    from cbmlab.models.explanations import check_picture_file
    from cbmlab.readers.unlabelled import read_files, read_unlabelled

    if out is not None and (ask or as_json or picture is not None):
        raise InputError("--out writes a table. Leave it out to use --ask, --json or --picture.")
    if out is not None:
        check_output_file(out)
    if picture is not None:
        check_picture_file(picture)
    interventions = _interventions(settings)
    fitted = load_model(model, device=device, plugins=plugins)
    reads_texts = reads_kind(fitted) == Texts.kind
    texts = _as_texts(fitted, images, out) if reads_texts else None
    if texts is None:
        images = expanded(images, but=TABLES)
        _check_kind_of_input(images, out)
    check_window(fitted, reading["window"])
    measured = fitted.vocabulary.measured.names
    if out is not None:
        if (unlabelled := texts or read_unlabelled(images, reading, measured)) is None:
            _write_audit_table(fitted, images[0], reading, interventions, out)
        else:
            _write_predictions(fitted, unlabelled, reading, interventions, out)
        return
    if reading["features"]:
        raise InputError("To explain from features, give their .npy file in place of the image.")
    given = texts or read_files(images)
    pictures = [] if picture is None else _picture_files(picture, len(given.ids))
    explanations = explain_each(fitted, given.inputs, interventions)
    if ask:
        explanations = _explained_after_asking(fitted, given, interventions)
    explained = list(zip(given.ids, explanations, strict=True))
    for file, (_, explanation) in zip(pictures, explained, strict=False):
        explanation.save(file)
    if as_json:
        key = "text" if texts else "image"
        print(json.dumps([{key: name, **why.to_dict()} for name, why in explained], indent=2))
    else:
        print("\n\n".join(str(why) if texts else f"{name}: {why}" for name, why in explained))


def _explained_after_asking(
    model: "ConceptModel", given: "Unlabelled", interventions: dict[str, Any]
) -> Iterator["Explanation"]:
    from cbmlab.cli.asking import ask_in_turn
    from cbmlab.models.explanations import GUESSING, is_guessing

    if is_guessing(model):
        warn(GUESSING)
    for row, name in enumerate(given.ids):
        say(name)
        image = given.inputs.take([row])
        yield model.explain(image, ask_in_turn(model, image, interventions))


def _picture_files(picture: Path, count: int) -> list[Path]:
    numbered = [picture.with_stem(f"{picture.stem}-{number + 1}") for number in range(count)]
    return [check_output_file(file) for file in (numbered if count > 1 else [picture])]


def _write_audit_table(
    model: "ConceptModel", source: str, reading: dict[str, Any], interventions: Any, out: Path
) -> None:
    from cbmlab.models.scoring import cohort_table
    from cbmlab.readers.scores.audit_files import write_score_table

    table = cohort_table(model, flags.load(source, reading), interventions)
    write_score_table(out, table)
    assert table.split is not None
    judged = int((table.split == "test").sum())
    print(f"Audit table: {out} ({counted(judged, 'test row')} of {len(table.split):,})")
    if not judged:
        warn("The model learned from all of these rows, so none of them can judge it.")


def _write_predictions(
    model: "ConceptModel",
    given: "Unlabelled",
    reading: dict[str, Any],
    interventions: Any,
    out: Path,
) -> None:
    import pandas as pd

    from cbmlab.data.images.loader import check_images, decode_once, fault_lines, find_faults
    from cbmlab.models.concept_model import inputs_of, learned_from
    from cbmlab.tables.table import write_table

    if stray := [name for name in ("concepts", "limit", "per_image") if reading[name]]:
        raise InputError(f"--{stray[0].replace('_', '-')} needs DATA with every image's label.")
    rows = pd.DataFrame({"id": given.ids, **given.carried})
    readable = inputs_of(model, given.inputs)
    decode_once(readable.images)
    if reading["skip_unreadable"] and (faults := find_faults(readable.images)):
        warn(f"Skipping {counted(len(faults), 'unreadable image')}:{fault_lines(faults)}")
        rows = rows.drop(list(faults))
    images = readable.take(rows.index)
    check_images(images.images)
    measured = {name: values[rows.index] for name, values in given.measured.items()}
    predicted = model.predict_table(images, measured | interventions).set_axis(rows.index)
    write_table(out, {**rows, **predicted})
    noun = images.noun_in_reports
    print(f"Predictions for {counted(len(rows), noun)}: {out}")
    if known := learned_from(model, images).sum():
        print(f"The model learned from {known:,} of them, so expect less on new ones.")
    print(f"To audit them, give DATA with every {noun}'s class, in 'label' or --label-column.")


def _as_texts(model: "ConceptModel", given: list[str], out: Path | None) -> "Unlabelled | None":
    """None for a table of them. A file's name is never read as a text."""
    from cbmlab.data.images.refs import IMAGE_SUFFIXES
    from cbmlab.models.concept_model import inputs_of
    from cbmlab.readers.unlabelled import Unlabelled

    for text in given:
        is_named_as_one = text.lower().endswith((*TABLES, *IMAGE_SUFFIXES, ".txt"))
        if is_named_as_one and (" " not in text or os.path.isfile(text)):  # noqa: PTH113
            if out is not None and text.lower().endswith(TABLES):
                return None
            raise InputError(
                f"This model reads texts, and {text} is a file's name. Give the text itself in "
                "quotes; or a table with a column 'text', and --out FILE."
            )
    return Unlabelled(given, inputs_of(model, given), {})


def _check_kind_of_input(given: list[str], out: Path | None) -> None:
    from cbmlab.readers.datasets import BUILT_IN

    first = Path(given[0])
    is_data = given[0] in BUILT_IN or first.is_dir() or first.suffix.lower() in (*TABLES, ".h5")
    if is_data and out is None:
        raise InputError(f"{first} is not an image. Add --out FILE for a table of predictions.")


def _interventions(settings: list[str] | None) -> dict[str, Any]:
    interventions = {}
    for setting in settings or ():
        name, _, value = setting.rpartition("=")  # a name may hold an equals sign
        if not name:
            raise InputError(f"--set takes CONCEPT=1, CONCEPT=0 or NAME=VALUE, not '{setting}'.")
        interventions[name] = value
    return interventions
