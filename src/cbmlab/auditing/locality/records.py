"""What the locality test of one model finds, before it is worded or drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbmlab.auditing.findings import Finding, note
from cbmlab.auditing.locality.edits import Hidden, Stencil, Swapped
from cbmlab.data.images.refs import ImageRef
from cbmlab.metrics.stored_types import Frame, Number, Numbers

LOCAL = "local"
PARTLY_LOCAL = "partly local"
UNCLEAR = "unclear"
NOT_LOCAL = "not local"
FEWEST_IMAGES = 10  # for a verdict
ABOUT_AS_MUCH = 1.5
CLEARLY = 2.0
VERDICTS = {
    LOCAL: "clearly beats its floor and its bystanders, with twice their ratio and at least 2",
    PARTLY_LOCAL: "clearly beats them by less, or one other region moves it as much as its own",
    UNCLEAR: "not shown to beat them, or tested on too few images",
    NOT_LOCAL: f"its ratio is under {ABOUT_AS_MUCH}, and clearly under {CLEARLY:g}",
}


@dataclass(frozen=True)
class Edit:
    """A region that was filled with a `colour`, or else swapped for a `donor`'s."""

    title: str
    score: float
    where: Stencil
    colour: tuple[int, ...] = ()
    donor: str | None = None  # its id
    donor_where: Stencil | None = None

    def of(self, image: ImageRef, images: Mapping[str, ImageRef]) -> ImageRef:
        if self.donor is None or self.donor_where is None:
            return Hidden(image, self.where, self.colour)
        return Swapped(image, self.where, images[self.donor], self.donor_where)


@dataclass(frozen=True)
class Example:
    concept: str
    id: str
    score: float
    edits: Sequence[Edit]


@dataclass(frozen=True, eq=False)
class LocalityResult:
    """The tables are None if the test could not be run at all."""

    figures: Mapping[str, Number] = field(default_factory=dict)  # named like the concepts' columns
    reason: str | None = None  # why there is no ratio
    verdict: str | None = None
    concepts: Frame | None = None
    matrix: Frame | None = None  # concepts by hidden regions
    label: Frame | None = None  # by hidden region
    examples: Sequence[Example] = ()
    notes: Sequence[str] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    resamples: Numbers | None = None  # of the overall ratio
    images: Mapping[str, Any] = field(default_factory=dict)  # by id: those that may be shown

    def figure(self, key: str) -> float:
        return self.figures.get(key, np.nan)

    @property
    def findings(self) -> list[Finding]:
        """The overall one comes first."""
        if self.verdict is None:
            return [note("no_locality", reason=self.reason)]
        failing = self.having(NOT_LOCAL)
        tested = self.provenance["concepts"]
        ratio = {key: self.figure(key) for key in ("locality", "low", "high", "floor")}
        overall = note("locality", failing, verdict=self.verdict, ratio=ratio, tested=tested)
        return [overall, note("not_local", failing, tested=tested)] if failing else [overall]

    def having(self, verdict: str) -> list[str]:
        """The concepts with this verdict, the least local first."""
        if self.concepts is None:
            return []
        found = self.concepts[self.concepts["verdict"] == verdict]
        return list(found.sort_values("locality", kind="stable").index)
