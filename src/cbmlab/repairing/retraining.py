"""The models of a repair: one recipe, given no labels, some, or all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from cbmlab.models.bottlenecks import calibration
from cbmlab.models.extractors import fit_linear_copy, text_directions
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.parts import Extractor, Linear
from cbmlab.models.training import Trained
from cbmlab.repairing.correction import Correction, correct
from cbmlab.repairing.feature_space import FeatureSpace


class RepairOptions(SparseHeadOptions):
    picking: Literal["informative", "random"] = Field(
        default="informative", description="How images are chosen: 'informative' or 'random'."
    )


def _fit_without_labels(data: TrainingData, options: RepairOptions) -> FittedCBM:
    retrainer = Retrainer(
        data, FeatureSpace(data.features, data.classes, data.train), options, None
    )
    return retrainer.fitted(retrainer.corrected(np.full(data.concepts.shape, np.nan)))


REPAIR = Method("repair", _fit_without_labels, RepairOptions, "similarity")


@dataclass(frozen=True, eq=False)
class Retrainer:
    data: TrainingData  # with the annotator's scores, and no truth
    space: FeatureSpace
    options: RepairOptions
    device: str | None

    def corrected(self, labels: np.ndarray) -> Correction:
        """`labels` is (n, k) over the data's rows, with NaN where nobody was asked."""
        groups = self.data.vocabulary.groups.values()
        return correct(self.space, labels, self._prior, groups)

    def fitted(self, correction: Correction) -> FittedCBM:
        data = replace(self.data, concepts=1.0 * (correction.probabilities > 0.5), annotations=None)
        head = fit_sparse_head(correction.extractor(data.features), data, self.options)
        return FittedCBM(data, correction.extractor, head, is_calibrated=True)

    def trained(self, correction: Correction, labelled_images: int) -> Trained:
        fitted = self.fitted(correction)
        return Trained(REPAIR, self.options, self.data, fitted, self.device, labelled_images)

    @cached_property
    def _prior(self) -> Linear:
        """The annotator's scores as logits of its own yes and no, for any image."""
        if (directions := text_directions(self.data)) is None:
            scores = fit_linear_copy(self.data)
        else:
            scores = Extractor((Linear.without_bias(directions),), unit_inputs=True)
        return scores.rescaled(*calibration(self.data, scores)).layers[0]
