"""`ModelSpec`: all that decides one model but the data and the seed, parsed once from options."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field

from cbmlab.annotators.api import (
    CROPS,
    SIMILARITY,
    AnnotatorKind,
    AnnotatorSpec,
    LabelAwareOptions,
    find_annotator,
    known_annotators,
)
from cbmlab.annotators.crops import CropsOptions
from cbmlab.annotators.similarity import SimilarityOptions
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.data.texts import Texts
from cbmlab.encoders.encoder import reads_text
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL
from cbmlab.encoders.sentences import DEFAULT_TEXT_MODEL
from cbmlab.errors import InputError, unknown_name
from cbmlab.models.featurisers.base import Backbone, Need
from cbmlab.models.heads.bottlenecks import BottleneckKind
from cbmlab.models.kinds import FEATURISERS
from cbmlab.models.method import IMAGES_ALONE, TRUTH, Method
from cbmlab.models.training.backbones import BackboneOptions
from cbmlab.options import Options, Role
from cbmlab.plugins import NO_PLUGINS, Plugins

SIMILARITY_MODEL = f"{SIMILARITY.name}.model"  # the option behind --model
Owners = dict[str, tuple[type[Options], type[Options]]]  # by name: its own options, and the shared
_USE_IMAGES = "Leave out --features, or use 'probe-cbm'."
_REFUSALS = {
    Need.PATCHES: ("'{name}' reads each image's patches, so it", _USE_IMAGES),
    Need.TEXT_ENCODER: ("'{name}' names its units by its backbone's words, so it", _USE_IMAGES),
    Need.NETWORK: ("'{name}' tunes a backbone, so it", _USE_IMAGES),
    Need.TUNING: (
        "Changing the backbone of '{name}'",
        "Leave out the options unfreeze, pretrain and image_size.",
    ),
    Need.ANNOTATOR: (
        "The annotator that teaches '{name}'",
        "Give a table of any model's concept scores with --annotations.",
    ),
}


class SourceOptions(Options):
    """What every method takes, besides its own options."""

    backbone: Annotated[str | None, Role.MODEL] = Field(
        default=None, description="The network under the concepts; else the similarity model."
    )
    bottleneck: BottleneckKind | None = Field(
        default=None, description="What the head reads: logits, debiased, probabilities or hard."
    )
    annotator: Any = Field(default=None, description="An annotator, in place of its usual one.")
    annotations: Annotated[str | None, Role.FILE] = Field(
        default=None, description="A file of scores to learn from, in place of any annotator."
    )


@dataclass(frozen=True)
class ModelSpec:
    name: str
    method: Method
    options: Options
    backbone: str | None  # None until `resolved`, unless the user chose one
    bottleneck: BottleneckKind | None
    annotations: str | None  # a file
    annotator: AnnotatorSpec | None  # what to ask if no annotations are given
    similarity: AnnotatorSpec = field(compare=False)
    similarity_model: str  # of `similarity`, which matters even where that isn't asked
    given: Mapping[str, Any] = field(compare=False)  # as the user set them with `--option`

    @property
    def reads_annotations(self) -> bool:
        return self.method.learns_from(self.options) != TRUTH

    @property
    def asks_of_marks(self) -> bool:
        """Whether its annotator learns from the train rows' marks."""
        return self.annotator is not None and self.annotator.kind.reads_marks

    @property
    def reads_marks(self) -> bool:
        """Whether the model depends on the marks, and on each concept's region."""
        return self.method.reads_patches or self.asks_of_marks

    @property
    def image_size(self) -> int | None:
        return self.options.image_size if isinstance(self.options, BackboneOptions) else None

    @property
    def trains_backbone(self) -> bool:
        return self._is_asked_to_train_backbone or self.method.tunes

    @property
    def _is_asked_to_train_backbone(self) -> bool:
        return isinstance(self.options, BackboneOptions) and self.options.trains_backbone

    @property
    def wanted_backbone(self) -> Backbone:
        """Of a spec that is resolved."""
        assert self.backbone is not None
        return Backbone(self.backbone, self.image_size, self.method.reads_patches)

    def needs(self, given: Annotations | None) -> Iterator[Need]:
        """Its method's, and those of its options."""
        yield from self.method.needs
        if self._is_asked_to_train_backbone or self.image_size:
            yield Need.TUNING
        if self.reads_annotations and given is None:
            yield Need.ANNOTATOR

    def resolved_for(
        self, data: Dataset, given: Annotations | None, may_download: bool = True
    ) -> "ModelSpec":
        """As `resolved`, or a refusal if the data's kind of input lacks something that it needs."""
        featuriser = FEATURISERS[data.inputs.kind]
        for need in self.needs(given):
            if need not in featuriser.offers:
                who, advice = _REFUSALS[need]
                if isinstance(data.inputs, Texts):
                    advice = "For texts, use 'tuned-cbm' or 'probe-cbm'."
                raise InputError(
                    f"{who.format(name=self.name)} needs images, and {data.source} has only "
                    f"{data.inputs.kind}. {advice}"
                )
        if isinstance(data.inputs, Texts):
            return self._resolved_for_texts(given)
        spec = replace(self, backbone=featuriser.backbone_name(self.backbone))
        return spec.resolved(given, may_download)

    def _resolved_for_texts(self, given: Annotations | None) -> "ModelSpec":
        """Any sentence encoder serves as both, so one that the user names does, unless both are."""
        is_chosen = "model" in self.similarity.options.model_fields_set
        model = self.similarity_model if is_chosen else self.backbone or DEFAULT_TEXT_MODEL
        of_given = given.traits.similarity if given else None
        backbone = self.backbone or (of_given.model if of_given else model)
        annotator = None if given or not self.annotator else self.annotator.for_texts(model)
        return replace(self, backbone=backbone, annotator=annotator, similarity_model=model)

    def resolved(self, given: Annotations | None, may_download: bool = True) -> "ModelSpec":
        """With its backbone and annotator settled. This is the one rule for both.

        The backbone is the user's; else the similarity model, that of `given` if it has one. A
        method that compares images with text also asks the user's backbone for its similarities, if
        that reads text and no similarity model was chosen. A method that reads patches has a
        default of its own. `crops` shares that and the similarity model, unless given others.
        """
        of_given = given.traits.similarity if given else None
        usual = of_given.model if of_given else self.similarity_model
        backbone = self.backbone or (DEFAULT_PATCH_MODEL if self.method.reads_patches else usual)
        if given is not None:
            return replace(self, backbone=backbone, annotator=None)
        annotator = self.annotator
        if annotator is not None and annotator.kind == CROPS:
            shared: dict[str, Any] = {"model": self.similarity_model}
            if self.method.reads_patches:
                shared["locator"] = backbone
            chosen = annotator.options.model_dump(exclude_unset=True)
            annotator = replace(annotator, options=CropsOptions(**shared | chosen))
        if self.backbone and self.method.compares_with_text and self.reads_annotations:
            is_chosen = "model" in self.similarity.options.model_fields_set
            if not reads_text(backbone, may_download):
                annotator = annotator or self.similarity
            elif annotator is not None and annotator.kind == SIMILARITY and not is_chosen:
                options = annotator.options.model_copy(update={"model": backbone})
                annotator = replace(annotator, options=options)
        return replace(self, backbone=backbone, annotator=annotator)


