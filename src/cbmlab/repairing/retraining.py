"""The models of a repair: one recipe, given no labels, some, or all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbmlab.models.bottlenecks import calibration
from cbmlab.models.extractors import fit_linear_copy, text_directions
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import Bottleneck, Lesson
from cbmlab.models.parts import Extractor, Linear
from cbmlab.models.training import Trained
from cbmlab.repairing.correction import Correction, correct
from cbmlab.repairing.feature_space import Geometry


@dataclass(frozen=True, eq=False)
class Retrainer:
    lesson: Lesson  # with the annotator's scores, and no truth
    geometry: Geometry
    options: SparseHeadOptions
    device: str | None

    def corrected(self, labels: np.ndarray) -> Correction:
        """`labels` is (n, k) over the lesson's rows, with NaN where nobody was asked."""
        groups = self.lesson.vocabulary.groups.values()
        return correct(self.geometry, labels, self._prior, groups)

    def trained(self, correction: Correction, about: Mapping[str, Any]) -> Trained:
        annotations, extractor = self.lesson.annotations, correction.extractor
        assert annotations is not None
        lesson = replace(
            self.lesson, concepts=1.0 * (correction.probabilities > 0.5), annotations=None
        )
        head = fit_sparse_head(extractor(lesson.features), lesson, self.options)
        provenance = {
            "dropped": [],
            "discovered": False,
            "label_aware": annotations.label_aware,
            "options": self.options.model_dump(),
            "supervision": annotations.provenance,
            **about,
        }
        fitted = Bottleneck(lesson, extractor, head, is_calibrated=True)
        return Trained("repair", fitted, provenance, self.device)

    @cached_property
    def _prior(self) -> Linear:
        """The annotator's scores as logits of its own yes and no, for any image."""
        if (directions := text_directions(self.lesson)) is None:
            scores = fit_linear_copy(self.lesson)
        else:
            scores = Extractor((Linear.without_bias(directions),), unit_inputs=True)
        return scores.rescaled(*calibration(self.lesson, scores)).layers[0]
