"""One prediction's explanation, and that as plain text."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.report.tables import Cell, Table, as_text

UNFAMILIAR = "This {0} is unlike the model's training {0}s. Don't trust this result."
_LESS_THAN_TYPICAL = " \N{DOWNWARDS ARROW}"


@dataclass(frozen=True)
class Line:
    text: str
    evidence: float  # log odds, for the label
    probability: float = math.nan  # that the image has it
    typical: float = math.nan  # the same for a typical image, against which evidence is counted
    verdict: str = ""
    is_set: bool = False
    has_failed: bool = False
    is_unsettled: bool = False
    place: str = ""  # the name of the `Place` where it was read
    typical_amount: float | None = None  # of a grade or a number, whose own is in the text

    @property
    def usual(self) -> str:
        return chance(self.typical) if self.typical_amount is None else f"{self.typical_amount:.3g}"

    @property
    def certainty(self) -> str:
        if self.is_set:
            return "set"
        return chance(self.probability) + (_LESS_THAN_TYPICAL if self.is_less_than_typical else "")

    @property
    def is_less_than_typical(self) -> bool:
        return not self.is_set and round(self.probability, 2) < round(self.typical, 2)

    @property
    def audit(self) -> str:
        return self.verdict + "*" * self.has_failed + "?" * self.is_unsettled

    @property
    def is_doubtful(self) -> bool:
        return self.has_failed or self.is_unsettled


@dataclass(frozen=True, eq=False)
class Place:
    """Where a region was read."""

    name: str
    x: float  # in the upright image's pixels
    y: float
    weights: np.ndarray  # (rows, columns) of a grid that is stretched over the image


@dataclass(frozen=True)
class Slide:
    label: str
    sides: tuple[str, str]  # the label and its rival, in either order
    probabilities: Mapping[str, float]
    lines: Sequence[
        Line
    ]  # whose evidence sums to the log odds of the first side against the second
    is_unfamiliar: bool
    notes: Sequence[str]
    places: Sequence[Place] = ()
    value: float | None = None  # the grade or number that the evidence sums to
    noun: str = "image"

    @property
    def title(self) -> str:
        if self.value is not None:
            return f"predicted value {self.value:.3g}"
        return f"{self.label} (probability {chance(self.probabilities[self.label])})"

    @property
    def total(self) -> str:
        if self.value is not None:
            total = sum(line.evidence for line in self.lines)
            past = ", which is past the scale's end" if abs(total - self.value) > 0.005 else ""
            return f"The evidence sums to {total:.3g}{past}."
        first, second = (f"{name} ({chance(self.probabilities[name])})" for name in self.sides)
        total = sum(line.evidence for line in self.lines)
        return f"The evidence sums to {total:+.2f}, the log odds of {first} against {second}."

    @property
    def footnotes(self) -> list[str]:
        keys = []
        if any(line.is_less_than_typical for line in self.lines):
            keys.append("\N{DOWNWARDS ARROW} Less likely than typical, so it counts the other way.")
        if any(line.has_failed for line in self.lines):
            keys.append("* It failed the audit: don't believe this finding.")
        if any(line.is_unsettled for line in self.lines):
            keys.append("? The audit could not tell.")
        return [*self.notes, *keys]


def chance(probability: float) -> str:
    """Never 0.00 or 1.00, which no model can know."""
    if math.isnan(probability):
        return ""
    return {"0.00": "<0.01", "1.00": ">0.99"}.get(text := f"{abs(probability):.2f}", text)


def as_plain_text(slide: Slide) -> str:
    where = {p.name: f"{p.name} ({p.x:.0f}, {p.y:.0f})" for p in slide.places}
    columns = {
        "Finding": [line.text for line in slide.lines],
        "Read at": [where.get(line.place, "") for line in slide.lines],
        "Probability": [line.certainty for line in slide.lines],
        "Typical": [line.usual for line in slide.lines],
        "Audit": [line.audit for line in slide.lines],
        f"Evidence for {slide.sides[0]}": [f"{line.evidence:+z.2f}" for line in slide.lines],
    }
    filled = {heading: texts for heading, texts in columns.items() if any(texts)}
    rows = [list(map(Cell, row)) for row in zip(*filled.values(), strict=True)]
    body = [as_text(Table("", list(filled), rows, names=1)), slide.total, *slide.footnotes]
    if slide.is_unfamiliar:
        body.insert(0, f"Warning: {UNFAMILIAR.format(slide.noun)}")
    return "\n".join([slide.title, textwrap.indent("\n".join(body), "  ")])
