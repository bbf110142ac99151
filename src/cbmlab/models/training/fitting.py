"""Fitting a method to its training data, and making a model of what it learns."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from cbmlab.data.kinds import intervention_values_of
from cbmlab.encoders.hardware import Compute, advising_on_memory
from cbmlab.errors import InputError
from cbmlab.models.calibration.concepts import as_they_are, fit_calibration
from cbmlab.models.calibration.outliers import fit_outlier_detector
from cbmlab.models.cbm import CBM
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.heads.bottlenecks import BottleneckKind, concept_labels, with_bottleneck
from cbmlab.models.heads.linear import SignOptions, SparseHeadOptions
from cbmlab.models.kinds import FEATURISERS
from cbmlab.models.method import IMAGES_ALONE, TRUTH, FittedCBM, Method, TrainingData
from cbmlab.models.networks import fit_network
from cbmlab.models.record import ModelProvenance
from cbmlab.models.training.backbones import BackboneOptions, pretrained_on_classes
from cbmlab.models.training.data import without_blank_concepts
from cbmlab.models.training.own_units import in_own_units
from cbmlab.names import absent
from cbmlab.options import Options
from cbmlab.solvers.temperature import fit_temperature

_ENOUGH_VAL_ROWS = 100


@dataclass(frozen=True, eq=False)
class Trained:
    """A method's result, from which a model with any bottleneck can be made."""

    method: Method
    options: Options
    offered: TrainingData  # as the method was given it
    fitted: FittedCBM
    compute: Compute
    labelled_images: int | None = None  # that a repair learned from

    def model(self, bottleneck: BottleneckKind | None = None) -> ConceptModel:
        fitted = with_bottleneck(self.fitted, bottleneck, self._head_options)
        data = fitted.data
        cbm, temperature = self._calibrated(fitted)
        cbm, vocabulary = in_own_units(cbm, data)
        annotations = self.offered.annotations
        discovered = self._source == IMAGES_ALONE
        dropped = [] if discovered else absent(self.offered.vocabulary.names, data.vocabulary.names)
        label_aware = annotations is not None and annotations.label_aware
        provenance: ModelProvenance = {
            "dropped": dropped,
            "discovered": discovered,
            "label_aware": label_aware,
            "seed": data.seed,
            "options": self.options.model_dump(),
            "supervision": self._source if annotations is None else annotations.provenance,
            "temperature": temperature,
        }
        if self.labelled_images is not None:
            provenance["labelled_images"] = self.labelled_images
        if cbm.locator is not None:
            provenance["pointing"] = cbm.locator.counts
        checkpoint = data.encoder.checkpoint
        folder = checkpoint.folder if checkpoint and not checkpoint.is_downloaded else None
        return ConceptModel(
            method=self.method.name,
            vocabulary=vocabulary,
            scale=fitted.scale,
            backbone=data.encoder.provenance,
            provenance=provenance,
            dropped=tuple(dropped),
            discovered=discovered,
            label_aware=label_aware,
            verdicts={},
            reasons={},
            _contrary=(),
            _cbm=cbm,
            _target=data.target,
            _compute=self.compute,
            _backbone_folder=folder,
        )

    def _calibrated(self, fitted: FittedCBM) -> tuple[CBM, float]:
        """With the temperature that its logits were divided by."""
        data = fitted.data
        val = ~data.train
        scores = fitted.concept_layer(data.features)
        labels = concept_labels(data)
        is_truth = self._source == TRUTH
        if fitted.is_correctable:
            calibration = as_they_are(scores, data.vocabulary, labels, is_truth)
        else:
            calibration = fit_calibration(
                scores, fitted.scale, data.vocabulary, labels, val, is_truth
            )
        featuriser = FEATURISERS[data.inputs.kind].trained(data.inputs, data.encoder)
        cbm = CBM(
            featuriser=replace(
                featuriser, readout=fitted.readout, network=cast(Any, fitted.network)
            ),
            concept_layer=fitted.concept_layer,
            head=fitted.head,
            side_channel=fitted.side_channel,
            intervention_values=intervention_values_of(
                data.vocabulary.kinds, scores[data.train], labels[data.train], fitted.scale
            ),
            is_monotone=self._head_options.signs,
            calibration=calibration,
            outliers=fit_outlier_detector(data.seen_by(data.encoder) if fitted.readout else data),
            is_correctable=fitted.is_correctable,
        )
        if data.target.is_ordered:
            return cbm, 1.0  # its logits have the spread of its errors already
        if fitted.is_correctable and val.sum() < _ENOUGH_VAL_ROWS:
            return cbm, 1.0  # it learned from held-out scores, and so few rows would only add noise
        logits = cbm.logits(data.features[val], np.hstack([scores, data.measured])[val])
        temperature = fit_temperature(logits, data.classes[val])
        return cbm.at_temperature(temperature), temperature

    @property
    def _source(self) -> Any:
        return self.method.learns_from(self.options)

    @property
    def _head_options(self) -> SparseHeadOptions:
        """For the head of another bottleneck."""
        if isinstance(self.options, SparseHeadOptions):
            return self.options
        return SparseHeadOptions(signs=isinstance(self.options, SignOptions) and self.options.signs)


def fit_method(method: Method, options: Options, data: TrainingData, compute: Compute) -> Trained:
    offered = data
    if method.learns_from(options) != IMAGES_ALONE:
        data = without_blank_concepts(data, method.name)
    hardware = data.encoder.hardware
    if isinstance(options, BackboneOptions) and options.pretrain:
        with advising_on_memory(hardware, [], tunes=True):  # no option sets its batches
            data = data.seen_by(pretrained_on_classes(data, options))
    tunes = bool(getattr(options, "unfreeze", None))
    remedies = ["a smaller --option batch_size"] if hasattr(options, "batch_size") else []
    if tunes:
        remedies.append("a smaller --option unfreeze")
    with advising_on_memory(hardware, remedies, tunes or method.tunes):
        fitted = fit_network(method, options, data) if method.network else method.fit(data, options)
    if not isinstance(fitted, FittedCBM):
        raise InputError(f"The method '{method.name}' must give its module's class as network=.")
    return Trained(method, options, offered, fitted, compute)
