"""The models of a repair: one recipe, given no labels, some, or all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbmlab.models.bottlenecks import calibration
from cbmlab.models.extractors import fit_linear_copy, text_directions
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import FittedCBM, TrainingData
from cbmlab.models.parts import Extractor, Linear
from cbmlab.models.training import Trained
from cbmlab.repairing.correction import Correction, correct
from cbmlab.repairing.feature_space import FeatureSpace


@dataclass(frozen=True, eq=False)
class Retrainer:
    data: TrainingData  # with the annotator's scores, and no truth
    space: FeatureSpace
    options: SparseHeadOptions
    device: str | None

    def corrected(self, labels: np.ndarray) -> Correction:
        """`labels` is (n, k) over the data's rows, with NaN where nobody was asked."""
        groups = self.data.vocabulary.groups.values()
        return correct(self.space, labels, self._prior, groups)

    def trained(self, correction: Correction, about: Mapping[str, Any]) -> Trained:
        annotations, extractor = self.data.annotations, correction.extractor
        assert annotations is not None
        data = replace(self.data, concepts=1.0 * (correction.probabilities > 0.5), annotations=None)
        head = fit_sparse_head(extractor(data.features), data, self.options)
        provenance = {
            "dropped": [],
            "discovered": False,
            "label_aware": annotations.label_aware,
            "options": self.options.model_dump(),
            "supervision": annotations.provenance,
            **about,
        }
        fitted = FittedCBM(data, extractor, head, is_calibrated=True)
        return Trained("repair", fitted, provenance, self.device)

    @cached_property
    def _prior(self) -> Linear:
        """The annotator's scores as logits of its own yes and no, for any image."""
        if (directions := text_directions(self.data)) is None:
            scores = fit_linear_copy(self.data)
        else:
            scores = Extractor((Linear.without_bias(directions),), unit_inputs=True)
        return scores.rescaled(*calibration(self.data, scores)).layers[0]
