"""`Inputs`: what a model reads. Each kind of input is a subclass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from cbmlab.data.images.loader import digests_of
from cbmlab.data.images.refs import ImageRef

Item = TypeVar("Item")
Shown = ImageRef | str  # what a person or an annotator is shown of an input


@dataclass(frozen=True, repr=False)
class Inputs(Sequence[Item]):
    """An item for each row, all of one kind."""

    kind: ClassVar[str]  # in the plural. Its featuriser has the same
    noun: ClassVar[str]  # what messages call one item

    items: tuple[Item, ...]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __getitem__(self, row: Any) -> Any:
        return type(self)(self.items[row]) if isinstance(row, slice) else self.items[row]

    def __repr__(self) -> str:
        return f"<{self.kind}, {len(self):,} in all>"

    def take(self, rows: Iterable[int]) -> Self:
        return type(self)(tuple(self.items[row] for row in rows))

    def digests(self) -> list[str]:
        """A hash of each item's content. Caches and saved models know an item by it."""
        raise NotImplementedError

    def preview(self, row: int) -> Shown | None:
        """What a person is shown of an item: a picture, some text, or nothing."""
        return None

    @property
    def noun_in_reports(self) -> str:
        """Features usually stand for images."""
        return self.noun if self.items and self.preview(0) is not None else Images.noun

    @property
    def previews(self) -> tuple[Shown, ...]:
        """Of every item. Empty for a kind that has none."""
        return tuple(shown for row in range(len(self)) if (shown := self.preview(row)) is not None)

    @property
    def images(self) -> tuple[ImageRef, ...]:
        """Empty unless the items are images."""
        return ()


class Images(Inputs[ImageRef]):
    kind = "images"
    noun = "image"

    def digests(self) -> list[str]:
        return digests_of(self.items)

    def preview(self, row: int) -> ImageRef:
        return self.items[row]

    @property
    def images(self) -> tuple[ImageRef, ...]:
        return self.items
