"""The page of a locality test that stands alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbmlab.report.locality import LocalitySection, draw_matrices
from cbmlab.report.page import Page, shown


def write_locality_report(
    section: LocalitySection, provenance: Mapping[str, Any], folder: Path
) -> None:
    (part,) = section.parts
    values = {
        "report": {"title": f"Locality test of {part.model}"},
        "section": section,
        "part": part,
        "matrix": shown(draw_matrices(section), folder).get("locality-1"),
    }
    Page("locality_page.html", values, provenance).save(folder / "report.html")
