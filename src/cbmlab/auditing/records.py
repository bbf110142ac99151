"""What the audit of one model finds, before it is compared, worded or drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cbmlab.auditing.design import Design
from cbmlab.auditing.findings import Finding
from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.data.inputs import Shown
from cbmlab.data.score_tables import Scale
from cbmlab.metrics.base import Metric, Result, undefined
from cbmlab.metrics.concept_tests.permutation_tests import PermutationTest
from cbmlab.metrics.intervals import Interval
from cbmlab.metrics.stored_types import Number
from cbmlab.report.content import Mistake

NOT_ASKED_FOR = undefined("was not asked for")


@dataclass(frozen=True)
class Column:
    """How the summary shows a figure."""

    key: str
    label: str
    better: str | None
    reading: str

    @property
    def heading(self) -> str:
        arrows = {"higher": " \N{UPWARDS ARROW}", "lower": " \N{DOWNWARDS ARROW}"}
        return self.label + arrows.get(self.better or "", "")


@dataclass(frozen=True, eq=False)
class Row:
    """One row of the summary: a model, or a reference to read it against."""

    name: str
    kind: str  # "model", or which reference it is, such as "class-only"
    results: Mapping[str, Result]  # by column
    intervals: Mapping[str, tuple[Number, Number]]
    scale: Scale
    backbone: str | None = None
    label_aware: bool = False
    reference_for: str | None = None
    per_seed: Mapping[str, list[Number]] = field(default_factory=dict)  # if the values are means
    per_fold: Mapping[str, list[Number]] = field(default_factory=dict)

    @property
    def is_model(self) -> bool:
        return self.kind == "model"

    @property
    def title(self) -> str:
        return f"{self.name} (label-aware)" if self.label_aware else self.name

    def result(self, key: str) -> Result:
        return self.results.get(key, NOT_ASKED_FOR)

    def value(self, key: str) -> float:
        return self.result(key).value

    def detail(self, key: str, name: str) -> float:
        return self.result(key).details.get(name, np.nan)

    def estimate(self, key: str) -> tuple[float, float, float]:
        """The value, and the ends of its interval."""
        return self.value(key), *self.intervals.get(key, (np.nan, np.nan))

    def spread(self, key: str) -> float:
        """The standard deviation over seeds."""
        values = [value for value in self.per_seed.get(key, ()) if not np.isnan(value)]
        return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


@dataclass(eq=False)
class CheckResult:
    """What every check returns. It fills in only the parts that it has."""

    columns: pd.DataFrame | None = None  # by concept, for the table of concepts
    figures: dict[str, Result] = field(default_factory=dict)  # for the model's row of the summary
    intervals: dict[str, Interval] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    tables: dict[str, pd.DataFrame | None] = field(default_factory=dict)  # such as curves
    references: dict[str, Row] = field(default_factory=dict)  # further rows of the summary


@dataclass(frozen=True, eq=False)
class ModelAudit:
    """One model, trained with one seed: all the checks' results together."""

    row: Row
    design: Design
    metrics: Sequence[Metric]
    tables: Mapping[str, pd.DataFrame]
    findings: Sequence[Finding] = ()
    references: Mapping[str, Row] = field(default_factory=dict)
    mistakes: Mapping[str, list[Mistake]] = field(default_factory=dict)  # by concept
    images: Mapping[str, Shown] = field(default_factory=dict)  # by id: those that may be shown
    locality: LocalityResult | None = None

    def including(self, result: CheckResult) -> "ModelAudit":
        tables = {name: table for name, table in result.tables.items() if table is not None}
        if result.columns is not None:
            tables["concepts"] = self.concepts.join(result.columns)
        row = replace(
            self.row,
            results={**self.row.results, **result.figures},
            intervals={**self.row.intervals, **result.intervals},
        )
        return replace(
            self,
            row=row,
            tables={**self.tables, **tables},
            findings=[*self.findings, *result.findings],
            references={**self.references, **result.references},
        )

    @property
    def concepts(self) -> pd.DataFrame:
        return self.tables["concepts"]

    @property
    def has_verdicts(self) -> bool:
        return bool(self.concepts["verdict"].notna().all()) and not self.row.results["auc_c"].note

    @property
    def class_excess(self) -> PermutationTest:
        return PermutationTest(
            self.row.detail("leak", "leak_excess"), self.row.detail("leak", "leak_p")
        )

    @property
    def read_by_head(self) -> str:
        return "embeddings" if self.design.embeddings else "scores"

    def column(self, name: str) -> pd.Series:
        """Of the concepts. Blank if the audit was stored before there was such a column."""
        return self.concepts.reindex(columns=[name])[name]

    def concepts_with(self, code: str) -> list[str]:
        """Those that the findings of this code name."""
        return [name for found in self.findings if found.code == code for name in found.concepts]

    def finding(self, *codes: str) -> Finding | None:
        return next((found for found in self.findings if found.code in codes), None)

    def count(self, *verdicts: str) -> int:
        return int(self.concepts["verdict"].isin(verdicts).sum())
