"""Frozen embeddings of images and, for CLIP and SigLIP, of texts in the same space."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cbmlab.data.dataset import Dataset, images_of
from cbmlab.data.images import DECODING_VERSION, ImageRef, check_images
from cbmlab.encoders.cache import VectorCache
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    find_checkpoint,
    identity,
    load_network,
    load_part,
)
from cbmlab.encoders.hardware import Hardware, choose_hardware
from cbmlab.errors import InputError
from cbmlab.storage import PathLike

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_SIGLIP_TYPES = ("siglip", "siglip2")
_IMAGE_TEXT_TYPES = ("clip", *_SIGLIP_TYPES)
_TEXT_BATCH = 16
_in_use: WeakValueDictionary[tuple[Checkpoint, Hardware], "Encoder"] = WeakValueDictionary()


class Encoder:
    """A pretrained network behind the cache. Its weights load only when something is missing."""

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        self.checkpoint, self.hardware = checkpoint, hardware

    @property
    def provenance(self) -> dict[str, str]:
        return identity(self.checkpoint, self.hardware)

    @property
    def reads_text(self) -> bool:
        return self.checkpoint.model_type in _IMAGE_TEXT_TYPES

    def embed_images(self, images: Sequence[ImageRef]) -> np.ndarray:
        """Unnormalised embeddings, (n_images, width)."""
        return in_order(self.stream_images(images))

    def stream_images(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        """Each image's position and embedding, in any order, with none of them held."""
        return self._cache(input="image", decoding=DECODING_VERSION).stream(
            [image.digest() for image in images],
            lambda rows: self._encode_images([images[row] for row in rows]),
            check=lambda rows: check_images([images[row] for row in rows]),
            batch_size=self.hardware.batch_size,
            task="Encoding images",
        )

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unnormalised embeddings, (n_texts, width)."""
        if not self.reads_text:
            raise InputError(
                f"'{self.checkpoint.name}' is a {self.checkpoint.model_type} model, which cannot "
                "compare images with text. Use a CLIP or SigLIP model."
            )
        keys = [self._spelling(text) for text in texts]
        vectors = self._cache(input="text").stream(
            keys,
            lambda rows: self._encode_texts([keys[row] for row in rows]),
            check=lambda rows: check_lengths(
                [keys[row] for row in rows], self._tokenizer, self._text_length, self.checkpoint
            ),
            batch_size=_TEXT_BATCH,
            task="Encoding prompts",
        )
        return in_order(vectors)

    def _cache(self, **recipe: object) -> VectorCache:
        return VectorCache(
            {"revision": self.checkpoint.revision, "precision": self.hardware.precision, **recipe}
        )

    def _spelling(self, text: str) -> str:
        """SigLIP was trained on lower case, and deletes hyphens, joining the words around them."""
        text = text.lower().replace("_", " ")
        if self.checkpoint.model_type in _SIGLIP_TYPES:
            text = text.replace("-", " ")
        return " ".join(text.split())

    def _encode_images(self, images: Sequence[ImageRef]) -> np.ndarray:
        inputs = self._image_processor([image.load() for image in images], return_tensors="pt")
        inputs = inputs.to(device=self.hardware.device, dtype=self._network.dtype)
        forward = self._network.get_image_features if self.reads_text else self._network
        return _pooled(forward, inputs)

    def _encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        # SigLIP pools the last position, padding or not: it needs its trained length and no mask.
        tokens = self._tokenizer(
            texts, padding="max_length", max_length=self._text_length, return_tensors="pt"
        )
        inputs = {"input_ids": tokens.input_ids.to(self.hardware.device)}
        return _pooled(self._network.get_text_features, inputs)

    @property
    def _text_length(self) -> int:
        return int(self._network.config.text_config.max_position_embeddings)

    @cached_property
    def _network(self) -> Any:
        return load_network("AutoModel", self.checkpoint, self.hardware)

    @cached_property
    def _image_processor(self) -> Any:
        return load_part("AutoImageProcessor", self.checkpoint, backend="pil")

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)


def open_encoder(name: PathLike, device: str | None, revision: str | None = None) -> Encoder:
    """An encoder, shared with whoever already holds the same one so that weights load once."""
    checkpoint, hardware = find_checkpoint(name, revision), choose_hardware(device)
    return _in_use.setdefault((checkpoint, hardware), Encoder(checkpoint, hardware))


def embed(
    data: Dataset | Iterable[object],
    backbone: PathLike = DEFAULT_MODEL,
    *,
    device: str | None = None,
) -> np.ndarray:
    """Cached, unnormalised features of a data set, paths or PIL images: (n_images, width).

    `backbone` is a transformers vision, CLIP or SigLIP model, by hub name or folder.
    """
    return open_encoder(backbone, device).embed_images(images_of(data))


def in_order(vectors: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
    return np.stack([vector for _, vector in sorted(vectors, key=lambda found: found[0])])


def check_lengths(texts: Sequence[str], tokenizer: Any, most: int, checkpoint: Checkpoint) -> None:
    """A prompt is never cut to fit."""
    for text, tokens in zip(texts, tokenizer(list(texts), verbose=False).input_ids, strict=True):
        if len(tokens) > most:
            raise InputError(
                f"The prompt '{text}' has {len(tokens)} tokens, and '{checkpoint.name}' reads at "
                f"most {most}. Shorten it."
            )


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def _pooled(forward: Any, inputs: Any) -> np.ndarray:
    """The network's own pooled output, else its first token."""
    import torch

    with torch.inference_mode():
        output = forward(**inputs)
    pooled = getattr(output, "pooler_output", None)
    if pooled is None:
        pooled = output.last_hidden_state[:, 0]
    return pooled.flatten(1).float().cpu().numpy()
