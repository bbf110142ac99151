"""`CBM`: a featuriser, a concept layer and a head, and how inputs pass through them."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cbmlab.locating.locator import Locator
from cbmlab.models.calibration.concepts import ConceptCalibration
from cbmlab.models.calibration.outliers import OutlierDetector
from cbmlab.models.calibration.thresholds import Threshold
from cbmlab.models.featurisers.base import Featuriser
from cbmlab.models.kinds import CONCEPT_LAYERS, FEATURISERS, HEADS, SIDE_CHANNELS
from cbmlab.models.parts import ConceptLayer, LabelHead, ModuleMaker, SideChannel, Terms, one_of


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """All that a model makes of n inputs."""

    features: np.ndarray  # (n, width)
    scores: np.ndarray  # (n, k), after any interventions
    intervened: np.ndarray  # (n, k) mask
    logits: np.ndarray  # (n, classes)
    probabilities: np.ndarray  # (n, classes)
    predictions: np.ndarray  # (n,) class numbers
    values: np.ndarray | None  # (n,) the predictions, if those are grades or numbers
    presence: np.ndarray  # (n, k) probabilities; NaN from a model that was saved without them
    unfamiliar: np.ndarray  # (n,) mask of the inputs that are unlike the training inputs


@dataclass(frozen=True, eq=False)
class CBM:
    featuriser: Annotated[Featuriser, one_of(FEATURISERS)]
    concept_layer: Annotated[ConceptLayer, one_of(CONCEPT_LAYERS)]
    head: Annotated[LabelHead, one_of(HEADS)]
    side_channel: Annotated[SideChannel, one_of(SIDE_CHANNELS)] | None
    intervention_values: np.ndarray  # (2, k): the scores that stand for absent and for present
    # Models of formats 1 and 2 have none of the rest.
    is_monotone: bool = False  # setting a concept never moves its score the other way
    calibration: ConceptCalibration | None = None
    outliers: OutlierDetector | None = None
    threshold: Threshold | None = None
    # The scores are calibrated probabilities, so ruling one of a group out raises the others.
    is_correctable: bool = False

    @property
    def weights(self) -> np.ndarray | None:
        """(classes, k), of a linear head."""
        return None if self.head.linear is None else self.head.linear.weight

    @property
    def reads_features(self) -> bool:
        """Whether the logits depend on more than the scores."""
        return self.head.reads_features or self.side_channel is not None

    @property
    def locator(self) -> Locator | None:
        return next((reader.locator for reader in self.featuriser.readers), None)

    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        logits = self.head.logits(features, scores)
        return logits if self.side_channel is None else logits + self.side_channel(features)

    def embeddings(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        return self.head.embeddings(features, scores)

    def terms(self, features: np.ndarray, scores: np.ndarray, label: int) -> Terms:
        terms = self.head.terms(features, scores, label, self.intervention_values)
        if self.side_channel is None:
            return terms
        return replace(terms, residual=terms.residual + self.side_channel(features)[label])

    def at_temperature(self, temperature: float) -> "CBM":
        side_channel = self.side_channel and self.side_channel.divided_by(temperature)
        return replace(self, head=self.head.divided_by(temperature), side_channel=side_channel)

    def restored(self, make_module: ModuleMaker) -> "CBM":
        """After loading, with whatever its parts don't save."""
        concept_layer = self.concept_layer.restored(make_module)
        return replace(self, concept_layer=concept_layer, head=self.head.restored(concept_layer))
