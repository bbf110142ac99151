"""A locality test as JSON, so that a study can resume without running it again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.data.images.refs import ImageRef

VERSION = 1  # part of a study's keys: raise it when the edits or the figures change
_RESULT = TypeAdapter(LocalityResult)


def locality_as_json(result: LocalityResult) -> dict[str, Any]:
    return _RESULT.dump_python(result, exclude={"images"})


def locality_from_json(saved: Mapping[str, Any], images: Mapping[str, ImageRef]) -> LocalityResult:
    """`images`, by id, are those that the report may show."""
    # Every field has a default, so a damaged file would otherwise pass for a test that didn't run.
    fields = {name: saved[name] for name in vars(LocalityResult()) if name != "images"}
    return replace(_RESULT.validate_python(fields), images=images)
