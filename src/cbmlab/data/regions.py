"""Where the parts of a data set's images are."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from cbmlab.data.images.refs import Size
from cbmlab.data.marks import Mark
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import counted, listing
from cbmlab.names import positions

# One image's marks by region. A region with none was said not to be visible.
ImageMarks = Mapping[str, tuple[Mark, ...]]


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """The points, boxes and masks that mark regions in some of a data set's n images.

    Attributes
    ----------
    names : the regions
    marked : (n,) whether each image was marked

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> data.regions.names
    ('floor', 'wall', 'object')
    >>> data.regions.masks(0, data.images[0].load().size)["wall"].shape
    (128, 128)
    """

    names: tuple[str, ...]
    marks: tuple[ImageMarks, ...]  # for each row; empty where nobody marked the image

    def __repr__(self) -> str:
        images = counted(int(self.marked.sum()), "image")
        return f"{listing(self.names, 12)}, marked in {images}"

    @property
    def marked(self) -> np.ndarray:
        return np.array([bool(marks) for marks in self.marks], dtype=bool)

    def masks(self, row: int, size: Size) -> dict[str, np.ndarray]:
        """Returns a (height, width) mask for each region that is visible in one image.

        `size` is the upright image's (width, height). A point is a disc.
        """
        masks = {}
        for name in self.names:
            drawn = [mark.mask(size) for mark in self.marks[row].get(name, ())]
            if any(mask.any() for mask in drawn):
                masks[name] = np.logical_or.reduce(drawn)
        return masks

    def take(self, rows: Iterable[int]) -> "Regions":
        return Regions(self.names, tuple(self.marks[row] for row in rows))

    def only(self, keep: np.ndarray) -> "Regions":
        """The same rows, without the marks of those that the mask `keep` leaves out."""
        pairs = zip(self.marks, keep, strict=True)
        return Regions(self.names, tuple(marks if kept else {} for marks, kept in pairs))

    def of_concepts(self, vocabulary: Vocabulary) -> list[str | None]:
        """Each concept's region, as it is spelled here; None if it has none that is marked."""
        found = positions((concept.region or "" for concept in vocabulary), self.names)
        return [None if position is None else self.names[position] for position in found]

    def digest(self) -> str:
        """A hash of the marks, wherever their files are."""
        total = hashlib.sha256(json.dumps(self.names).encode())
        for marks in self.marks:
            described = {name: [mark.identity() for mark in marks[name]] for name in marks}
            total.update(json.dumps(described, sort_keys=True, default=float).encode())
        return total.hexdigest()[:32]
