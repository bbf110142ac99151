"""The models of a repair: one recipe, given no labels, some, or all."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from cbmlab.encoders.hardware import Compute
from cbmlab.models.heads.bottlenecks import calibration
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.layers.projections import fit_linear_copy, text_directions
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.training.fitting import Trained
from cbmlab.models.training.yes_no import with_standard_cosines
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.names import positions
from cbmlab.repairing import tuning
from cbmlab.repairing.correction import Correction, correct
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.solvers.linear import Linear


class RepairOptions(TuningOptions, CorrectableHeadOptions):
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
    tune: bool = Field(
        default=True, description="Tune the backbone too, for the concepts that have 100 labels."
    )


def _fit_without_labels(data: TrainingData, options: RepairOptions) -> FittedCBM:
    space = FeatureSpace(data.features, data.classes, data.train)
    retrainer = Retrainer(data, space, None, options, Compute())
    labels = np.full(data.concepts.shape, np.nan)
    return retrainer.fitted(retrainer.corrected(labels), labels)


REPAIR = Method("repair", _fit_without_labels, RepairOptions, "similarity", takes_amounts=True)


@dataclass(frozen=True, eq=False)
class Retrainer:
    data: TrainingData  # with the annotator's scores, and no truth
    space: FeatureSpace
    readout: PartReadout | None  # that gave the space's features, unless they are embeddings
    options: RepairOptions
    compute: Compute

    def corrected(self, labels: np.ndarray) -> Correction:
        """`labels` is (n, k) shares over the data's rows, with NaN where nobody was asked."""
        groups = self.data.vocabulary.groups.values()
        return correct(self.space, labels, self._prior, groups, self._sites, self.options.local)

    def is_tuned(self, labels: np.ndarray) -> np.ndarray:
        """A mask of the concepts that a tuned network helps to read."""
        may_tune = self.options.tune and self.readout is not None
        return may_tune & ((~np.isnan(labels)).sum(axis=0) >= tuning.LEAST_LABELS)

    def fitted(self, correction: Correction, labels: np.ndarray) -> FittedCBM:
        chances = correction.probabilities
        concepts = np.where(self.data.vocabulary.is_ordered, chances, chances > 0.5)
        data = replace(self.data, features=self.space.features, concepts=concepts, annotations=None)
        extractor = correction.extractor
        held_out = correction.held_out
        network = None
        if self.readout is not None and (is_tuned := self.is_tuned(labels)).any():
            locator = self.readout.locator
            blend = tuning.blend_with_tuning(
                data, extractor, labels, is_tuned, locator, self.options
            )
            data = replace(data, features=blend.features)
            extractor = blend.extractor
            network = blend.network
            # No network has held a labelled row out, so there the processes' logits stand in.
            logits = replace(extractor, exclusive_groups=None)(data.features)
            is_labelled = ~np.isnan(labels).all(axis=1, keepdims=True)
            held_out = replace(held_out, logits=np.where(is_labelled, held_out.logits, logits))
        within_groups = Extractor((), exclusive_groups=extractor.exclusive_groups)
        probabilities = expit(within_groups(held_out.logits))
        return replace(
            correctable_cbm(data, extractor, self.options, probabilities, labels),
            readout=self.readout and self.readout.reading_only_at(self._sole_regions(correction)),
            network=network,
            held_out=held_out,
        )

    def trained(self, correction: Correction, labels: np.ndarray) -> Trained:
        fitted = self.fitted(correction, labels)
        labelled_images = int((~np.isnan(labels)).any(axis=1).sum())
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
        return scores.rescaled(*calibration(with_standard_cosines(data), scores)).layers[0]
