"""Fitting a method to its training data, and making a model of what it learns."""

from dataclasses import dataclass, replace

import numpy as np

from cbmlab.data.deep_images import window_of
from cbmlab.data.score_tables import Scale
from cbmlab.encoders.hardware import advising_on_memory
from cbmlab.errors import InputError
from cbmlab.metrics.intervention import find_intervention_values
from cbmlab.models.backbones import BackboneOptions, pretrained_on_classes
from cbmlab.models.bottlenecks import BottleneckKind, concept_labels, with_bottleneck
from cbmlab.models.concept_model import ConceptModel, ModelProvenance
from cbmlab.models.familiarity import fit_familiarity
from cbmlab.models.heads import SignOptions, SparseHeadOptions
from cbmlab.models.method import IMAGES_ALONE, TRUTH, FittedCBM, Method, TrainingData
from cbmlab.models.networks import Network, checked_module
from cbmlab.models.parts import Parts
from cbmlab.models.presence import fit_presence
from cbmlab.models.training_data import without_blank_concepts
from cbmlab.names import absent
from cbmlab.options import Options
from cbmlab.solvers.temperature import fit_temperature


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    data: TrainingData
    network: Network


@dataclass(frozen=True, eq=False)
class Trained:
    """A method's result, from which a model with any bottleneck can be made."""

    method: Method
    options: Options
    offered: TrainingData  # as the method was given it
    fitted: FittedCBM | FittedNetwork
    device: str | None
    labelled_images: int | None = None  # that a repair learned from

    def model(self, bottleneck: BottleneckKind | None = None) -> ConceptModel:
        data, scale, parts = self._parts(bottleneck)
        scores = parts.scores(data.features)
        val = ~data.train
        temperature = fit_temperature(
            parts.logits(data.features[val], scores[val]), data.classes[val]
        )
        annotations, encoder = self.offered.annotations, data.encoder
        source = self.method.learns_from(self.options)
        discovered = source == IMAGES_ALONE
        dropped = [] if discovered else absent(self.offered.vocabulary.names, data.vocabulary.names)
        label_aware = annotations is not None and annotations.label_aware
        readout = self.fitted.readout if isinstance(self.fitted, FittedCBM) else None
        provenance: ModelProvenance = {
            "dropped": dropped,
            "discovered": discovered,
            "label_aware": label_aware,
            "seed": data.seed,
            "options": self.options.model_dump(),
            "supervision": source if annotations is None else annotations.provenance,
            "temperature": temperature,
        }
        if self.labelled_images is not None:
            provenance["labelled_images"] = self.labelled_images
        if readout is not None and readout.pooling.locator is not None:
            provenance["pointing"] = readout.pooling.locator.counts
        return ConceptModel(
            method=self.method.name,
            vocabulary=data.vocabulary,
            classes=data.class_names,
            scale=scale,
            backbone=encoder.provenance,
            provenance=provenance,
            dropped=tuple(dropped),
            discovered=discovered,
            label_aware=label_aware,
            _parts=parts.at_temperature(temperature),
            _backbone_folder=None
            if encoder.checkpoint.is_downloaded
            else encoder.checkpoint.folder,
            _device=self.device,
            _presence=fit_presence(
                scores, scale, data.vocabulary, concept_labels(data), val, source == TRUTH
            ),
            _familiarity=fit_familiarity(data if readout is None else self.offered),
            _readout=readout,
            _is_monotone=self._has_signs,
            _reading=window_of(self.offered.images),
            _feature_columns=getattr(self.offered.images[0], "columns", None),
            _backbone_files=encoder.file_hashes,
        )

    @property
    def _has_signs(self) -> bool:
        return isinstance(self.options, SignOptions) and self.options.signs

    def _parts(
        self, bottleneck: BottleneckKind | None
    ) -> tuple[TrainingData, Scale, Parts | Network]:
        if isinstance(self.fitted, FittedCBM):
            head = self.options
            if not isinstance(head, SparseHeadOptions):
                head = SparseHeadOptions(signs=self._has_signs)
            fitted = with_bottleneck(self.fitted, bottleneck, head)
            data, scale = fitted.data, fitted.scale
            values = _intervention_values(data, fitted.extractor(data.features[data.train]), scale)
            parts = Parts(
                fitted.extractor, fitted.head, values, fitted.residual, data.encoder.tuned
            )
            return data, scale, parts
        return self.fitted.data, self.method.scale, self.fitted.network


def fit_method(method: Method, options: Options, data: TrainingData, device: str | None) -> Trained:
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
    with advising_on_memory(hardware, remedies, tunes):
        if method.network is not None:
            return Trained(method, options, offered, _fit_network(method, options, data), device)
        fitted = method.fit(data, options)
    if not isinstance(fitted, FittedCBM):
        raise InputError(f"The method '{method.name}' must give its module's class as network=.")
    return Trained(method, options, offered, fitted, device)


def _fit_network(method: Method, options: Options, data: TrainingData) -> FittedNetwork:
    import torch

    with torch.random.fork_rng():
        torch.manual_seed(data.seed)
        module = checked_module(method.fit(data, options), method, data)
    network = Network(module, data.features.shape[1], options, np.empty(0), data.encoder.tuned)
    scores = network.scores(data.features[data.train])
    values = _intervention_values(data, scores, method.scale)
    return FittedNetwork(data, replace(network, intervention_values=values))


def _intervention_values(data: TrainingData, scores: np.ndarray, scale: Scale) -> np.ndarray:
    shares = np.nanmean(concept_labels(data)[data.train], axis=0)
    return find_intervention_values(scores, shares, scale)
