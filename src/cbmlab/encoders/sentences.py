"""Embeddings of texts, by a sentence-transformers model or any transformers text encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind
from cbmlab.data.texts import digest_of
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    find_checkpoint,
    identity,
    load_network,
    load_part,
    shared,
)
from cbmlab.encoders.encoder import in_order
from cbmlab.encoders.hardware import Compute, Halving, Hardware
from cbmlab.encoders.sentence_settings import SentenceSettings, stated_settings
from cbmlab.encoders.transfers import fetch, send
from cbmlab.errors import InputError, counted, warn
from cbmlab.storage import PathLike

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from torch import Tensor

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PADDING = -1  # among a batch's tokens
_TEXTS_IN_AN_IMAGE = 8  # in cost, for the hardware's batch size
_MOST_TEXTS = 512
Pieces = list[list[int]]  # one text's tokens, in pieces that the network can read


class SentenceEncoder:
    """A text that is too long is read in pieces. Its embedding is their mean, by their lengths."""

    def __init__(
        self, checkpoint: Checkpoint, hardware: Hardware, settings: SentenceSettings
    ) -> None:
        self.checkpoint = checkpoint
        self.hardware = hardware
        self.settings = settings
        self.batch_size = min(_TEXTS_IN_AN_IMAGE * hardware.batch_size, _MOST_TEXTS)
        self._in_parts = Halving()

    @property
    def provenance(self) -> dict[str, Any]:
        return identity(self.checkpoint, self.hardware)

    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        """(n, width)."""
        return in_order(self.stream(inputs))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Prompts are in the inputs' own space."""
        return self.embed(texts)

    def check_reads_text(self) -> None:
        """It does."""

    def stream(self, texts: Sequence[str]) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's position and embedding, in any order."""

        def read(batch: Sequence[Pieces]) -> np.ndarray:
            return fetch(self.features(self._network, batch))

        return self.streamed(texts, self.cache(input="texts"), read, "Encoding texts")

    def streamed(
        self,
        texts: Sequence[str],
        cache: VectorCache,
        read: Callable[[Sequence[Pieces]], np.ndarray],
        task: str,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """What `read` makes of each text that the cache lacks. Texts of like length go together."""
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        ordered = [texts[row] for row in order]
        long: list[int] = []

        def compute(rows: list[int]) -> np.ndarray:
            import torch

            batch = self.pieces([ordered[row] for row in rows])
            long.extend(row for row, own in zip(rows, batch, strict=True) if len(own) > 1)
            with torch.inference_mode():
                parts = self._in_parts(lambda some: read(batch[some]), len(batch))
                return np.concatenate(list(parts))

        keys = list(map(digest_of, ordered))
        bar = task if len(texts) > self.batch_size else None
        for place, vector in cache.stream(keys, compute, batch_size=self.batch_size, task=bar):
            yield order[place], vector
        if long:
            warn(
                f"'{self.checkpoint.name}' reads {self.most_tokens} tokens at once, so "
                f"{counted(len(long), 'longer text')} had to be read in pieces, and averaged."
            )

    def pieces(self, texts: Sequence[str]) -> list[Pieces]:
        spelled = [self.settings.prompt + text.strip() for text in texts]
        if self.settings.is_lower_case:
            spelled = [text.lower() for text in spelled]
        found = self.tokenizer.encode_batch(spelled)
        return [[piece.ids for piece in (own, *own.overflowing)] for own in found]

    def features(self, network: Any, batch: Sequence[Pieces]) -> "Tensor":
        """(n, width)."""
        pieces = [piece for own in batch for piece in own]
        tokens = np.full((len(pieces), max(map(len, pieces))), PADDING)
        for row, piece in enumerate(pieces):
            tokens[row, : len(piece)] = piece
        owners = np.repeat(np.eye(len(batch)), list(map(len, batch)), axis=1)
        device = self.hardware.device
        return self.features_of_tokens(network, send(tokens, device), send(owners, device))

    def features_of_tokens(self, network: Any, tokens: "Tensor", owners: "Tensor") -> "Tensor":
        """`tokens` is (pieces, length), and `owners` (n, pieces) has a 1 for each text's own."""
        from torch.nn.functional import normalize

        mask = (tokens != PADDING).long()
        # Some networks number their positions by looking for their own padding.
        ids = tokens.masked_fill(tokens == PADDING, network.config.pad_token_id or 0)
        states = network(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        weights = owners * mask.sum(dim=1)
        shares = weights / weights.sum(dim=1, keepdim=True)
        features = (shares[..., None] * self.settings.pooled(states, mask)).sum(dim=1)
        return normalize(features, dim=1) if self.settings.is_unit else features

    def cache(self, kind: Kind = Kind.FEATURES, **recipe: object) -> VectorCache:
        known = {"revision": self.checkpoint.revision, "precision": self.hardware.precision}
        return VectorCache(known | asdict(self.settings) | recipe, kind)

    def load(self, precision: str) -> Any:
        """A copy of the network that nobody else holds."""
        network = load_network(
            "AutoModel", self.checkpoint, replace(self.hardware, precision=precision)
        )
        if network.config.is_encoder_decoder:
            raise InputError(
                f"'{self.checkpoint.name}' has a decoder. Use a sentence encoder, such as "
                f"{DEFAULT_TEXT_MODEL}."
            )
        return network

    @cached_property
    def most_tokens(self) -> int:
        config = load_part("AutoConfig", self.checkpoint)
        own = self._stated_tokenizer.model_max_length
        return int(
            self.settings.most_tokens or min(own, getattr(config, "max_position_embeddings", own))
        )

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        """What overflows becomes further pieces."""
        tokenizer: Tokenizer = self._stated_tokenizer.backend_tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.most_tokens)
        return tokenizer

    @cached_property
    def _stated_tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)

    @cached_property
    def _network(self) -> Any:
        return self.load(self.hardware.precision)


def open_sentence_encoder(
    name: PathLike,
    compute: Compute,
    revision: str | None = None,
    settings: SentenceSettings | None = None,
) -> SentenceEncoder:
    """Shared with whoever holds the same one. A saved model gives its `revision` and `settings`."""
    checkpoint = find_checkpoint(name, revision)
    if any(checkpoint.folder.glob("*processor_config.json")):
        raise InputError(
            f"'{checkpoint.name}' is a model of images or sound. For texts, use a sentence "
            f"encoder, such as {DEFAULT_TEXT_MODEL}."
        )
    settings = settings or stated_settings(checkpoint)
    return shared(SentenceEncoder, checkpoint, compute.hardware(), settings)
