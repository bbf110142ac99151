"""The page on which an expert labels images. It knows no class and no model's guess."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cbmlab.data.images import ImageRef
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.report.page import jpeg_url, render_template
from cbmlab.tables.table import escape_formula

_LONGEST_SIDE, _QUALITY = 768, 92


@dataclass(frozen=True)
class Question:
    title: str
    columns: Sequence[int]  # of the sheet's concepts; several make a choice of one
    concepts: Vocabulary


def render_labelling_page(
    name: str, images: Mapping[str, ImageRef], headers: Sequence[str], questions: Sequence[Question]
) -> str:
    # A file's name may give its class away, so the names aren't even in the page's source.
    sheet = json.dumps(
        {"ids": list(map(escape_formula, images)), "headers": list(map(escape_formula, headers))}
    )
    asked = [
        {
            "title": question.title,
            "columns": question.columns,
            "names": [c.name.removeprefix(f"{question.title}: ") for c in question.concepts],
            "hints": [" / ".join(c.prompts) for c in question.concepts],
        }
        for question in questions
    ]
    identity = json.dumps([sheet, asked, [image.digest() for image in images.values()]])
    task = {
        "name": name,
        "key": f"cbmlab-labels-1-{hashlib.sha256(identity.encode()).hexdigest()[:16]}",
        "sheet": base64.b64encode(sheet.encode()).decode(),
        "questions": asked,
        "pictures": [_picture(image) for image in images.values()],
    }
    return render_template("labelling.html", task=task)


def _picture(reference: ImageRef) -> str:
    image = reference.load()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return jpeg_url(image, _QUALITY)
