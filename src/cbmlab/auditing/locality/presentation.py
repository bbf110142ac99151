"""Turning a locality test into the plain tables that a report draws."""

import numpy as np
import pandas as pd

from cbmlab.auditing.locality import wording
from cbmlab.auditing.locality.records import VERDICTS, Example, LocalityResult
from cbmlab.report.locality import EditedExample, LocalityPart, Picture
from cbmlab.report.tables import Cell, Table, figure

_READINGS = {
    "Locality": "How far a score moves when its own region is hidden, over how far when as much is "
    "hidden elsewhere. 1 is no sign of looking there. It is cut off at 100.",
    "Floor": "The locality, on the same edits, of a model that sees only the mean colour.",
    "Bystanders": "The same ratio for the concepts of other regions. As high as the locality, it "
    "says that the region matters to every score.",
    "Follows": "How far a score moves towards the donor's value when its region is swapped, as a "
    "share of the distance between its present and absent levels.",
    "Follows elsewhere": "The same when the swap leaves its region alone.",
}


def locality_part(model: str, result: LocalityResult, with_images: bool = True) -> LocalityPart:
    return LocalityPart(
        model=model,
        headline=wording.headline(result),
        sentences=wording.sentences(result),
        summary=None if result.verdict is None else _summary(model, result),
        concepts=result.concepts,
        matrix=None if result.verdict is None else result.matrix,
        label=None if result.label is None else _label_table(result.label),
        examples=[_pictures(example) for example in result.examples if with_images],
        verdicts=VERDICTS,
    )


def _summary(model: str, result: LocalityResult) -> Table:
    cells = [
        Cell(model),
        _cell(*map(result.figure, ("locality", "low", "high"))),
        Cell(figure(result.figure("floor"))),
        Cell(figure(result.figure("bystanders"))),
    ]
    for key in ("follows", "follows_control"):
        cells.append(_cell(*map(result.figure, (key, f"{key}_low", f"{key}_high"))))
    return Table("", ["", *_READINGS], [cells], names=1, readings=_READINGS)


def _label_table(effects: pd.DataFrame) -> Table:
    headings = ["Hidden", "Probability moves", "Under the control", "Ratio"]
    headings += ["Class changes", "Under the control"]
    rows = [
        [
            Cell(effect.Index),
            Cell(figure(effect.own)),
            Cell(figure(effect.control)),
            _cell(effect.locality, effect.low, effect.high),
            Cell(f"{effect.flipped:.0%}"),
            Cell(f"{effect.flipped_control:.0%}"),
        ]
        for effect in effects.itertuples()
    ]
    return Table("", headings, rows, names=1)


def _cell(value: float, low: float, high: float) -> Cell:
    return Cell(figure(value), interval="" if np.isnan(low) else f"{low:.2f} to {high:.2f}")


def _pictures(example: Example) -> EditedExample:
    edits = [
        Picture(edit.title, edit.image, edit.score, edit.image.where) for edit in example.edits
    ]
    unedited = Picture("as it is", example.image, example.score)
    return EditedExample(example.concept, example.id, [unedited, *edits])
