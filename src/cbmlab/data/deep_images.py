"""One scale for all of a data set's images that are deeper than 8 bits."""

from collections.abc import Sequence
from dataclasses import replace

from cbmlab.data.held_images import HeldImage
from cbmlab.data.images import ImageFile, ImageRef, StoredImage

_NEVER_DEEP = frozenset({".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".webp"})


def common_white(images: Sequence[ImageRef]) -> float | None:
    """The value that is shown as white; None if no image is deep."""
    if images and isinstance(images[0], HeldImage) and images[0].own_white is None:
        return None  # looking at the others would fetch them all
    whites = [
        getattr(image, "white", None) or own for image in images if (own := _own_white(image))
    ]
    return max(whites, default=None)


def at_white(images: Sequence[ImageRef], white: float | None) -> tuple[ImageRef, ...]:
    """With None, each has its own. An image that is unchanged keeps its place in the cache."""

    def scaled(image: ImageRef) -> ImageRef:
        wanted = None if white is None or _own_white(image) in (None, white) else white
        is_changed = isinstance(image, StoredImage) and image.white != wanted
        return replace(image, white=wanted) if is_changed else image  # type: ignore[type-var]

    return tuple(map(scaled, images))


def count_brighter(images: Sequence[ImageRef], white: float) -> int:
    return sum((_own_white(image) or 0) > white for image in images)


def _own_white(image: ImageRef) -> float | None:
    if isinstance(image, ImageFile) and image.path.suffix.lower() in _NEVER_DEEP:
        return None
    return image.own_white if isinstance(image, StoredImage) else None
