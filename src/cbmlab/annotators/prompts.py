"""What an annotator is asked about an image, in which words, and what it gives back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import BeforeValidator, Field

from cbmlab.data.score_tables import Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError
from cbmlab.locating.training import Marked
from cbmlab.options import Options

_PLACEHOLDER = re.compile(r"\{(\w*)\}")


def _as_tuple(given: object) -> object:
    return (given,) if isinstance(given, str) else given


class PromptOptions(Options):
    templates: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = Field(
        default=(), description="Wordings that hold {concept}; by default the annotator's own."
    )

    @property
    def local_model(self) -> str | None:
        """The network that this computer must load, if any."""
        return getattr(self, "model", None)


@dataclass(frozen=True, eq=False)
class PromptSpec:
    """Images share one, or under the label-aware protocol one for each class."""

    vocabulary: Vocabulary
    asked: np.ndarray  # (k,) mask; the other concepts get a no, unasked
    label: str | None = None
    marked: Marked | None = None  # for an annotator that finds regions

    def prompts(self, templates: Sequence[str]) -> list[list[str]]:
        """Every wording of each concept; none for a concept that isn't asked."""
        for template in templates:
            if not {"", "concept"} & set(_PLACEHOLDER.findall(template)):
                raise InputError(f"The template '{template}' has no {{concept}} to fill in.")
        return [
            [self.fill(t, phrasing) for t in templates for phrasing in concept.phrasings if asked]
            for concept, asked in zip(self.vocabulary, self.asked, strict=True)
        ]

    def fill(self, template: str, phrasing: str) -> str:
        def value(found: re.Match[str]) -> str:
            if found[1] in ("", "concept"):
                return phrasing
            if found[1] != "label":
                raise InputError(
                    f"'{template}' has {found[0]}; only {{concept}} and {{label}} are known."
                )
            if self.label is None:
                raise InputError(
                    f"'{template}' would show the annotator the class. That needs --label-aware."
                )
            return spoken(self.label)

        return _PLACEHOLDER.sub(value, template)


@dataclass(frozen=True, eq=False)
class Scored:
    scores: np.ndarray  # (n, k)
    scale: Scale
    provenance: Mapping[str, Any]
    boxes: np.ndarray | None = None


class Scorer(Protocol):
    def score(self, images: Sequence[Any], prompt_specs: Sequence[PromptSpec]) -> Scored:
        """`prompt_specs` has an entry for each image, or text."""


def plain_template(label_aware: bool) -> str:
    return "{label} with {concept}" if label_aware else "{concept}"


def spoken(label: str) -> str:
    """`Laysan Albatross` for the folder name `002.Laysan_Albatross`."""
    return re.sub(r"^\d+\.(?=\D)", "", label).replace("_", " ")
