"""A locality test as JSON, so that a study can resume without running it again."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cbmlab.auditing.locality.edits import Hidden, Stencil, Swapped
from cbmlab.auditing.locality.records import Edit, Example, LocalityResult
from cbmlab.auditing.stored import frame_as_json, frame_from_json
from cbmlab.data.images import ImageRef

VERSION = 1  # part of a study's keys: raise it when the edits or the figures change
_FRAMES = ("concepts", "matrix", "label")


def locality_as_json(result: LocalityResult) -> dict[str, Any]:
    frames = {name: frame_as_json(getattr(result, name)) for name in _FRAMES}
    examples = [
        {
            "concept": example.concept,
            "id": example.id,
            "score": example.score,
            "edits": list(map(_edit_as_json, example.edits)),
        }
        for example in result.examples
    ]
    return vars(result) | frames | {"examples": examples}


def locality_from_json(saved: Mapping[str, Any], images: Mapping[str, ImageRef]) -> LocalityResult:
    """`images`, by id, are those that the report may show."""
    return LocalityResult(
        figures={
            key: np.nan if value is None else value for key, value in saved["figures"].items()
        },
        reason=saved["reason"],
        verdict=saved["verdict"],
        examples=[_example(found, images) for found in saved["examples"] if found["id"] in images],
        notes=saved["notes"],
        provenance=saved["provenance"],
        resamples=saved["resamples"] and np.array(saved["resamples"], dtype=float),
        **{name: frame_from_json(saved[name]) for name in _FRAMES},
    )


def _edit_as_json(edit: Edit) -> dict[str, Any]:
    image = edit.image
    about = {"title": edit.title, "score": edit.score, "where": asdict(image.where)}
    if isinstance(image, Hidden):
        return about | {"colour": image.colour}
    return about | {"donor": edit.donor, "donor_where": asdict(image.donor_where)}


def _example(saved: Mapping[str, Any], images: Mapping[str, ImageRef]) -> Example:
    original = images[saved["id"]]
    edits = []
    for edit in saved["edits"]:
        where = Stencil(**edit["where"])
        image: Hidden | Swapped
        if "donor" in edit:
            image = Swapped(original, where, images[edit["donor"]], Stencil(**edit["donor_where"]))
        else:
            image = Hidden(original, where, tuple(edit["colour"]))
        edits.append(Edit(edit["title"], image, edit["score"], edit.get("donor")))
    return Example(saved["concept"], saved["id"], original, saved["score"], edits)
