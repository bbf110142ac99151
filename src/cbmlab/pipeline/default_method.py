"""The method that `run` and `train` use when none is named: the best that applies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cbmlab.annotators.api import check_has_concepts
from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.data.texts import Texts
from cbmlab.encoders.encoder import open_encoder
from cbmlab.encoders.hardware import Compute
from cbmlab.locating.training import Marked
from cbmlab.models.method import Method
from cbmlab.models.methods import local, probe, prompt, tuned
from cbmlab.names import positions


def default_method(data: Dataset, options: Mapping[str, Any], compute: Compute) -> Method:
    """It says which, and why. `options` may hold a `backbone` and `annotations`."""
    method, reason = _choice(data, options, compute)
    say(f"Using {method.name}: {reason}.")
    return method


def _choice(data: Dataset, options: Mapping[str, Any], compute: Compute) -> tuple[Method, str]:
    backbone = options.get("backbone")
    has_patches = data.has_images and (not backbone or open_encoder(backbone, compute).has_patches)
    if data.truth is not None and not np.isnan(data.truth[data.split == "train"]).all():
        if has_patches or isinstance(data.inputs, Texts):
            return tuned.METHOD, "it tunes a network on the true concepts"
        lack = "only vision transformers are tuned" if data.has_images else "there are no images"
        return probe.METHOD, f"it learns the true concepts from frozen features, since {lack}"
    if not options.get("annotations"):
        check_has_concepts(data)
    unchecked = (
        "no train row has true concepts, so they are a model's guesses, and unchecked. "
        "`cbmlab repair` checks and mends them with a few expert labels"
    )
    is_local = has_patches and not options.get("annotations") and _has_marked_concepts(data)
    return local.VLM if is_local else prompt.METHOD, unchecked


def _has_marked_concepts(data: Dataset) -> bool:
    marked = Marked.of(data)
    regions = [concept.region or "" for concept in data.vocabulary]
    return marked is not None and any(at is not None for at in positions(regions, marked.names))
