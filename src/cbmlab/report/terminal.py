"""The report as plain text. It ends on what matters most, since that is what stays on screen."""

import textwrap
from collections.abc import Iterator

from cbmlab.errors import listing
from cbmlab.report.content import Assessment, Report, Step
from cbmlab.report.tables import as_text

_WIDTH = 100


def as_terminal_text(report: Report) -> str:
    tables = [report.summary, *([report.heads] if report.heads else [])]
    parts = [*map(as_text, tables), wrapped(" ".join(report.notes))]
    parts += ["\n".join(_finding(finding, report)) for finding in report.findings]
    if report.cautions:
        parts.append("\n".join(["Bear in mind:", *map(bullet, report.cautions)]))
    if len(report.findings) > 1:
        parts.append(wrapped(report.conclusion))
        parts += [
            _step(step, f"Next, for {report.leader.model}: ") for step in report.leader.steps[:1]
        ]
    return "\n\n".join(parts)


def _finding(finding: Assessment, report: Report) -> Iterator[str]:
    yield wrapped(f"{finding.model}: {finding.headline}")
    yield from (wrapped(alert, "  ! ") for alert in finding.alerts)
    for verdict, names in finding.concepts.items():
        yield bullet(f"{len(names)} {verdict} ({report.verdicts[verdict]}): {listing(names, 4)}.")
    yield from map(bullet, finding.evidence)
    yield from (_step(step, "  > ") for step in finding.steps)


def _step(step: Step, opening: str) -> str:
    """A command stays on one line, so that it can be copied."""
    text = wrapped(step.text, opening)
    return text if step.command is None else f"{text}\n      {step.command}"


def bullet(text: str) -> str:
    return wrapped(text, "  - ")


def wrapped(text: str, opening: str = "") -> str:
    """A path or a flag is never broken."""
    wrapper = textwrap.TextWrapper(_WIDTH, opening, break_long_words=False, break_on_hyphens=False)
    wrapper.subsequent_indent = "    " if opening.startswith(" ") else ""
    return "\n".join(map(wrapper.fill, text.splitlines()))
