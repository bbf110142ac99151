"""`ModelSpec`: all that decides one model, but for the data and the seed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cbmlab.annotators.api import ANNOTATORS, annotate, check_annotator
from cbmlab.annotators.similarity import SimilarityOptions, similarity_model_of
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.encoder import Encoder, open_encoder
from cbmlab.errors import InputError, unknown_name
from cbmlab.models.method import IMAGES_ALONE, TRUTH, Method
from cbmlab.models.methods import find_method
from cbmlab.models.training import Trained, choose_backbone, learn
from cbmlab.models.training_data import check_trainable
from cbmlab.options import Options


class Sources(Options):
    """What every method takes in a run, besides its own options."""

    backbone: str | None = None
    bottleneck: Literal["logits", "probabilities", "hard"] | None = None
    annotator: Literal["similarity", "detector", "chat"] | None = None  # in place of its usual one
    annotations: str | None = None  # a file, in place of any annotator


class LabelAwareOptions(Options):
    """What every annotator takes in a run, besides its own options."""

    label_aware: bool = False
    class_concepts: str | None = None


@dataclass(frozen=True)
class AnnotatorSpec:
    """An annotator and its settings."""

    annotator: str
    options: Mapping[str, Any]

    def ask(self, data: Dataset, device: str | None) -> Annotations:
        return annotate(data, self.annotator, device=device, **self.options)


@dataclass(frozen=True)
class ModelSpec:
    name: str
    method: str
    options: Mapping[str, Any]  # checked, with the defaults filled in
    backbone: str | None
    bottleneck: str | None
    annotations: str | None
    annotator_spec: AnnotatorSpec | None  # what to ask if no annotations are given
    similarity_model: str
    given: Mapping[str, Any] = field(compare=False)  # as the user set them with `--option`

    def check(self, data: Dataset, given: Annotations | None, device: str | None) -> Encoder:
        """Refuse what can be refused before any long work. While the encoder that this returns
        is held, its weights load once.
        """
        check_trainable(data, self._recipe, self._settings, has_annotations=given is not None)
        if given is None and self.annotator_spec is not None:
            check_annotator(
                data, self.annotator_spec.annotator, device=device, **self.annotator_spec.options
            )
        return open_encoder(self.backbone_for(given), device, image_size=self.image_size)

    def train(
        self, data: Dataset, annotations: Annotations | None, seed: int, device: str | None
    ) -> Trained:
        backbone = self.backbone_for(annotations)
        return learn(data, self.method, annotations, backbone, seed, device, self.options)

    def backbone_for(self, given: Annotations | None) -> str:
        similarity = similarity_model_of(given)
        if given is None and (
            self.annotator_spec is None or self.annotator_spec.annotator == "similarity"
        ):
            similarity = self.similarity_model
        backbone = self.backbone or similarity or self.similarity_model
        return choose_backbone(self._recipe, self._settings, backbone, similarity)

    @property
    def image_size(self) -> int | None:
        return self.options.get("image_size")

    @property
    def trains_backbone(self) -> bool:
        return bool(self.options.get("unfreeze") or self.options.get("pretrain"))

    @property
    def reads_annotations(self) -> bool:
        return self._recipe.learns_from(self._settings) != TRUTH

    @property
    def _recipe(self) -> Method:
        return find_method(self.method)

    @property
    def _settings(self) -> Options:
        return self._recipe.options.parse(self.options, self.name)


def option_owners(methods: Mapping[str, str]) -> dict[str, list[str]]:
    """The options of each of these named methods, and of each annotator."""
    owners = {name: (find_method(method).options, Sources) for name, method in methods.items()}
    kinds = owners | {name: (kind, LabelAwareOptions) for name, (kind, _) in ANNOTATORS.items()}
    return {name: [*own.model_fields, *more.model_fields] for name, (own, more) in kinds.items()}


def make_specs(methods: Mapping[str, str], options: Mapping[str, Any]) -> list[ModelSpec]:
    """A plan for each name and its method, from options such as `lam` and `chat.base_url`."""
    shared = route_options(options, option_owners(methods))
    annotator_specs = {
        name: AnnotatorSpec(
            name, _parsed(kind, shared[name], name) | _parsed(LabelAwareOptions, shared[name], name)
        )
        for name, (kind, _) in ANNOTATORS.items()
    }
    similarity_model = annotator_specs["similarity"].options.get("model", SimilarityOptions().model)
    of_annotators = {f"{a}.{key}": value for a in ANNOTATORS for key, value in shared[a].items()}
    specs = []
    for name, method in methods.items():
        recipe, sources = find_method(method), Sources(**_parsed(Sources, shared[name], name))
        settings = recipe.options(**_parsed(recipe.options, shared[name], name))
        source, annotator_spec = recipe.learns_from(settings), None
        if source != TRUTH and (annotator := sources.annotator or source) != IMAGES_ALONE:
            annotator_spec = None if sources.annotations else annotator_specs[annotator]
        specs.append(
            ModelSpec(
                name=name,
                method=method,
                options=settings.model_dump(),
                backbone=sources.backbone,
                bottleneck=sources.bottleneck,
                annotations=sources.annotations,
                annotator_spec=annotator_spec,
                similarity_model=similarity_model,
                given=shared[name] | of_annotators,
            )
        )
    return specs


def _parsed(kind: type[Options], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Those of the `given` options that are of this kind."""
    own = {key: value for key, value in given.items() if key in kind.model_fields}
    return kind.parse(own, owner).model_dump(exclude_unset=True)


def route_options(
    options: Mapping[str, Any], owners: Mapping[str, Collection[str]]
) -> dict[str, dict[str, Any]]:
    """A bare `lam` goes to all that have it; `lf-cbm.lam` goes to that method, and wins."""
    shared: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key in sorted(options, key=lambda key: "." in key):
        named, _, setting = key.rpartition(".")
        if key == "model":
            raise InputError(
                "Say whose model that is: similarity.model, detector.model or chat.model."
            )
        if named and named not in owners:
            raise unknown_name("method or annotator of this run", named, owners)
        offered = {named: owners[named]} if named else owners
        if not (takers := [owner for owner, fields in offered.items() if setting in fields]):
            known = sorted({field for fields in offered.values() for field in fields})
            raise unknown_name(f"{named} option".strip(), setting, known)
        for owner in takers:
            shared[owner][setting] = options[key]
    return shared
