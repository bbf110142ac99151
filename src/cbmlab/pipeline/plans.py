"""`Plan`: all that decides one model, but for the data and the seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from cbmlab.annotators.annotating import ANNOTATORS, annotate, check_annotator
from cbmlab.annotators.similarity import SimilarityOptions, similarity_model_of
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.encoder import Encoder
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.fitting import IMAGES_ALONE, TRUTH, Method
from cbmlab.models.methods import find_method
from cbmlab.models.training import check_trainable, choose_encoder, train
from cbmlab.options import Options
from cbmlab.pipeline.settings import share_out


class Sources(Options):
    """What every method takes in a run, besides its own options."""

    backbone: str | None = None
    annotator: Literal["similarity", "detector", "chat"] | None = None  # in place of its usual one
    annotations: str | None = None  # a file, in place of any annotator


class Protocol(Options):
    """What every annotator takes in a run, besides its own options."""

    label_aware: bool = False
    class_concepts: str | None = None


@dataclass(frozen=True)
class Query:
    """An annotator and its settings."""

    annotator: str
    options: Mapping[str, Any]

    def ask(self, data: Dataset, device: str | None) -> Annotations:
        return annotate(data, self.annotator, device=device, **self.options)


@dataclass(frozen=True)
class Plan:
    name: str
    method: str
    options: Mapping[str, Any]  # checked, with the defaults filled in
    backbone: str | None
    annotations: str | None
    query: Query | None  # what to ask if no annotations are given
    similarity_model: str

    def check(self, data: Dataset, given: Annotations | None, device: str | None) -> Encoder:
        """Refuse what can be refused before any long work. While the encoder that this returns
        is held, its weights load once.
        """
        check_trainable(data, self._recipe, self._settings, has_annotations=given is not None)
        if given is None and self.query is not None:
            check_annotator(data, self.query.annotator, device=device, **self.query.options)
        similarity = similarity_model_of(given)
        if given is None and self.query is not None and self.query.annotator == "similarity":
            similarity = self.similarity_model
        backbone = self._backbone(given, has_annotations=bool(given or self.query))
        return choose_encoder(self._recipe, self._settings, backbone, similarity, device)

    def train(
        self, data: Dataset, annotations: Annotations | None, seed: int, device: str | None
    ) -> ConceptModel:
        return train(
            data,
            self.method,
            annotations=annotations,
            backbone=self._backbone(annotations, has_annotations=annotations is not None),
            seed=seed,
            device=device,
            **self.options,
        )

    @property
    def reads_annotations(self) -> bool:
        return self._recipe.learns_from(self._settings) != TRUTH

    def _backbone(self, annotations: Annotations | None, has_annotations: bool) -> str:
        needs_text = self._recipe.compares_with_text and self.reads_annotations
        chosen = None if needs_text and not has_annotations else self.backbone
        return chosen or similarity_model_of(annotations) or self.similarity_model

    @property
    def _recipe(self) -> Method:
        return find_method(self.method)

    @property
    def _settings(self) -> Options:
        return self._recipe.options.parse(self.options, self.name)


def method_fields(method: str) -> list[str]:
    return [*find_method(method).options.model_fields, *Sources.model_fields]


def annotator_fields(annotator: str) -> list[str]:
    return [*ANNOTATORS[annotator][0].model_fields, *Protocol.model_fields]


def make_plans(methods: Mapping[str, str], options: Mapping[str, Any]) -> list[Plan]:
    """A plan for each name and its method, from options such as `lam` and `chat.base_url`."""
    owners = {name: method_fields(method) for name, method in methods.items()}
    shared = share_out(options, owners | {name: annotator_fields(name) for name in ANNOTATORS})
    queries = {
        name: Query(name, _parsed(kind, shared[name], name) | _parsed(Protocol, shared[name], name))
        for name, (kind, _) in ANNOTATORS.items()
    }
    similarity_model = queries["similarity"].options.get("model", SimilarityOptions().model)
    plans = []
    for name, method in methods.items():
        recipe, sources = find_method(method), Sources(**_parsed(Sources, shared[name], name))
        settings = recipe.options(**_parsed(recipe.options, shared[name], name))
        source, query = recipe.learns_from(settings), None
        if source != TRUTH and (annotator := sources.annotator or source) != IMAGES_ALONE:
            query = None if sources.annotations else queries[annotator]
        plans.append(
            Plan(
                name=name,
                method=method,
                options=settings.model_dump(),
                backbone=sources.backbone,
                annotations=sources.annotations,
                query=query,
                similarity_model=similarity_model,
            )
        )
    return plans


def _parsed(kind: type[Options], given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Those of the `given` options that are of this kind."""
    own = {key: value for key, value in given.items() if key in kind.model_fields}
    return kind.parse(own, owner).model_dump(exclude_unset=True)
