"""The report as plain text. It ends on what matters most, since that is what stays on screen."""

import textwrap
from collections.abc import Iterator

from cbmlab.errors import listing
from cbmlab.report.content import Finding, Report, Step, Table
from cbmlab.report.tables import Entry, PaperTable, as_text, figure

_WIDTH = 100


def as_terminal_text(report: Report) -> str:
    tables = [report.summary, *([report.heads.table] if report.heads else [])]
    parts = [*map(_table, tables), _wrapped(" ".join(report.notes))]
    parts += ["\n".join(_finding(finding, report)) for finding in report.findings]
    if report.cautions:
        parts.append("\n".join(["Bear in mind:", *map(_bullet, report.cautions)]))
    if len(report.findings) > 1:
        parts.append(_wrapped(report.conclusion))
        parts += [
            _step(step, f"Next, for {report.leader.model}: ") for step in report.leader.steps[:1]
        ]
    return "\n\n".join(parts)


def _table(table: Table) -> str:
    rows = [
        [
            Entry(row.name),
            *(
                Entry(figure(c.value, digits=3) + ("\N{DAGGER}" if c.is_unearned else ""))
                for c in row.cells
            ),
        ]
        for row in table.rows
    ]
    return as_text(PaperTable("", ["", *(column.label for column in table.columns)], rows, names=1))


def _finding(finding: Finding, report: Report) -> Iterator[str]:
    yield _wrapped(f"{finding.model}: {finding.headline}")
    for verdict, names in finding.concepts.items():
        yield _bullet(f"{len(names)} {verdict} ({report.verdicts[verdict]}): {listing(names, 4)}.")
    yield from map(_bullet, finding.evidence)
    yield from (_step(step, "  > ") for step in finding.steps)


def _step(step: Step, opening: str) -> str:
    """A command stays on one line, so that it can be copied."""
    text = _wrapped(step.text, opening)
    return text if step.command is None else f"{text}\n      {step.command}"


def _bullet(text: str) -> str:
    return _wrapped(text, "  - ")


def _wrapped(text: str, opening: str = "") -> str:
    hanging = "    " if opening.startswith(" ") else ""
    return textwrap.fill(
        text, _WIDTH, initial_indent=opening, subsequent_indent=hanging, break_on_hyphens=False
    )
