"""Methods learn an amount as a share of its range, and a model gives it in its own units."""

from dataclasses import replace
from typing import cast

import numpy as np

from cbmlab.data.vocabulary import Vocabulary
from cbmlab.models.calibration.concepts import ConceptCalibration
from cbmlab.models.cbm import CBM
from cbmlab.models.heads.linear import LinearHead
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import TrainingData


def in_own_units(cbm: CBM, data: TrainingData) -> tuple[CBM, Vocabulary]:
    """With the measured values as its last concepts."""
    vocabulary = Vocabulary((*data.vocabulary, *data.measured_vocabulary))
    if not vocabulary.is_ordered.any():
        return cbm, vocabulary
    ends = vocabulary.ends
    head = cast(LinearHead, cbm.head).after_standardising(ends[0], ends[1] - ends[0])
    old = cast(ConceptCalibration, cbm.calibration)
    count = len(data.measured_vocabulary)

    def padded(values: np.ndarray, filler: float, of_amounts: bool = False) -> np.ndarray:
        every = np.append(values, np.full(count, filler, dtype=values.dtype))
        return np.where(vocabulary.is_ordered, filler, every) if of_amounts else every

    typical = np.append(old.typical, data.measured.mean(axis=0))
    calibration = ConceptCalibration(
        slopes=padded(old.slopes, 1, of_amounts=True),
        intercepts=padded(old.intercepts, 0, of_amounts=True),
        is_exhaustive=padded(old.is_exhaustive, False),
        is_from_truth=padded(old.is_from_truth, True),
        typical=ends[0] + (ends[1] - ends[0]) * typical,
    )
    layer = replace(cast(Extractor, cbm.concept_layer), ends=ends)
    changed = replace(cbm, concept_layer=layer, head=head, calibration=calibration)
    return replace(changed, intervention_values=ends), vocabulary
