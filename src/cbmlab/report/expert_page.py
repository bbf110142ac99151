"""What the labelling and the marking page share. Neither holds a class or a file's name."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.data.image_codes import image_code
from cbmlab.data.images.refs import Size, content_digest
from cbmlab.data.inputs import Shown
from cbmlab.data.texts import digest_of
from cbmlab.report.page import jpeg_url, render_template

_LONGEST_SIDES = (768, 2048)  # for a long round, and for a short one
_PIXELS_OF_A_PAGE = 60_000_000
_QUALITY = 92
_SHAPE_OF_A_TEXT = 3, 2


def render_expert_page(
    template: str, name: str, key: str, images: Mapping[str, Shown], **task: Any
) -> str:
    side = int(np.clip(np.sqrt(_PIXELS_OF_A_PAGE / len(images)), *_LONGEST_SIDES))
    pictures, sizes = zip(*(picture_of(image, side) for image in images.values()), strict=True)
    codes = list(map(image_code, images))
    task |= {"name": name, "key": key, "codes": codes, "pictures": pictures, "sizes": sizes}
    task["noun"] = "text" if isinstance(next(iter(images.values())), str) else "image"
    return render_template(f"expert/{template}.html", task=task)


def picture_of(reference: Shown, side: int) -> tuple[str, Size]:
    """Its data URL, and the size that it has in DATA. A text stays as it is."""
    if isinstance(reference, str):
        return reference, _SHAPE_OF_A_TEXT
    image = reference.load().copy()
    size = image.size
    image.thumbnail((side, side))
    return jpeg_url(image, _QUALITY), size


def storage_key(kind: str, asked: Sequence[object], images: Sequence[Shown]) -> str:
    """Under which a browser keeps the progress. A page that asks the same finds it again."""
    digests = [digest_of(own) if isinstance(own, str) else content_digest(own) for own in images]
    identity = json.dumps([*asked, digests])
    return f"cbmlab-{kind}-1-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def keeps_progress_under(page: Path, key: str) -> bool:
    return page.is_file() and key.encode() in page.read_bytes()
