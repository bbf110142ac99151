"""Reading texts, through a sentence encoder as that was in training."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from PIL import Image

from cbmlab.data.inputs import Inputs
from cbmlab.data.texts import Texts
from cbmlab.encoders.checkpoints import hash_network_files
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.same_files import checked_source
from cbmlab.encoders.sentence_settings import SentenceSettings
from cbmlab.encoders.sentences import DEFAULT_TEXT_MODEL, SentenceEncoder, open_sentence_encoder
from cbmlab.errors import InputError
from cbmlab.models.featurisers.base import Backbone, Featuriser, Need
from cbmlab.models.tuning.text_network import TunedTextNetwork
from cbmlab.storage import PathLike


@dataclass(frozen=True, eq=False)
class TextFeaturiser(Featuriser):
    kind = Texts.kind
    offers = frozenset({Need.NETWORK, Need.TEXT_ENCODER, Need.ANNOTATOR})

    settings: SentenceSettings
    file_hashes: Mapping[str, str]  # the backbone's, by name
    network: TunedTextNetwork | None = field(default=None, kw_only=True)  # type: ignore[assignment]

    @classmethod
    def backbone_name(cls, chosen: str | None) -> str:
        return chosen or DEFAULT_TEXT_MODEL

    @classmethod
    def new_encoder(cls, inputs: Texts, backbone: Backbone, compute: Compute) -> SentenceEncoder:
        return open_sentence_encoder(backbone.name, compute)

    @classmethod
    def trained(cls, inputs: Texts, encoder: SentenceEncoder) -> Self:
        return cls(encoder.settings, hash_network_files(encoder.checkpoint.folder))

    def open_encoder(
        self, provenance: Mapping[str, Any], compute: Compute, folder: PathLike | None
    ) -> SentenceEncoder:
        name = checked_source(provenance, folder, self.file_hashes)
        revision = provenance["revision"]
        return open_sentence_encoder(name, compute, revision, self.settings)

    def parse(self, given: Any) -> Inputs[Any]:
        is_one = isinstance(given, str | os.PathLike | Image.Image) or not isinstance(
            given, Iterable
        )
        if hasattr(given, "columns"):
            raise InputError("This model reads texts. Give the frame's column of them.")
        texts = (given,) if is_one else tuple(given)
        for number, text in enumerate(texts, start=1):
            if not isinstance(text, str):
                raise InputError(f"This model reads texts, and was given a {type(text).__name__}.")
            if not text.strip():
                raise InputError(f"Text {number} is blank.")
        return Texts(tuple(map(str, texts)))
