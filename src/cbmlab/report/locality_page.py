"""The page of a locality test that stands alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbmlab.report.locality import LocalityPart, draw_matrix
from cbmlab.report.page import render_template, shown
from cbmlab.storage import to_json, write_bytes


def write_locality_report(part: LocalityPart, provenance: Mapping[str, Any], folder: Path) -> None:
    drawings = [] if part.matrix is None else [draw_matrix(part, "locality")]
    page = render_template(
        "locality_page.html",
        report={"title": f"Locality test of {part.model}"},
        part=part,
        matrix=shown(drawings, folder).get("locality"),
        provenance=to_json(provenance),
    )
    write_bytes(folder / "report.html", page.encode())
