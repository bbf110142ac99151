"""`ModelRecord`: all that is saved of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from cbmlab.data.annotations import AnnotationsProvenance
from cbmlab.data.score_tables import Scale
from cbmlab.data.target import Target
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.models.cbm import CBM


class AuditFigure(TypedDict):
    label: str
    reading: str
    value: float
    interval: list[float] | None
    references: dict[str, float]  # the same figure of those to read it against, by name


class AuditRecord(TypedDict):
    """What the audit of `run` or `repair` measured."""

    test_rows: int
    folds: int  # 0 if one split judged it
    positive: str | None
    figures: list[AuditFigure]
    faults: list[str]  # the worst findings, as the first screen has them


class ModelProvenance(TypedDict):
    """How a model was made, for the record."""

    dropped: list[str]
    discovered: bool
    label_aware: bool
    seed: int
    options: dict[str, Any]
    supervision: str | AnnotationsProvenance
    temperature: NotRequired[float]  # that calibration divided the head by
    labelled_images: NotRequired[int]
    pointing: NotRequired[dict[str, dict[str, int]]]  # by region: marks, checks and hits
    audit: NotRequired[AuditRecord]


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    """`ConceptModel` describes its fields."""

    method: str
    vocabulary: Vocabulary
    scale: Scale
    backbone: Mapping[str, Any]
    provenance: ModelProvenance
    dropped: tuple[str, ...]
    discovered: bool
    label_aware: bool
    verdicts: Mapping[str, str]
    reasons: Mapping[str, str]
    _contrary: tuple[str, ...]  # concepts whose weights run against the data
    _cbm: CBM
    _target: Target

    @property
    def classes(self) -> tuple[str, ...]:
        return self._target.classes

    def _probabilities(self, scores: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """Of the concepts. Without a calibration, only those that are set by hand have any.

        For an amount it is the share of the way from its lowest value to its highest.
        """
        if self._cbm.calibration is None:
            return settings
        scores = self.vocabulary.as_shares(scores)
        settings = self.vocabulary.as_shares(settings)
        return self._cbm.calibration.probabilities(scores, self.scale, self.vocabulary, settings)
