"""What an expert's files call an image, since its own name may give its class away."""

import hashlib
from collections.abc import Sequence

import numpy as np

from cbmlab.names import path_key


def image_code(image_id: str) -> str:
    """Experts' files hold these, so they must not change. `exports.js` makes them too."""
    return f"img-{hashlib.sha256(path_key(image_id).encode()).hexdigest()[:12]}"


def rows_by_name(ids: Sequence[str]) -> dict[str, int]:
    """Each image's row, under its code and under the `path_key` of its id."""
    by_code = {image_code(name): row for row, name in enumerate(ids)}
    return by_code | {path_key(name): row for row, name in enumerate(ids)}


def in_order_of_codes(ids: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """A shuffle of `rows`. Tables are often sorted by class, and picks take the classes in turn."""
    return rows[np.argsort([image_code(ids[row]) for row in rows])]
