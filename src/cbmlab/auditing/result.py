"""`Audit`: the result that users hold, read and save."""

import html
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib import metadata
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.auditing.next_steps import Remedies
from cbmlab.auditing.presentation import report_content
from cbmlab.auditing.records import Row
from cbmlab.auditing.summary import Models, row_as_json, summary_columns, summary_rows
from cbmlab.metrics.base import DEFINITIONS_VERSION
from cbmlab.report.content import Finding, Report, Section
from cbmlab.report.page import render_page, write_report
from cbmlab.report.terminal import as_terminal_text
from cbmlab.storage import (
    RESULTS_FORMAT,
    PathLike,
    check_results_folder,
    write_json,
    written_together,
)
from cbmlab.tables.table import write_table
from cbmlab.version import __version__

_OPTIONAL_TABLES = {
    "classes.csv": "classes",
    "interventions.csv": "head.interventions",
    "sparsity.csv": "head.sparsity",
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The audit of one model, or a comparison of several. In a notebook it shows its report."""

    _models: Models
    _title: str = "Concept audit"
    _origin: Mapping[str, Any] = field(default_factory=dict)  # how the scores were made
    _sections: Sequence[Section] = ()
    _remedies: Mapping[str, Remedies] = field(default_factory=dict)  # by model

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each model and reference, and a column for each metric."""
        keys = [column.key for column in summary_columns(self._models)]
        values = [[row.value(key) for key in keys] for row in self._rows]
        return pd.DataFrame(values, pd.Index([row.name for row in self._rows], name="name"), keys)

    @property
    def intervals(self) -> pd.DataFrame:
        """95% intervals, `low` and `high`, by row name and metric."""
        found = [
            (row.name, key, *ends) for row in self._rows for key, ends in row.intervals.items()
        ]
        return pd.DataFrame(found, columns=["name", "metric", "low", "high"]).set_index(
            ["name", "metric"]
        )

    @property
    def concepts(self) -> pd.DataFrame:
        """A row for each concept (of each model and seed), with its figures and its verdict."""
        return self._stacked("concepts")

    @property
    def classes(self) -> pd.DataFrame:
        """Precision, recall and, given probabilities, AUC for each class."""
        return self._stacked("classes")

    def save(self, folder: PathLike) -> Path:
        """Write the report, `summary.json`, the tables and figures; return the report's path."""
        with written_together():
            self._write(folder := check_results_folder(folder))
        return folder / "report.html"

    def _write(self, folder: Path) -> dict[str, str]:
        """Returns the figures, for a page that shows them too."""
        pictures = write_report(self._report, folder)
        write_table(folder / "concepts.csv", self.concepts.reset_index())
        for name, attribute in _OPTIONAL_TABLES.items():
            if len(table := self._stacked(attribute)):
                write_table(folder / name, table.reset_index())
        columns = summary_columns(self._models)
        summary = {
            "format": RESULTS_FORMAT,
            "rows": [row_as_json(row, columns) for row in self._rows],
            "conclusion": self._report.conclusion,
            "findings": {found.model: _as_json(found) for found in self._report.findings},
            "cautions": self._report.cautions,
            "provenance": self._report.provenance,
        }
        write_json(folder / "summary.json", summary)
        return pictures

    def __repr__(self) -> str:
        return as_terminal_text(self._report)

    def _repr_html_(self) -> str:
        page = html.escape(render_page(self._report))
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    @cached_property
    def _rows(self) -> list[Row]:
        return summary_rows(self._models)

    @cached_property
    def _report(self) -> Report:
        versions = {"cbmlab": __version__, "metric_definitions": DEFINITIONS_VERSION}
        versions |= {"python": platform.python_version()}
        versions |= {name: metadata.version(name) for name in ("numpy", "numba", "scikit-learn")}
        audits = {
            name: [
                {**audit.provenance, "metrics": [m.key for m in audit.metrics]} for audit in seeds
            ]
            for name, seeds in self._models.items()
        }
        provenance = {"versions": versions, **self._origin, "audits": audits}
        columns = summary_columns(self._models)
        content = report_content(
            self._title, self._models, self._rows, columns, provenance, self._remedies
        )
        return replace(content, sections=self._sections)

    def _stacked(self, attribute: str) -> pd.DataFrame:
        has_seeds = any(len(audits) > 1 for audits in self._models.values())
        tables = []
        for name, audits in self._models.items():
            for seed, audit in enumerate(audits):
                if (table := attrgetter(attribute)(audit)) is not None:
                    labels = {"model": name} | ({"seed": seed} if has_seeds else {})
                    tables.append(table.assign(**labels)[[*labels, *table.columns]])
        return pd.concat(tables) if tables else pd.DataFrame()


def _as_json(finding: Finding) -> dict[str, Any]:
    steps = [asdict(step) for step in finding.steps]
    return {"headline": finding.headline, "evidence": finding.evidence, "steps": steps}
