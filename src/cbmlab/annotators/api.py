"""`annotate`: a score for every image and concept of a data set."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cbmlab.annotators.chat.annotator import DEFAULT_TEXT_CHAT_MODEL, Chat, ChatOptions
from cbmlab.annotators.crops import Crops, CropsOptions, sites_of
from cbmlab.annotators.custom import Annotator, Custom, name_of_annotator
from cbmlab.annotators.detectors import make_detector
from cbmlab.annotators.detectors.base import DetectorOptions
from cbmlab.annotators.prompts import PromptOptions, PromptSpec, Scorer
from cbmlab.annotators.similarity import SimilarityOptions, make_similarity, make_text_similarity
from cbmlab.data.annotations import Annotations, AnnotationsProvenance, AnnotatorTraits
from cbmlab.data.dataset import Dataset, check_can_be_shown, check_is_dataset
from cbmlab.data.texts import Texts
from cbmlab.encoders.hardware import Compute, as_compute
from cbmlab.encoders.sentences import DEFAULT_TEXT_MODEL
from cbmlab.errors import InputError, listing, unknown_name, warn
from cbmlab.locating.training import Marked
from cbmlab.options import Options, Role
from cbmlab.plugins import NO_PLUGINS, Plugins, load_plugins
from cbmlab.readers.concepts.class_concepts import ClassConcepts, concepts_by_class
from cbmlab.version import __version__


@dataclass(frozen=True)
class AnnotatorKind:
    name: str
    options: type[PromptOptions]
    make: Callable[[Any, Compute], Scorer] = field(compare=False)  # from its options
    own: Annotator | None = None  # the user's object, unless it is built in
    reads_marks: bool = False  # so its answers depend on which rows are train rows
    make_for_texts: Callable[[Any, Compute], Scorer] | None = field(default=None, compare=False)


SIMILARITY = AnnotatorKind(
    "similarity", SimilarityOptions, make_similarity, make_for_texts=make_text_similarity
)
CROPS = AnnotatorKind("crops", CropsOptions, Crops, reads_marks=True)
ANNOTATORS = {
    kind.name: kind
    for kind in (
        SIMILARITY,
        AnnotatorKind("detector", DetectorOptions, make_detector),
        AnnotatorKind("chat", ChatOptions, Chat, make_for_texts=partial(Chat, reads_texts=True)),
        CROPS,
    )
}


class LabelAwareOptions(Options):
    """What every annotator takes in a run, besides its own options."""

    label_aware: bool = Field(
        default=False, description="Tell the annotator each image's class, as the paper does."
    )
    class_concepts: Annotated[str | None, Role.FILE] = Field(
        default=None, description="With label_aware: a file of the concepts to ask for each class."
    )


@dataclass(frozen=True)
class AnnotatorSpec:
    """An annotator and all its settings."""

    kind: AnnotatorKind
    options: PromptOptions
    label_aware: bool = False
    class_concepts: ClassConcepts | None = None

    def for_texts(self, similarity_model: str = DEFAULT_TEXT_MODEL) -> "AnnotatorSpec":
        """With the models that read texts, unless the user chose others."""
        if self.kind.make_for_texts is None:
            raise InputError(
                f"The {self.kind.name} annotator needs images. For texts, use similarity or chat."
            )
        options = self.options
        usual = similarity_model if self.kind == SIMILARITY else None
        if isinstance(options, ChatOptions) and not options.base_url:
            usual = DEFAULT_TEXT_CHAT_MODEL
        if usual and "model" not in options.model_fields_set:
            options = options.model_copy(update={"model": usual})
        return replace(
            self, kind=replace(self.kind, make=self.kind.make_for_texts), options=options
        )

    def check(self, data: Dataset, compute: Compute) -> None:
        """Find the model and fill in the templates as `ask` would, and ask nothing."""
        self.kind.make(self.options, compute)
        self._prompt_specs(data)[0].prompts(self.options.templates)

    def ask(
        self,
        data: Dataset,
        compute: Compute,
        rows: np.ndarray | None = None,
        scorer: Scorer | None = None,
    ) -> Annotations:
        """About `rows`, or all. Marks are learned from the train rows of the whole data."""
        check_has_concepts(data)
        prompt_specs = self._prompt_specs(data)
        with_marks = _ids_with_marks(data)
        if rows is not None:
            prompt_specs = [prompt_specs[row] for row in rows]
            data = data.take(rows)
        scorer = scorer or self.kind.make(self.options, compute)
        scored = scorer.score(data.inputs.previews, prompt_specs)
        provenance: AnnotationsProvenance = {
            "annotator": self.kind.name,
            **scored.provenance,  # type: ignore[typeddict-item]
            "label_aware": self.label_aware,
            "per_class_lists": self.class_concepts is not None,
            "cbmlab": __version__,
        }
        traits = AnnotatorTraits.from_json(provenance)
        if self.kind.reads_marks:
            traits = replace(traits, learned_from=with_marks)
        result = Annotations(
            data.ids,
            data.vocabulary,
            scored.scores,
            scored.scale,
            provenance,
            scored.boxes,
            traits,
        )
        if everywhere := result.nearly_always_on:
            warn(
                f"The annotator finds {listing(everywhere)} in nearly every {data.inputs.noun}. "
                "It may be guessing."
            )
        return result

    def _prompt_specs(self, data: Dataset) -> list[PromptSpec]:
        """The only way by which a class can reach an annotator."""
        asked = dict.fromkeys(data.classes, np.ones(len(data.vocabulary), dtype=bool))
        marked = self._marked(data) if self.kind.reads_marks else None
        if not self.label_aware:
            if self.class_concepts is not None:
                raise InputError(
                    "Per-class concept lists reveal the class, so they need --label-aware."
                )
            return [PromptSpec(data.vocabulary, asked[data.labels[0]], marked=marked)] * len(data)
        if self.class_concepts is not None:
            asked = concepts_by_class(self.class_concepts, data.classes, data.vocabulary.names)
        by_class = {label: PromptSpec(data.vocabulary, asked[label], label) for label in asked}
        return [by_class[label] for label in data.labels]

    def _marked(self, data: Dataset) -> Marked:
        if self.label_aware:
            raise InputError(
                f"The {self.kind.name} annotator is never told the class. Leave out --label-aware."
            )
        if (marked := Marked.of(data)) is None:
            raise InputError(
                f"The {self.kind.name} annotator learns where regions are from marks, and no train "
                f"image of {data.source} has one. Give points, boxes or masks for 5 to 30 of them "
                "with --regions FILE, or use the similarity annotator."
            )
        sites_of(data.vocabulary, marked)
        return marked


def annotate(
    data: Dataset,
    annotator: str | Annotator = "similarity",
    *,
    label_aware: bool = False,
    class_concepts: ClassConcepts | None = None,
    device: str | None = None,
    plugins: Any = None,
    **options: Any,
) -> Annotations:
    """Ask a pretrained model about each concept of each image or text. Answers are cached.

    Parameters
    ----------
    data : from `load_dataset`, with n images and k concepts
    annotator : "similarity", "crops", "detector", "chat", a plugin's name, or your `Annotator`
    label_aware : put each image's class in the prompt, as the paper does; outputs say so
    class_concepts : with `label_aware`, each class's concepts; the others get a no, unasked
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    plugins : files, modules or objects whose annotators can then be named
    options : the annotator's settings, such as `model`, `templates` and `base_url`

    Returns
    -------
    Annotations, with (n, k) scores

    Raises
    ------
    InputError : for an unknown annotator or option, an unreadable image, or mostly unknown answers

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> cbmlab.annotate(data, templates="a picture of a {concept}")
    Annotations(40 images, 42 concepts, as cosines)
    """
    check_is_dataset(data)
    check_can_be_shown(data, "An annotator")
    kind = find_annotator(annotator, load_plugins(plugins))
    settings = kind.options.parse(options, kind.name)
    spec = AnnotatorSpec(kind, settings, bool(label_aware), class_concepts)
    if isinstance(data.inputs, Texts):
        spec = spec.for_texts()
    return spec.ask(data, as_compute(device))


def known_annotators(plugins: Plugins, wanted: str | None = None) -> dict[str, AnnotatorKind]:
    found: dict[str, Any] = plugins.add_to(ANNOTATORS, name_of_annotator, wanted)
    return {name: ANNOTATORS.get(name) or _kind_of(item) for name, item in found.items()}


def find_annotator(annotator: object, plugins: Plugins = NO_PLUGINS) -> AnnotatorKind:
    if isinstance(annotator, str):
        known = known_annotators(plugins, annotator)
        if annotator not in known:
            raise unknown_name("annotator", annotator, known)
        return known[annotator]
    if not isinstance(annotator, Annotator) or isinstance(annotator, type):
        raise InputError(
            "An annotator of your own is an object with a method score(images, prompts)."
        )
    return _kind_of(annotator)


def check_has_concepts(data: Dataset) -> None:
    if not data.vocabulary:
        raise InputError(
            f"{data.source} names no concepts. Give a concept list (--concepts), one name a line; "
            "`cbmlab vocab` can propose one."
        )


def _ids_with_marks(data: Dataset) -> tuple[str, ...]:
    if data.regions is None:
        return ()
    return tuple(np.array(data.ids, dtype=object)[data.regions.marked & (data.split != "test")])


def _kind_of(own: Annotator) -> AnnotatorKind:
    name = name_of_annotator(own)
    name = "custom" if name is None or name in ANNOTATORS else name
    make = partial(Custom, own)
    return AnnotatorKind(name, PromptOptions, make, own, make_for_texts=make)
