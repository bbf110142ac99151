"""What a model is made of. Each part is a frozen dataclass, whose fields are what is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, PlainValidator, TypeAdapter

from cbmlab.solvers.linear import Linear

UNSAVED = {"unsaved": True}  # as a field's metadata
# An untrained torch module, from the features' width and the method's saved options.
ModuleMaker = Callable[[int, Mapping[str, Any]], Any]


class Part(ABC):
    kind: ClassVar[str]  # its name in model.json

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True, extra="forbid")


def by_kind(*parts: Any) -> dict[str, Any]:
    return {part.kind: part for part in parts}


def one_of(kinds: Mapping[str, type[Part]]) -> PlainValidator:
    """For `Annotated`: a saved part is parsed as the class that its `kind` names."""

    def parse(saved: Mapping[str, Any]) -> Part:
        fields = dict(saved)
        if (kind := fields.pop("kind")) not in kinds:
            raise ValueError(f"the kind '{kind}' is unknown")
        return TypeAdapter(kinds[kind]).validate_python(fields)

    return PlainValidator(parse)


class ConceptLayer(Part):
    @abstractmethod
    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(n, k) scores."""

    def restored(self, make_module: ModuleMaker) -> Self:
        """After loading, with any field that isn't saved."""
        return self


@dataclass(frozen=True, eq=False)
class Terms:
    """One input's logit for one class: `contributions.sum() + bias + residual`."""

    weights: np.ndarray  # (k,)
    contributions: np.ndarray  # (k,)
    bias: float
    residual: float


class LabelHead(Part):
    reads_features: ClassVar[bool] = False  # beside the scores

    @abstractmethod
    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """(n, classes), from scores that an expert may have corrected."""

    @abstractmethod
    def divided_by(self, divisor: float) -> Self:
        """With its logits divided, which is how they are calibrated."""

    @property
    def linear(self) -> Linear | None:
        """Its weights and bias, if the logits are linear in the scores."""
        return None

    def embeddings(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        """(n, k, d), if it reads a vector for each concept."""
        return None

    def terms(
        self, features: np.ndarray, scores: np.ndarray, label: int, intervention_values: np.ndarray
    ) -> Terms:
        """A concept contributes what the logit would lose without it. The residual is the rest."""
        absent, present = intervention_values
        each = np.eye(len(scores), dtype=bool)
        variants = [scores, absent, np.where(each, absent, scores), np.where(each, present, scores)]
        table = np.vstack(variants)
        logits = self.logits(np.tile(features, (len(table), 1)), table)[:, label]
        (actual, bias), without, with_it = np.split(logits, [2, 2 + len(scores)])
        contributions = actual - without
        weights = (with_it - without) / (present - absent).clip(min=1e-12)
        return Terms(weights, contributions, bias, actual - bias - contributions.sum())

    def restored(self, concept_layer: ConceptLayer) -> Self:
        """After loading, with any field that isn't saved."""
        return self


@dataclass(frozen=True, eq=False)
class SideChannel(Linear, Part):
    """From the features straight to the logits, past the concepts."""

    kind = "linear"
