"""The report as plain text. It ends on what matters most, since that is what stays on screen."""

import textwrap
from collections.abc import Iterator

from cbmlab.errors import listing
from cbmlab.report.content import Finding, Report, Step
from cbmlab.report.tables import as_text

_WIDTH = 100


def as_terminal_text(report: Report) -> str:
    tables = [report.summary, *([report.heads.table] if report.heads else [])]
    parts = [*map(as_text, tables), _wrapped(" ".join(report.notes))]
    parts += ["\n".join(_finding(finding, report)) for finding in report.findings]
    if report.cautions:
        parts.append("\n".join(["Bear in mind:", *map(_bullet, report.cautions)]))
    if len(report.findings) > 1:
        parts.append(_wrapped(report.conclusion))
        parts += [
            _step(step, f"Next, for {report.leader.model}: ") for step in report.leader.steps[:1]
        ]
    return "\n\n".join(parts)


def _finding(finding: Finding, report: Report) -> Iterator[str]:
    yield _wrapped(f"{finding.model}: {finding.headline}")
    yield from (_wrapped(alert, "  ! ") for alert in finding.alerts)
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
