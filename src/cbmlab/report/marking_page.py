"""The page on which an expert marks regions."""

from collections.abc import Mapping, Sequence

from cbmlab.data.images.refs import ImageRef
from cbmlab.report.expert_page import render_expert_page, storage_key
from cbmlab.report.questions import Question, readable
from cbmlab.tables.table import escape_formula

# As the page exports them.
COLUMNS = ("image", "region", "x", "y", "x0", "y0", "x1", "y1", "mask", "visible")
_CONCEPTS_NAMED = 3


def render_marking_page(
    name: str,
    images: Mapping[str, ImageRef],
    regions: Mapping[str, Sequence[Question]],
    earlier: Sequence[Sequence[object]] = (),
) -> str:
    """`regions` gives what is read at each. The export also holds the rows `earlier`."""
    asked = [
        {"title": title, "concepts": _some_of(own), "definitions": _definitions(own)}
        for title, own in zip(readable(list(regions)), regions.values(), strict=True)
    ]
    return render_expert_page(
        "marking",
        name,
        marking_key(images, list(regions)),
        images,
        questions=asked,
        regions=list(map(escape_formula, regions)),
        earlier=[list(map(escape_formula, row)) for row in earlier],
    )


def marking_key(images: Mapping[str, ImageRef], regions: list[str]) -> str:
    return storage_key("marks", [list(map(escape_formula, images)), regions], list(images.values()))


def _some_of(questions: Sequence[Question]) -> str:
    more = ", \N{HORIZONTAL ELLIPSIS}" if len(questions) > _CONCEPTS_NAMED else ""
    return ", ".join(readable([question.title for question in questions[:_CONCEPTS_NAMED]])) + more


def _definitions(questions: Sequence[Question]) -> list[tuple[str, str]]:
    titles = readable([question.title for question in questions])
    return [
        (f"{title}, {choice}" if choice else title, text)
        for title, question in zip(titles, questions, strict=True)
        for choice, text in question.definitions
    ]
