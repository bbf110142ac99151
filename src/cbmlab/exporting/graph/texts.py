"""From a text's tokens to what the concept layer reads."""

from typing import TYPE_CHECKING

from cbmlab.encoders.sentences import SentenceEncoder
from cbmlab.encoders.transfers import send
from cbmlab.exporting.graph.operations import log_odds_within
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.tuning.text_network import logits_of

if TYPE_CHECKING:
    from torch import Tensor


class TextFeatures:
    """As `Featuriser.__call__`, for one text's (pieces, length) tokens."""

    def __init__(self, featuriser: TextFeaturiser, encoder: SentenceEncoder) -> None:
        self._encoder = encoder
        self._tuned = tuned = featuriser.network
        self.modules = [encoder.load("float32") if tuned is None else tuned.backbone(encoder)]

    def __call__(self, tokens: "Tensor") -> tuple["Tensor", "Tensor"]:
        import torch

        owners = torch.ones_like(tokens[None, :, 0], dtype=torch.float32)
        features = self._encoder.features_of_tokens(self.modules[0], tokens, owners)
        read = features[0].double()
        if (tuned := self._tuned) is not None:
            layer = {name: send(values, "cpu") for name, values in tuned.layer.items()}
            logits = logits_of(features, layer)[0].double()
            read = torch.cat([log_odds_within(logits, tuned.choices, tuned.may_be_none), read])
        return read, read
