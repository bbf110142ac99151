"""The page on which an expert marks regions."""

from collections.abc import Mapping, Sequence

from cbmlab.data.images import ImageRef
from cbmlab.report.expert_page import readable, render_expert_page, storage_key
from cbmlab.tables.table import escape_formula

# As the page exports them.
COLUMNS = ("image", "region", "x", "y", "x0", "y0", "x1", "y1", "mask", "visible")
_CONCEPTS_NAMED = 3


def render_marking_page(
    name: str,
    images: Mapping[str, ImageRef],
    regions: Mapping[str, Sequence[str]],
    earlier: Sequence[Sequence[object]] = (),
) -> str:
    """`regions` gives what is read at each. The export also holds the rows `earlier`."""
    ids = list(map(escape_formula, images))
    sheet = {
        "ids": ids,
        "regions": list(map(escape_formula, regions)),
        "earlier": [list(map(escape_formula, row)) for row in earlier],
    }
    asked = [
        {"title": title, "concepts": _some_of(concepts)}
        for title, concepts in zip(readable(list(regions)), regions.values(), strict=True)
    ]
    shown = list(images.values())
    key = storage_key("marks", [ids, list(regions)], shown)
    return render_expert_page("marking", name, key, shown, sheet, questions=asked)


def _some_of(concepts: Sequence[str]) -> str:
    more = ", \N{HORIZONTAL ELLIPSIS}" if len(concepts) > _CONCEPTS_NAMED else ""
    return ", ".join(readable(concepts[:_CONCEPTS_NAMED])) + more
