"""What the labelling and the marking page share. Neither knows a class or a model's guess."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cbmlab.data.images import ImageRef, Size
from cbmlab.report.page import jpeg_url, render_template

_LONGEST_SIDES = (768, 2048)  # for a long round, and for a short one
_PIXELS_OF_A_PAGE = 60_000_000
_QUALITY = 92


def render_expert_page(
    template: str,
    name: str,
    key: str,
    images: Sequence[ImageRef],
    sheet: Mapping[str, Any],
    **task: Any,
) -> str:
    """`sheet` is what only the exported file may show."""
    side = int(np.clip(np.sqrt(_PIXELS_OF_A_PAGE / len(images)), *_LONGEST_SIDES))
    pictures, sizes = zip(*(picture_of(image, side) for image in images), strict=True)
    # A file's name may give its class away, so the names aren't even in the page's source.
    hidden = base64.b64encode(json.dumps(sheet).encode()).decode()
    task |= {"name": name, "key": key, "sheet": hidden, "pictures": pictures, "sizes": sizes}
    return render_template(f"expert/{template}.html", task=task)


def picture_of(reference: ImageRef, side: int) -> tuple[str, Size]:
    """Its data URL, and the size that it has in DATA."""
    image = reference.load().copy()
    size = image.size
    image.thumbnail((side, side))
    return jpeg_url(image, _QUALITY), size


def storage_key(kind: str, asked: Sequence[object], images: Sequence[ImageRef]) -> str:
    """Under which a browser keeps the progress. A page that asks the same finds it again."""
    identity = json.dumps([*asked, [image.digest() for image in images]])
    return f"cbmlab-{kind}-1-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def readable(names: Sequence[str]) -> list[str]:
    """Column names as words, unless two would then read alike."""
    worded = [_in_words(name) for name in names]
    return worded if len(set(worded)) == len(set(names)) else list(names)


def _in_words(name: str) -> str:
    words = re.sub(r"(?<=[a-z]{2})[A-Z](?=[a-z]{2})", lambda found: f" {found[0].lower()}", name)
    return " ".join(words.replace("::", ": ").replace("_", " ").split()) or name
