"""Embeddings of short texts by a sentence-transformers model, for comparing their meanings."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cbmlab.cache import VectorCache
from cbmlab.encoders.checkpoints import find_checkpoint, identity, load_network, load_part
from cbmlab.encoders.encoder import in_order, unit_rows
from cbmlab.encoders.hardware import Compute


class SentenceEncoder:
    def __init__(self, name: str, compute: Compute) -> None:
        self.hardware = compute.hardware()
        self.checkpoint = find_checkpoint(name)
        self.provenance = identity(self.checkpoint, self.hardware)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Mean-pooled, of length 1."""
        vectors = VectorCache({"input": "sentence", **self.provenance}).stream(
            texts,
            lambda rows: self._encode([texts[row] for row in rows]),
            batch_size=64,
            task="Comparing texts",
        )
        return unit_rows(in_order(vectors))

    def _encode(self, texts: list[str]) -> np.ndarray:
        import torch

        tokens = self._tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        tokens = tokens.to(self.hardware.device)
        with torch.inference_mode():
            states = self._network(**tokens).last_hidden_state.float()
        return (states * tokens.attention_mask[:, :, None]).sum(dim=1).cpu().numpy()

    @cached_property
    def _network(self) -> Any:
        return load_network("AutoModel", self.checkpoint, self.hardware)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)
