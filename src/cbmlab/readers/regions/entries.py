"""The entries of a regions file, in any format, and which of DATA's images each belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from cbmlab.data.dataset import Dataset
from cbmlab.data.image_codes import rows_by_name
from cbmlab.data.images.refs import Size
from cbmlab.data.marks import Mark
from cbmlab.errors import InputError, listing
from cbmlab.names import base_name, path_key

# What CVAT and Label Studio put before an image's own path. Any other folder is the user's.
_TOOL_FOLDER = re.compile(r"^(.*\?d=|(.*/)?upload/\d+/|images/(default/)?)")
_UPLOAD_PREFIX = re.compile(r"^(\d+/)?[0-9a-f]{8}(-|__)")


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


def find_rows(entries: Sequence[RegionEntry], data: Dataset, is_from_tool: bool) -> list[int]:
    """Each entry's row. Its image's path is DATA's, or one of the two ends with the other."""
    keys = [path_key(name) for name in data.ids]
    exact = rows_by_name(data.ids)
    by_file_name = defaultdict(list)
    for row, key in enumerate(keys):
        by_file_name[base_name(key)].append(row)
    first_paths: dict[int, str] = {}

    def rows_of(path: str) -> list[int]:
        namesakes = by_file_name.get(base_name(path), [])
        return [row for row in namesakes if _one_ends_with_the_other(path, keys[row])]

    def find(entry: RegionEntry) -> int:
        path = path_key(entry.image)
        if path in exact:
            return exact[path]
        spellings = _without_tools_additions(path) if is_from_tool else [path]
        rows = next(filter(None, map(rows_of, spellings)), [])
        if not rows:
            raise entry.refusal(
                f"{data.source} has no image '{entry.image}'. "
                f"Write its path as DATA does, such as '{data.ids[0]}'."
            )
        if len(rows) > 1:
            raise entry.refusal(
                f"the image '{entry.image}' could be {listing(data.ids[row] for row in rows)}. "
                "Write its path as DATA does."
            )
        first = first_paths.setdefault(rows[0], path)
        if not _one_ends_with_the_other(first, path):
            raise entry.refusal(
                f"both '{first}' and '{entry.image}' could be the image '{data.ids[rows[0]]}'. "
                "Write its path as DATA does, and remove the marks of images that DATA lacks."
            )
        return rows[0]

    return [find(entry) for entry in entries]


def _without_tools_additions(path: str) -> Iterator[str]:
    yield path
    path = _TOOL_FOLDER.sub("", path)
    yield path
    path = unquote(path)
    yield path
    yield _UPLOAD_PREFIX.sub("", path)


def _one_ends_with_the_other(first: str, second: str) -> bool:
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")
