"""Sentences are written about images. This retells them of another kind of input."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from cbmlab.data.inputs import Images
from cbmlab.report.content import Assessment, Report, Section
from cbmlab.report.privacy import QUOTED
from cbmlab.report.tables import Table

Retell = Callable[[str], str]
# Not as a part of a flag, a path or an option's name.
_NOUN = r"(?<![\w/\\.-])(?P<article>[Aa]n )?(?P<noun>[Ii]mage)(?=s?(?![\w/\\=-]|\.\w))"


def retelling(noun: str, names: Iterable[str] = ()) -> Retell:
    """What is quoted stays as it is, and so do the users' own `names`."""
    if noun == Images.noun:
        return lambda sentence: sentence
    own = [re.escape(name) for name in map(str, names) if Images.noun in name.lower()]
    pattern = re.compile("|".join([QUOTED, *own, _NOUN]))

    def word(found: re.Match[str]) -> str:
        if not found["noun"]:
            return found[0]
        article = found["article"][0] + " " if found["article"] else ""
        return article + (noun.capitalize() if found["noun"].istitle() else noun)

    return lambda sentence: pattern.sub(word, sentence)


def retold(report: Report) -> Report:
    retell = retelling(report.noun, [*report.public_names, *report.concepts])

    def each(sentences: Iterable[str]) -> list[str]:
        return list(map(retell, sentences))

    def values(meanings: Mapping[str, str]) -> dict[str, str]:
        return {name: retell(meaning) for name, meaning in meanings.items()}

    def table(own: Table) -> Table:
        readings = {retell(heading): retell(reading) for heading, reading in own.readings.items()}
        rows = [[replace(cell, note=retell(cell.note)) for cell in row] for row in own.rows]
        caption, headings = retell(own.caption), each(own.headings)
        return replace(own, caption=caption, headings=headings, rows=rows, readings=readings)

    def assessment(own: Assessment) -> Assessment:
        return replace(
            own,
            headline=retell(own.headline),
            evidence=each(own.evidence),
            steps=[replace(step, text=retell(step.text)) for step in own.steps],
            alerts=each(own.alerts),
            worst=each(own.worst),
        )

    def section(own: Section) -> Section:
        shown = own.table and table(own.table)
        return replace(own, title=retell(own.title), text=retell(own.text), table=shown)

    return replace(
        report,
        conclusion=retell(report.conclusion),
        worst=each(report.worst),
        overview=list(map(table, report.overview)),
        leader=assessment(report.leader),
        findings=list(map(assessment, report.findings)),
        cautions=each(report.cautions),
        summary=table(report.summary),
        notes=each(report.notes),
        paper=report.paper and table(report.paper),
        paper_notes=each(report.paper_notes),
        publishable=table(report.publishable),
        references=values(report.references),
        verdicts=values(report.verdicts),
        sections=list(map(section, report.sections)),
        paragraphs=values(report.paragraphs),
    )
