"""Turning a locality test into the plain tables that a report draws."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cbmlab.auditing.locality import wording
from cbmlab.auditing.locality.records import VERDICTS, Example, LocalityResult
from cbmlab.data.images.refs import ImageRef
from cbmlab.report.locality import EditedExample, LocalityPart, LocalitySection, Picture
from cbmlab.report.tables import Cell, Table, figure

_READINGS = {
    "Locality": wording.LOCALITY_READING,
    "Floor": "What the regions' colour and place alone earn, with no look at what they hold.",
    "Bystanders": "The same ratio for the concepts of other regions. As high as the locality, it "
    "says that the region matters to every score.",
    "Follows": "How far a score moves towards the donor's value when its region is swapped, as a "
    "share of the distance between its present and absent levels.",
    "Follows elsewhere": "The same when the swap leaves its region alone.",
}


def locality_section(results: Mapping[str, LocalityResult]) -> LocalitySection | None:
    """`results` are by model."""
    if not results:
        return None
    rows = [_summary_row(model, found) for model, found in results.items() if found.verdict]
    return LocalitySection(
        summary=Table("", ["", *_READINGS], rows, names=1, readings=_READINGS),
        parts=[_part(model, result) for model, result in results.items()],
        verdicts=VERDICTS,
    )


def _part(model: str, result: LocalityResult) -> LocalityPart:
    return LocalityPart(
        model=model,
        headline=wording.headline(result),
        sentences=wording.sentences(result),
        concepts=result.concepts,
        by_verdict={verdict: names for verdict in VERDICTS if (names := result.having(verdict))},
        matrix=None if result.verdict is None else result.matrix,
        label=None if result.label is None else _label_table(result.label),
        examples=[_pictures(e, result.images) for e in result.examples if e.id in result.images],
    )


def _summary_row(model: str, result: LocalityResult) -> list[Cell]:
    cells = [
        Cell(model),
        _cell(*map(result.figure, ("locality", "low", "high"))),
        Cell(figure(result.figure("floor"))),
        Cell(figure(result.figure("bystanders"))),
    ]
    for key in ("follows", "follows_control"):
        cells.append(_cell(*map(result.figure, (key, f"{key}_low", f"{key}_high"))))
    return cells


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
    return Cell(figure(value), interval="" if np.isnan(low) else f"{low:z.2f} to {high:z.2f}")


def _pictures(example: Example, images: Mapping[str, ImageRef]) -> EditedExample:
    image = images[example.id]
    edits = [Picture(e.title, e.of(image, images), e.score, e.where.mask) for e in example.edits]
    unedited = Picture("as it is", image, example.score)
    return EditedExample(example.concept, example.id, [unedited, *edits])
