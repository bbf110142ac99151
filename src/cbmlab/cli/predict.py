"""`cbmlab predict`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cbmlab.cli import flags
from cbmlab.errors import InputError
from cbmlab.storage import check_output_file


@flags.reads_data
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.")],
    images: Annotated[
        list[str], Argument(metavar="IMAGE...", help="Image files; or, with --out, one DATA.")
    ],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="CONCEPT=0|1", help="Repeatable: correct a concept."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print a list of JSON objects.")] = False,
    picture: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw it as PNG, SVG or PDF; several images are numbered."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write DATA's audit table.")] = None,
    seed: Annotated[int, Option(help="Accepted as by every command; nothing is random.")] = 0,
    device: flags.Device = None,
    plugins: flags.Plugins = None,
    **reading: Any,
) -> None:
    """Give each image's label, and what each concept adds to it."""
    from cbmlab.models.concept_model import explain_each, load_model
    from cbmlab.models.explanations import check_picture_file
    from cbmlab.models.scoring import score_table
    from cbmlab.readers.audit_files import write_score_table

    _check_kind_of_input(images, out, wants_explanation=as_json or picture is not None)
    for file in filter(None, (out, picture and check_picture_file(picture))):
        check_output_file(file, inputs=(*images, reading["concepts"]))
    interventions = _interventions(settings)
    fitted = load_model(model, device=device, plugins=plugins)
    if out is not None:
        data = flags.load(images[0], reading)
        write_score_table(out, score_table(fitted, data, interventions=interventions))
        print(f"Audit table: {out}")
        return
    explained = list(zip(images, explain_each(fitted, images, interventions), strict=True))
    for number, (_, explanation) in enumerate(explained if picture else (), start=1):
        assert picture is not None
        numbered = picture.with_stem(f"{picture.stem}-{number}")
        explanation.save(numbered if len(images) > 1 else picture)
    if as_json:
        print(json.dumps([{"image": name, **why.to_dict()} for name, why in explained], indent=2))
    else:
        print("\n\n".join(f"{name}: {why}" for name, why in explained))


def _check_kind_of_input(given: list[str], out: Path | None, wants_explanation: bool) -> None:
    from cbmlab.data.images import IMAGE_SUFFIXES

    first = Path(given[0])
    if out is None:
        tables = (".csv", ".tsv", ".xlsx", ".parquet", ".h5")
        if given[0] == "shapes" or first.is_dir() or first.suffix.lower() in tables:
            raise InputError(f"{first} is DATA, not an image. Add --out FILE for its audit table.")
    elif len(given) > 1 or first.suffix.lower() in IMAGE_SUFFIXES or wants_explanation:
        raise InputError(
            "--out writes the audit table of one DATA. For images, leave it out, and keep the "
            "output with --json or --picture."
        )


def _interventions(settings: list[str] | None) -> dict[str, float]:
    import pandas as pd

    from cbmlab.readers.cells import as_binary

    interventions = {}
    for setting in settings or ():
        name, _, text = setting.rpartition("=")  # a name may hold an equals sign
        value = as_binary(pd.Series([text.strip()]))
        if not name or value is None or pd.isna(value[0]):
            raise InputError(f"--set takes CONCEPT=1 or CONCEPT=0, not '{setting}'.")
        interventions[name] = value[0]
    return interventions
