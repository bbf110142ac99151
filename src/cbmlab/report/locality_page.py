"""The page of a locality test that stands alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbmlab.report.locality import LocalitySection, draw_matrices
from cbmlab.report.page import render_template, shown
from cbmlab.storage import to_json, write_bytes


def write_locality_report(
    section: LocalitySection, provenance: Mapping[str, Any], folder: Path
) -> None:
    (part,) = section.parts
    page = render_template(
        "locality_page.html",
        report={"title": f"Locality test of {part.model}"},
        section=section,
        part=part,
        matrix=shown(draw_matrices(section), folder).get("locality-1"),
        provenance=to_json(provenance),
    )
    write_bytes(folder / "report.html", page.encode())
