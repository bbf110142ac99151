"""The models of a repair: one recipe, given no labels, some, or all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from cbmlab.encoders.hardware import Compute
from cbmlab.models.heads.bottlenecks import calibration
from cbmlab.models.heads.linear import SparseHeadOptions, fit_sparse_head
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.layers.projections import fit_linear_copy, text_directions
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.training.fitting import Trained
from cbmlab.names import positions
from cbmlab.repairing.correction import Correction, correct
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.solvers.linear import Linear


class RepairOptions(SparseHeadOptions):
    picking: Literal["informative", "random"] = Field(
        default="informative", description="How images are chosen: 'informative' or 'random'."
    )
    judging: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The share of a round that judges the model; else what the verdicts need.",
    )
    patches: bool = Field(
        default=True, description="Read an image part by part, if the backbone has patches."
    )
    local: bool = Field(
        default=False,
        description="Read a concept that has a marked region there alone, without the class term.",
    )


def _fit_without_labels(data: TrainingData, options: RepairOptions) -> FittedCBM:
    space = FeatureSpace(data.features, data.classes, data.train)
    retrainer = Retrainer(data, space, None, options, Compute())
    return retrainer.fitted(retrainer.corrected(np.full(data.concepts.shape, np.nan)))


REPAIR = Method("repair", _fit_without_labels, RepairOptions, "similarity")


@dataclass(frozen=True, eq=False)
class Retrainer:
    data: TrainingData  # with the annotator's scores, and no truth
    space: FeatureSpace
    readout: PartReadout | None  # that gave the space's features, unless they are embeddings
    options: RepairOptions
    compute: Compute

    def corrected(self, labels: np.ndarray) -> Correction:
        """`labels` is (n, k) over the data's rows, with NaN where nobody was asked."""
        groups = self.data.vocabulary.groups.values()
        return correct(self.space, labels, self._prior, groups, self._sites, self.options.local)

    def fitted(self, correction: Correction) -> FittedCBM:
        concepts = 1.0 * (correction.probabilities > 0.5)
        data = replace(self.data, features=self.space.features, concepts=concepts, annotations=None)
        head = fit_sparse_head(correction.extractor(data.features), data, self.options)
        return FittedCBM(
            data,
            correction.extractor,
            head,
            is_calibrated=True,
            readout=self.readout and self.readout.reading_only_at(self._sole_regions(correction)),
            held_out=correction.held_out,
        )

    def trained(self, correction: Correction, labelled_images: int) -> Trained:
        fitted = self.fitted(correction)
        return Trained(REPAIR, self.options, self.data, fitted, self.compute, labelled_images)

    def _sole_regions(self, correction: Correction) -> list[str | None]:
        """Each concept's region, if its score depends on no feature from elsewhere."""
        assert self.readout is not None
        extractor = correction.extractor
        (layer,) = extractor.layers
        regions: list[str | None] = [None] * len(layer.bias)
        for j, site in self._sites.items():
            group = self.data.vocabulary.concepts[j].group
            rivals = [i for i, c in enumerate(self.data.vocabulary) if group and c.group == group]
            own = [j, *rivals]
            elsewhere = np.delete(layer.weight[own], self.readout.columns[site].ravel(), axis=1)
            has_class = extractor.class_term is not None and extractor.class_term.table[own].any()
            if not (elsewhere.any() or has_class):
                regions[j] = self.readout.pooling.regions[site]
        return regions

    @cached_property
    def _sites(self) -> dict[int, int]:
        """By concept, that of its region, if the locator knows it."""
        regions = () if self.readout is None else self.readout.pooling.regions
        found = positions((concept.region or "" for concept in self.data.vocabulary), regions)
        return {j: site for j, site in enumerate(found) if site is not None}

    @cached_property
    def _prior(self) -> Linear:
        """The annotator's scores as logits of its own yes and no, for any image."""
        data = replace(self.data, features=self.space.features)
        directions = text_directions(data) if self.readout is None else None
        if directions is None:
            scores = fit_linear_copy(data, self.space.unit_inputs)
        else:
            scores = Extractor((Linear.without_bias(directions),), unit_inputs=True)
        return scores.rescaled(*calibration(data, scores)).layers[0]
