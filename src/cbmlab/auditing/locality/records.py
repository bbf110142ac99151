"""What the locality test of one model finds, before it is worded or drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.locality.edits import Hidden, Swapped
from cbmlab.data.images import ImageRef

LOCAL = "local"
PARTLY_LOCAL = "partly local"
UNCLEAR = "unclear"
NOT_LOCAL = "not local"
VERDICTS = {
    LOCAL: "answers at least twice as much to its own region as to others",
    PARTLY_LOCAL: "answers more to its own region, but much to others too",
    UNCLEAR: "the edits don't settle it",
    NOT_LOCAL: "answers about as much to other regions as to its own, or more",
}


@dataclass(frozen=True)
class Edit:
    title: str
    image: Hidden | Swapped
    score: float
    donor: str | None = None  # its id


@dataclass(frozen=True)
class Example:
    concept: str
    id: str
    image: ImageRef
    score: float
    edits: Sequence[Edit]


@dataclass(frozen=True, eq=False)
class LocalityResult:
    """The tables are None if the test could not be run at all."""

    figures: Mapping[str, float] = field(default_factory=dict)  # named like the concepts' columns
    reason: str | None = None  # why there is no ratio
    verdict: str | None = None
    concepts: pd.DataFrame | None = None
    matrix: pd.DataFrame | None = None  # concepts by hidden regions
    label: pd.DataFrame | None = None  # by hidden region
    examples: Sequence[Example] = ()
    notes: Sequence[str] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    resamples: np.ndarray | None = None  # of the overall ratio

    def figure(self, key: str) -> float:
        return self.figures.get(key, np.nan)

    def having(self, verdict: str) -> list[str]:
        """The concepts with this verdict, the least local first."""
        if self.concepts is None:
            return []
        found = self.concepts[self.concepts["verdict"] == verdict]
        return list(found.sort_values("locality", kind="stable").index)
