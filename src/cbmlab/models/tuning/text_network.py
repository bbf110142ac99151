"""`TunedTextNetwork`: what is saved of a sentence encoder's tuning, and how it scores texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.encoders.encoder import in_order
from cbmlab.encoders.hardware import Hardware
from cbmlab.encoders.sentences import Pieces, SentenceEncoder
from cbmlab.encoders.transfers import fetch, send
from cbmlab.errors import InputError
from cbmlab.solvers.platt import log_odds_within

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class TunedTextNetwork:
    """For k concepts. It is used as a `TunedNetwork` is."""

    choices: np.ndarray  # (k,) numbers the softmaxes: an exclusive group, or a lone concept
    may_be_none: np.ndarray  # for each choice
    weights: Mapping[str, np.ndarray]  # those of the backbone's that learned, in float16
    layer: Mapping[str, np.ndarray]

    locator = None

    def __call__(self, encoder: SentenceEncoder, texts: Sequence[str]) -> np.ndarray:
        """(n, k + width): the concepts' log odds, and then the features."""

        def read(batch: Sequence[Pieces]) -> np.ndarray:
            layer = {name: send(own, encoder.hardware.device) for name, own in self.layer.items()}
            features = features_of(encoder, self.backbone(encoder), batch)
            logits = fetch(logits_of(features, layer)).astype(float)
            log_odds = log_odds_within(logits, self.choices, self.may_be_none)
            return np.hstack([log_odds, fetch(features)])

        cache = encoder.cache(input="tuned", network=self.digest)
        return in_order(encoder.streamed(texts, cache, read, "Reading concepts"))

    def blocks(self, encoder: SentenceEncoder, texts: Sequence[str]) -> list[np.ndarray]:
        """What it reads the concepts from."""
        return [self(encoder, texts)[:, len(self.choices) :]]

    def backbone(self, encoder: SentenceEncoder) -> Any:
        """With the tuned weights."""
        import torch

        if encoder.hardware not in self._backbones:
            with torch.inference_mode(False):  # an export traces the same one
                network = encoder.load("float32")
                tuned = {name: send(own, "cpu") for name, own in self.weights.items()}
                if network.load_state_dict(tuned, strict=False).unexpected_keys:
                    raise InputError("The tuned weights don't fit the backbone. Train it again.")
            self._backbones[encoder.hardware] = network
        return self._backbones[encoder.hardware]

    @cached_property
    def digest(self) -> str:
        tensors = [part[name] for part in (self.weights, self.layer) for name in sorted(part)]
        return content_hash(self.choices, self.may_be_none, *tensors)

    @cached_property
    def _backbones(self) -> dict[Hardware, Any]:
        return {}


def features_of(encoder: SentenceEncoder, network: Any, batch: Sequence[Pieces]) -> "Tensor":
    """By a network in float32, which computes in bfloat16 under that precision."""
    import torch

    hardware = encoder.hardware
    is_half = hardware.precision == "bfloat16"
    with torch.autocast(hardware.device.partition(":")[0], torch.bfloat16, enabled=is_half):
        return encoder.features(network, batch).float()


def logits_of(features: "Tensor", layer: Mapping[str, "Tensor"]) -> "Tensor":
    return (features - layer["centre"]) / layer["spread"] @ layer["weight"].T + layer["bias"]