def make_specs(
    methods: Mapping[str, Method], options: Mapping[str, Any], plugins: Plugins = NO_PLUGINS
) -> list[ModelSpec]:
    """A spec for each name and its method, from options such as `lam` and `chat.base_url`."""
    kinds = annotators_for(methods.values(), options, plugins)
    routed = route_options(options, option_owners(methods, kinds))

    def annotator_spec(kind: AnnotatorKind) -> AnnotatorSpec:
        shared = _parsed(LabelAwareOptions, routed[kind.name], kind.name)
        own = _parsed(kind.options, routed[kind.name], kind.name)
        return AnnotatorSpec(kind, own, shared.label_aware, shared.class_concepts)

    annotators = {name: annotator_spec(kind) for name, kind in kinds.items()}
    similarity = annotators[SIMILARITY.name]
    assert isinstance(similarity.options, SimilarityOptions)
    of_annotators = {f"{name}.{key}": v for name in kinds for key, v in routed[name].items()}
    specs = []
    for name, method in methods.items():
        sources = _parsed(SourceOptions, routed[name], name)
        own = _parsed(method.options, routed[name], name)
        _check_bottleneck(method, sources.bottleneck)
        usual = method.learns_from(own)
        teacher = sources.annotator or usual
        annotator = None
        if usual != TRUTH and teacher != IMAGES_ALONE and not sources.annotations:
            kind = find_annotator(teacher, plugins)
            annotator = replace(annotators[kind.name], kind=kind)
        specs.append(
            ModelSpec(
                name=name,
                method=method,
                options=own,
                backbone=sources.backbone,
                bottleneck=sources.bottleneck,
                annotations=sources.annotations,
                annotator=annotator,
                similarity=similarity,
                similarity_model=similarity.options.model,
                given=routed[name] | of_annotators,
            )
        )
    return specs


