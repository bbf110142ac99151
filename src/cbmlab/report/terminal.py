"""The report as plain text: one screen, or every finding."""

import textwrap
from collections.abc import Iterator, Sequence

from cbmlab.console import WIDTH, over_lines, wrapped
from cbmlab.report.canvas import short
from cbmlab.report.content import Assessment, Report, Step
from cbmlab.report.tables import as_text

_TRUSTED_NAMED = 3
_VERDICT_WIDTH = 31


def as_terminal_text(report: Report, verbose: bool = False) -> str:
    """It ends on the next step, which is what stays on screen."""
    leader = report.leader
    parts = [*_everything(report)] if verbose else []
    parts += [as_text(table, WIDTH) for table in report.overview]
    if leader.concepts:
        parts.append("\n".join(_verdicts(leader, report)))
    parts.append("\n".join([wrapped(report.conclusion), *map(bullet, report.worst)]))
    parts += [_step(step, "Next: ") for step in leader.steps[:1]]
    return "\n\n".join(parts)


def _everything(report: Report) -> Iterator[str]:
    for table, notes in ((report.summary, report.notes), (report.paper, report.paper_notes)):
        if table is not None:
            yield as_text(table, WIDTH)
            yield from map(wrapped, filter(None, [" ".join(notes)]))
    for finding in report.findings:
        lines = [wrapped(f"{finding.model}: {finding.headline}")]
        lines += [wrapped(alert, "  ! ") for alert in finding.alerts]
        lines += map(bullet, finding.evidence)
        for verdict, names in finding.concepts.items():
            lines.append(bullet(f"{verdict} ({report.verdicts[verdict]}): {', '.join(names)}."))
        yield "\n".join([*lines, *(_step(step, "  > ") for step in finding.steps)])
    if report.cautions:
        yield "\n".join(["Bear in mind:", *map(bullet, report.cautions)])


def _verdicts(finding: Assessment, report: Report) -> Iterator[str]:
    whose = f"Concepts of {finding.model}" if len(report.findings) > 1 else "Concepts"
    yield f"{'Verdict':21}{'Trust':10}{short(whose, WIDTH - _VERDICT_WIDTH)}"
    for verdict, names in finding.concepts.items():
        opening = f"{f'{len(names)} {verdict}':19}  {report.trust[verdict]:8}  "
        lines = _named(names, _TRUSTED_NAMED if verdict == "keep" else 1)
        yield textwrap.indent("\n".join(lines), " " * _VERDICT_WIDTH).replace(
            " " * _VERDICT_WIDTH, opening, 1
        )


def _named(names: Sequence[str], least: int) -> list[str]:
    """The first `least` names, and as many more as fit on their lines."""
    room = WIDTH - _VERDICT_WIDTH - len(", ...")
    lines: list[str] = []
    for count, name in enumerate(short(name, room) for name in names):
        if lines and len(lines[-1]) + 2 + len(name) <= room:
            lines[-1] += f", {name}"
        elif count < least:
            lines.append(name)
        else:
            lines[-1] += ", ..."
            break
    return [f"{line}," for line in lines[:-1]] + lines[-1:]


def _step(step: Step, opening: str) -> str:
    text = wrapped(step.text, opening)
    return text if step.command is None else f"{text}\n{over_lines(step.command, '    ')}"


def bullet(text: str) -> str:
    return wrapped(text, "  - ")
