"""What the readers of region files give: each mark, with where it was written."""

from dataclasses import dataclass

from cbmlab.data.images import Size
from cbmlab.data.marks import Mark
from cbmlab.errors import InputError


@dataclass(frozen=True)
class RegionEntry:
    place: str  # such as "regions.csv, row 4"
    image: str
    region: str
    mark: Mark | None  # None says that the region isn't visible
    drawn_on: Size | None = None  # the image's size, if the file states it
    is_optional: bool = False  # no concept need have its region: an outline around keypoints

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")
