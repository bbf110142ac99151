"""An audit's result: `AuditResult` as the other packages build it, and `Audit` as users hold it."""

import html
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cbmlab.auditing.means import against_black_box, difference
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.summary import Models, row_as_json, summary_columns, summary_rows
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.auditing.wording.presentation import report_content
from cbmlab.auditing.wording.retelling import retold
from cbmlab.folders import is_of_report, new_result
from cbmlab.metrics.base import DEFINITIONS_VERSION
from cbmlab.paths import short_paths_in, with_short_paths
from cbmlab.report.canvas import Drawing
from cbmlab.report.content import Assessment, Report, Section
from cbmlab.report.page import drawings_of, render_page, write_report
from cbmlab.report.tables import as_latex
from cbmlab.report.terminal import as_terminal_text
from cbmlab.storage import (
    RESULTS_FORMAT,
    PathLike,
    check_results_folder,
    write_bytes,
    write_json,
)
from cbmlab.tables.table import write_table
from cbmlab.version import __version__

_SAVED_TABLES = (
    "classes",
    "interventions",
    "sparsity",
    "subgroups",
    "folds",
    "ambiguous",
    "edit_matrix",
)


@dataclass(frozen=True, eq=False)
class AuditResult:
    models: Models
    title: str = "Concept audit"
    origin: Mapping[str, Any] = field(default_factory=dict)  # how the scores were made
    sections: Sequence[Section] = ()
    remedies: Mapping[str, Remedies] = field(default_factory=dict)  # by model
    seeds: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by model; else 0, 1, ...
    yardsticks: Sequence[str] = ()  # models that are only there to be compared with

    @cached_property
    def rows(self) -> list[Row]:
        return summary_rows(self.models)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        versions = {"cbmlab": __version__, "metric_definitions": DEFINITIONS_VERSION}
        versions |= {"python": platform.python_version()}
        versions |= {name: metadata.version(name) for name in ("numpy", "numba", "scikit-learn")}
        audits = {name: list(map(_provenance, seeds)) for name, seeds in self.models.items()}
        return with_short_paths({"versions": versions, **self.origin, "audits": audits})

    @cached_property
    def report(self) -> Report:
        columns = summary_columns(self.models)
        content = report_content(
            self.title,
            self.models,
            self.rows,
            columns,
            self.provenance,
            self.remedies,
            self.yardsticks,
        )
        return retold(replace(content, sections=[*self.sections, *content.sections]))

    @cached_property
    def drawings(self) -> list[Drawing]:
        return list(drawings_of(self.report))

    def write(self, folder: Path) -> dict[str, str]:
        """Returns the figures, for a page that shows them too."""
        pictures = write_report(self.report, self.drawings, folder)
        write_bytes(folder / "table.tex", as_latex(self.report.publishable).encode())
        write_table(folder / "concepts.csv", self.stacked("concepts").reset_index())
        for name in _SAVED_TABLES:
            if len(table := self.stacked(name)):
                write_table(folder / f"{name}.csv", table.reset_index())
        columns = summary_columns(self.models)
        summary = {
            "format": RESULTS_FORMAT,
            "rows": [row_as_json(row, columns) for row in self.rows],
            "differences": _differences(self.models, [column.key for column in columns]),
            "conclusion": self.report.conclusion,
            "cautions": self.report.cautions,
            "paragraphs": {name.lower(): text for name, text in self.report.paragraphs.items()},
        }
        summary = with_short_paths(summary, short_paths_in)
        summary["findings"] = {found.model: _as_json(found) for found in self.report.findings}
        summary["provenance"] = self.provenance
        write_json(folder / "summary.json", summary)
        return pictures

    def stacked(self, table_name: str) -> pd.DataFrame:
        """That table of each model and seed, one under another."""
        has_seeds = any(len(audits) > 1 for audits in self.models.values())
        tables = []
        for name, audits in self.models.items():
            for seed, audit in zip(self.seeds.get(name, range(len(audits))), audits, strict=True):
                if (table := audit.tables.get(table_name)) is not None:
                    labels = {"model": name} | ({"seed": seed} if has_seeds else {})
                    tables.append(table.assign(**labels)[[*labels, *table.columns]])
        return pd.concat(tables) if tables else pd.DataFrame()


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The audit of one model, or a comparison of several. Made by `audit`, `compare` and `run`.

    Printed, it gives one screen. In a notebook it shows its report, which opens on the same.

    Examples
    --------
    >>> truth = np.arange(80).reshape(40, 2) % 3 == 0
    >>> result = cbmlab.audit(truth, truth, np.arange(40) % 2, names=["round", "red"])
    >>> result.concepts["verdict"].to_dict()
    {'round': 'keep', 'red': 'keep'}
    >>> result.save("audit").name
    'report.html'
    """

    _result: AuditResult
    _verbose: bool = False

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each model and reference, and a column for each metric."""
        rows = self._result.rows
        keys = [column.key for column in summary_columns(self._result.models)]
        values = [[row.value(key) for key in keys] for row in rows]
        return pd.DataFrame(values, pd.Index([row.name for row in rows], name="name"), keys)

    @property
    def intervals(self) -> pd.DataFrame:
        """95% intervals, `low` and `high`, by row name and metric."""
        found = [
            (row.name, key, *ends)
            for row in self._result.rows
            for key, ends in row.intervals.items()
        ]
        table = pd.DataFrame(found, columns=["name", "metric", "low", "high"])
        return table.set_index(["name", "metric"])

    @property
    def concepts(self) -> pd.DataFrame:
        """A row for each concept (of each model and seed), with its figures and its verdict."""
        return self._result.stacked("concepts")

    @property
    def classes(self) -> pd.DataFrame:
        """A row for each class: precision, recall and, given probabilities, AUC."""
        return self._result.stacked("classes")

    @property
    def subgroups(self) -> pd.DataFrame:
        """Given `by`: a row for each group and figure, with `is_worse` for a gap beyond chance."""
        return self._result.stacked("subgroups")

    @property
    def folds(self) -> pd.DataFrame:
        """Given folds: a row for each, with the figures that it has when judged alone."""
        return self._result.stacked("folds")

    @property
    def edit_matrix(self) -> pd.DataFrame:
        """Given `edit_of`: by edited concept, the mean `move` of each score that is `moved`."""
        return self._result.stacked("edit_matrix")

    @property
    def figures(self) -> dict[str, Figure]:
        """The report's matplotlib figures by name, such as "concepts". `save` keeps any change."""
        return {drawing.name: drawing.figure for drawing in self._result.drawings}

    def to_latex(self) -> str:
        """Returns a table of the models and references, with intervals. It needs no package."""
        return as_latex(self._result.report.publishable)

    def describe(self) -> str:
        """Returns every figure and finding as text, as `--verbose` prints them."""
        return as_terminal_text(self._result.report, verbose=True)

    def save(self, folder: PathLike) -> Path:
        """Write the report, `summary.json`, the tables and figures. Returns the report's path.

        The report's pictures and ids go into `report.private.js`, so it can be sent as it is.
        Raises `InputError` if that would overwrite files that aren't cbmlab's.
        """
        folder = Path(folder)
        with new_result(folder, replaces=is_of_report):
            check_results_folder(folder)
            self._result.write(folder)
        return folder / "report.html"

    def __repr__(self) -> str:
        return as_terminal_text(self._result.report, self._verbose)

    def _repr_html_(self) -> str:
        page = html.escape(render_page(self._result.report, self._result.drawings))
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _provenance(audit: ModelAudit) -> dict[str, Any]:
    locality = {"locality": audit.locality.provenance} if audit.locality else {}
    return asdict(audit.design) | locality | {"metrics": [metric.key for metric in audit.metrics]}


def _differences(models: Models, keys: Sequence[str]) -> list[dict[str, Any]]:
    """Each model less its black box."""
    return [
        {"model": name, "against": BLACK_BOX, "metric": key, **asdict(gap)}
        for name, audits in models.items()
        for key in keys
        if not math.isnan((gap := difference(against_black_box(audits), key)).value)
    ]


def _as_json(finding: Assessment) -> dict[str, Any]:
    steps = [{"text": short_paths_in(step.text), "command": step.command} for step in finding.steps]
    worst = list(map(short_paths_in, finding.worst))
    evidence = [*finding.alerts, *finding.evidence]
    return {"headline": finding.headline, "worst": worst, "evidence": evidence, "steps": steps}