def annotators_for(
    methods: Iterable[Method], options: Mapping[str, Any], plugins: Plugins
) -> dict[str, AnnotatorKind]:
    """Those that can be named, and those that the methods or the options hold as objects."""
    chosen = [value for key, value in options.items() if key.rpartition(".")[2] == "annotator"]
    usual = [method.supervision for method in methods if hasattr(method.supervision, "score")]
    kinds = [find_annotator(item, plugins) for item in (*chosen, *usual) if item is not None]
    return known_annotators(plugins) | {kind.name: kind for kind in kinds}


def option_owners(methods: Mapping[str, Method], annotators: Mapping[str, AnnotatorKind]) -> Owners:
    if clashes := methods.keys() & annotators.keys():
        raise InputError(
            f"'{min(clashes)}' is the name of an annotator. Call the method otherwise."
        )
    owners: Owners = {name: (method.options, SourceOptions) for name, method in methods.items()}
    return owners | {name: (kind.options, LabelAwareOptions) for name, kind in annotators.items()}


def option_names(kinds: Sequence[type[Options]]) -> list[str]:
    return [name for kind in kinds for name in kind.model_fields]


def route_options(options: Mapping[str, Any], owners: Owners) -> dict[str, dict[str, Any]]:
    """A bare `lam` goes to all that have it; `lf-cbm.lam` goes to that method, and wins."""
    names: dict[str, Collection[str]] = {o: option_names(kinds) for o, kinds in owners.items()}
    routed: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key in sorted(options, key=lambda key: "." in key):
        named, _, setting = key.rpartition(".")
        if key == "model":
            raise InputError(
                "Say whose model that is: similarity.model, detector.model or chat.model."
            )
        if named and named not in owners:
            raise unknown_name("method or annotator of this run", named, owners)
        offered = {named: names[named]} if named else names
        takers = [owner for owner, fields in offered.items() if setting in fields]
        if not takers:
            known = sorted({name for fields in offered.values() for name in fields})
            raise unknown_name(f"{named} option".strip(), setting, known)
        for owner in takers:
            routed[owner][setting] = options[key]
    return routed


def present(**flags: Any) -> dict[str, Any]:
    """Those of a function's arguments that were given, as options."""
    return {name: value for name, value in flags.items() if value is not None}


def _check_bottleneck(method: Method, bottleneck: BottleneckKind | None) -> None:
    if method.network is not None and bottleneck is not None:
        raise InputError(f"'{method.name}' has a head of its own, so it takes no bottleneck.")


def _parsed(kind: type[Any], given: Mapping[str, Any], owner: str) -> Any:
    """Those of the `given` options that are of this kind."""
    return kind.parse({key: given[key] for key in given if key in kind.model_fields}, owner)
