"""The shape of a check: what it is given, and how it describes itself to the audit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cbmlab.auditing.findings import Finding
from cbmlab.auditing.records import CheckResult, Column, ModelAudit, Row
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.wording.phrases import Sentence
from cbmlab.metrics.base import Metric
from cbmlab.metrics.published.matching import Matching

Run = Callable[["CheckInput"], CheckResult]
# Of a figure that runs from 0 to 1.
NOTABLE_CHANGE = 0.03
NOTABLE_LOSS = 0.1


@dataclass(frozen=True, eq=False)
class CheckInput:
    """One model's scores, and how they are to be audited."""

    model: ScoreSet  # each score beside its true concept
    sample: AuditRows  # the whole table, and which of its rows judge
    matching: Matching | None = None  # if the data, and not the names, paired scores and concepts
    metrics: Sequence[Metric] = ()
    with_references: bool = False
    with_curves: bool = False
    folds: Sequence[ModelAudit] = ()  # of a pooled table: each fold, audited alone
    is_whole: bool = True  # and not such a fold, of which only the figures are kept
    _results: dict[Run, CheckResult] = field(default_factory=dict, init=False)

    def result_of(self, run: Run) -> CheckResult:
        """Each check runs once, however many others ask for its result."""
        if run not in self._results:
            self._results[run] = run(self)
        return self._results[run]

    def columns_of(self, run: Run) -> pd.DataFrame:
        return self.result_of(run).columns

    def by_concept(self, **columns: Any) -> pd.DataFrame:
        """Columns for a result, from values in the order of `model.names`."""
        return pd.DataFrame(columns, pd.Index(self.model.names, name="concept"))


@dataclass(frozen=True)
class Check:
    run: Run | None  # None for a test that needs the model itself, and whose result joins later
    sentences: Mapping[str, Sentence] = field(default_factory=dict)  # by code, as they are told
    figures: Sequence[Column] = ()
    # For findings that need the verdicts, or the means over seeds: from the row of those means,
    # and each seed's audit.
    interpret: Callable[[Row, Sequence[ModelAudit]], Iterable[Finding]] | None = None
    briefs: Mapping[str, Sentence] = field(default_factory=dict)  # shorter, for the first screen
    method: Callable[[ModelAudit], str | None] | None = None  # for a paper; None if it didn't run
