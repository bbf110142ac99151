"""`annotate`: a score for every image and concept of a data set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cbmlab.annotators.chat.annotator import Chat, ChatOptions
from cbmlab.annotators.custom import Annotator, Custom
from cbmlab.annotators.detectors import make_detector
from cbmlab.annotators.detectors.base import DetectorOptions
from cbmlab.annotators.prompts import PromptOptions, PromptSpec, Scorer
from cbmlab.annotators.similarity import SimilarityOptions, make_similarity
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.errors import InputError, listing, unknown_name, warn
from cbmlab.readers.class_concepts import ClassConcepts, concepts_by_class
from cbmlab.version import __version__

ANNOTATORS: dict[str, tuple[type[PromptOptions], Callable[[Any, str | None], Scorer]]] = {
    "similarity": (SimilarityOptions, make_similarity),
    "detector": (DetectorOptions, make_detector),
    "chat": (ChatOptions, Chat),
}


def annotate(
    data: Dataset,
    annotator: str | Annotator = "similarity",
    *,
    label_aware: bool = False,
    class_concepts: ClassConcepts | None = None,
    device: str | None = None,
    **options: Any,
) -> Annotations:
    """Ask a vision-language model about each concept of each image. Answers are cached.

    Parameters
    ----------
    annotator : "similarity", "detector", "chat", or an `Annotator` of your own
    label_aware : put each image's class in the prompt, as the paper does; outputs say so
    class_concepts : with `label_aware`, each class's concepts; the others get a no, unasked
    options : the annotator's settings, such as `model`, `templates` and `base_url`
    """
    check_is_dataset(data)
    check_has_concepts(data)
    prompt_specs = _prompt_specs(data, label_aware, class_concepts)
    scored = _scorer(annotator, options, device).score(data.images, prompt_specs)
    provenance = {
        "annotator": annotator if isinstance(annotator, str) else "custom",
        **scored.provenance,
        "label_aware": bool(label_aware),
        "per_class_lists": class_concepts is not None,
        "cbmlab": __version__,
    }
    result = Annotations(
        data.ids, data.vocabulary, scored.scores, scored.scale, provenance, scored.boxes
    )
    if everywhere := result.nearly_always_on:
        warn(
            f"The annotator finds {listing(everywhere)} in nearly every image. It may be guessing."
        )
    return result


def check_annotator(
    data: Dataset,
    annotator: str,
    *,
    label_aware: bool = False,
    class_concepts: ClassConcepts | None = None,
    device: str | None = None,
    **options: Any,
) -> None:
    """Find the model and fill in the templates as `annotate` would, and ask nothing."""
    _scorer(annotator, options, device)
    templates = ANNOTATORS[annotator][0].parse(options, annotator).templates
    _prompt_specs(data, label_aware, class_concepts)[0].prompts(templates)


def check_has_concepts(data: Dataset) -> None:
    if not data.vocabulary:
        raise InputError(
            f"{data.source} names no concepts. Give a concept list (--concepts), one name a line; "
            "`cbmlab vocab` can propose one."
        )


def _scorer(annotator: str | Annotator, options: dict[str, Any], device: str | None) -> Scorer:
    if isinstance(annotator, str):
        if annotator not in ANNOTATORS:
            raise unknown_name("annotator", annotator, ANNOTATORS)
        kind, make = ANNOTATORS[annotator]
        return make(kind.parse(options, annotator), device)
    if not isinstance(annotator, Annotator) or isinstance(annotator, type):
        raise InputError(
            "An annotator of your own is an object with a method score(images, prompts)."
        )
    return Custom(annotator, PromptOptions.parse(options, "annotator"))


def _prompt_specs(
    data: Dataset, label_aware: bool, class_concepts: ClassConcepts | None
) -> list[PromptSpec]:
    """The only way by which a class can reach an annotator."""
    asked = dict.fromkeys(data.classes, np.ones(len(data.vocabulary), dtype=bool))
    if not label_aware:
        if class_concepts is not None:
            raise InputError(
                "Per-class concept lists reveal the class, so they need --label-aware."
            )
        return [PromptSpec(data.vocabulary, asked[data.labels[0]])] * len(data)
    if class_concepts is not None:
        asked = concepts_by_class(class_concepts, data.classes, data.vocabulary.names)
    prompt_specs = {
        label: PromptSpec(data.vocabulary, asked[label], label) for label in data.classes
    }
    return [prompt_specs[label] for label in data.labels]
