"""What the audit of one model finds, before it is compared, worded or drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from cbmlab.auditing.heads import HeadAudit
from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.data.images import ImageRef
from cbmlab.data.score_tables import Scale
from cbmlab.metrics.base import Metric, Result, undefined
from cbmlab.metrics.excess import PermutationTest
from cbmlab.metrics.intervals import Interval

NOT_ASKED_FOR = undefined("was not asked for")


@dataclass(frozen=True, eq=False)
class Row:
    """One row of the summary: a model, or a reference to read it against."""

    name: str
    kind: Literal["model", "reference"]
    results: Mapping[str, Result]  # by column
    intervals: Mapping[str, Interval]
    scale: Scale
    backbone: str | None = None
    label_aware: bool = False
    reference_for: str | None = None
    per_seed: Mapping[str, list[float]] = field(default_factory=dict)  # if the values are means
    per_fold: Mapping[str, list[float]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.name} (label-aware)" if self.label_aware else self.name

    def value(self, key: str) -> float:
        return self.results[key].value if key in self.results else np.nan

    def spread(self, key: str) -> float:
        """The standard deviation over seeds."""
        values = [value for value in self.per_seed.get(key, ()) if not np.isnan(value)]
        return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


@dataclass(frozen=True)
class Mistake:
    image: ImageRef
    id: str
    truth: bool
    score: float
    label: str = ""
    is_exception: bool = False  # it differs from most of its class


@dataclass(frozen=True, eq=False)
class ModelAudit:
    """One model, trained with one seed."""

    row: Row
    references: Mapping[str, Row]
    metrics: tuple[Metric, ...]
    concepts: pd.DataFrame
    classes: pd.DataFrame | None
    head: HeadAudit
    mistakes: Mapping[str, list[Mistake]]  # by concept
    cautions: tuple[str, ...]
    gaps: pd.DataFrame | None  # by concept, in LEAK's order: model, and leak-free if it was made
    importance: pd.DataFrame | None  # scores by true concepts
    provenance: Mapping[str, Any]
    subgroups: pd.DataFrame | None = None  # by column: group, concept, metric, value, ...
    roc: pd.DataFrame | None = None  # of the positive class, as is the next
    reliability: pd.DataFrame | None = None
    locality: LocalityResult | None = None

    @property
    def has_verdicts(self) -> bool:
        return bool(self.concepts["verdict"].notna().all()) and not self.row.results["auc_c"].note

    @property
    def class_excess(self) -> PermutationTest:
        details = self.row.results["leak"].details
        return PermutationTest(details.get("leak_excess", np.nan), details.get("leak_p", np.nan))

    @property
    def read_by_head(self) -> str:
        return "embeddings" if self.provenance.get("embeddings") else "scores"

    @property
    def folds(self) -> pd.DataFrame | None:
        if not self.row.per_fold:
            return None
        return pd.DataFrame(self.row.per_fold, pd.Index(self.provenance["folds"], name="fold"))

    @property
    def contrary(self) -> pd.Series:
        """What is wrong with each weight that runs against the data, the most influential first."""
        concepts = self.concepts.sort_values("influence", ascending=False, kind="stable")
        return concepts.reindex(columns=["contrary_note"])["contrary_note"].dropna()

    def count(self, *verdicts: str) -> int:
        return int(self.concepts["verdict"].isin(verdicts).sum())
