"""Embeddings of images and, for CLIP and SigLIP, of texts in the same space."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from PIL import Image

from cbmlab.data.dataset import Dataset, content_hash, images_of
from cbmlab.data.features import FeatureRow
from cbmlab.data.images import DECODING_VERSION, ImageRef, check_images
from cbmlab.encoders import timm_resnets
from cbmlab.encoders.cache import VectorCache
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    find_checkpoint,
    identity,
    known_revision,
    load_image_processor,
    load_network,
    load_part,
)
from cbmlab.encoders.hardware import Hardware, choose_hardware
from cbmlab.errors import InputError
from cbmlab.storage import PathLike

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_SIGLIP_TYPES = ("siglip", "siglip2")
_IMAGE_TEXT_TYPES = ("clip", *_SIGLIP_TYPES)
_ANY_SIZE_TYPES = ("resnet", "convnext", "convnextv2", "regnet", timm_resnets.MODEL_TYPE)
_TEXT_BATCH = 16
_in_use: WeakValueDictionary[tuple[object, ...], "Encoder"] = WeakValueDictionary()


class Encoder:
    """A pretrained network behind the cache. Its weights load only when something is missing."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        hardware: Hardware,
        image_size: int | None = None,
        tuned: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if image_size is not None and checkpoint.model_type not in _ANY_SIZE_TYPES:
            raise InputError(
                f"'{checkpoint.name}' is a {checkpoint.model_type} model, which takes images of "
                "one size. Leave out image_size, or use a convolutional backbone such as ResNet."
            )
        self.checkpoint, self.hardware, self.image_size = checkpoint, hardware, image_size
        self.tuned = dict(sorted((tuned or {}).items()))  # in place of the checkpoint's own

    def with_weights(self, tuned: Mapping[str, np.ndarray]) -> "Encoder":
        return Encoder(self.checkpoint, self.hardware, self.image_size, {**self.tuned, **tuned})

    @property
    def provenance(self) -> dict[str, Any]:
        return identity(self.checkpoint, self.hardware) | self._changes

    @property
    def batch_size(self) -> int:
        return self.hardware.batch_size * max(1, (224 // (self.image_size or 224)) ** 2)

    @property
    def reads_text(self) -> bool:
        return self.checkpoint.model_type in _IMAGE_TEXT_TYPES

    def embed_images(self, images: Sequence[ImageRef]) -> np.ndarray:
        """Unnormalised embeddings, (n_images, width)."""
        return in_order(self.stream_images(images))

    def stream_images(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        """Each image's position and embedding, in any order, with none of them held."""
        if any(isinstance(image, FeatureRow) for image in images[:1]):
            raise InputError(f"'{self.checkpoint.name}' reads images. Leave out --features.")
        return self.cache(input="image", decoding=DECODING_VERSION).stream(
            [image.digest() for image in images],
            lambda rows: self._encode_images([images[row] for row in rows]),
            check=lambda rows: check_images([images[row] for row in rows]),
            batch_size=self.batch_size,
            task="Encoding images",
        )

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unnormalised embeddings, (n_texts, width)."""
        self.check_reads_text()
        keys = [self._spelling(text) for text in texts]
        vectors = self.cache(input="text").stream(
            keys,
            lambda rows: self._encode_texts([keys[row] for row in rows]),
            check=lambda rows: check_lengths(
                [keys[row] for row in rows], self._tokenizer, self._text_length, self.checkpoint
            ),
            batch_size=_TEXT_BATCH,
            task="Encoding prompts",
        )
        return in_order(vectors)

    def check_reads_text(self) -> None:
        if not self.reads_text:
            raise InputError(
                f"'{self.checkpoint.name}' is a {self.checkpoint.model_type} model, which cannot "
                "compare images with text. Use a CLIP or SigLIP model."
            )

    def cache(self, **recipe: object) -> VectorCache:
        known = {"revision": self.checkpoint.revision, "precision": self.hardware.precision}
        return VectorCache(known | self._changes | recipe)

    def load(self, precision: str) -> Any:
        """A copy of the network that nobody else holds."""
        import torch

        hardware = replace(self.hardware, precision=precision)
        network = load_network("AutoModel", self.checkpoint, hardware)
        tuned = {name: torch.tensor(values) for name, values in self.tuned.items()}
        if network.load_state_dict(tuned, strict=False).unexpected_keys:
            raise InputError(f"The fine-tuned weights don't fit '{self.checkpoint.name}'.")
        return network

    def inputs(self, images: Sequence[Image.Image]) -> Any:
        return self._image_processor(images, return_tensors="pt").to(self.hardware.device)

    def features(self, network: Any, inputs: Any) -> Any:
        """(n_images, width), as a tensor."""
        return _pooled((network.get_image_features if self.reads_text else network)(**inputs))

    @cached_property
    def _changes(self) -> dict[str, Any]:
        """How this encoder differs from its checkpoint."""
        tuned = self.tuned and content_hash(list(self.tuned), *self.tuned.values())
        changes = {"image_size": self.image_size, "tuned": tuned}
        return {key: value for key, value in changes.items() if value}

    def _spelling(self, text: str) -> str:
        """SigLIP was trained on lower case, and deletes hyphens, joining the words around them."""
        text = text.lower().replace("_", " ")
        if self.checkpoint.model_type in _SIGLIP_TYPES:
            text = text.replace("-", " ")
        return " ".join(text.split())

    def _encode_images(self, images: Sequence[ImageRef]) -> np.ndarray:
        import torch

        inputs = self.inputs([image.load() for image in images]).to(dtype=self._network.dtype)
        with torch.inference_mode():
            return self.features(self._network, inputs).cpu().numpy()

    def _encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        import torch

        # SigLIP pools the last position, padding or not: it needs its trained length and no mask.
        tokens = self._tokenizer(
            texts, padding="max_length", max_length=self._text_length, return_tensors="pt"
        )
        forward = self._network.get_text_features
        with torch.inference_mode():
            return _pooled(forward(tokens.input_ids.to(self.hardware.device))).cpu().numpy()

    @property
    def _text_length(self) -> int:
        return int(self._network.config.text_config.max_position_embeddings)

    @cached_property
    def _network(self) -> Any:
        return self.load(self.hardware.precision)

    @cached_property
    def _image_processor(self) -> Any:
        return load_image_processor(self.checkpoint, self.image_size)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)


def open_encoder(
    name: PathLike, device: str | None, revision: str | None = None, image_size: int | None = None
) -> Encoder:
    """An encoder, shared with whoever already holds the same one so that weights load once."""
    key = find_checkpoint(name, revision), choose_hardware(device), image_size
    return _in_use.setdefault(key, Encoder(*key))


def reads_text(name: str, may_download: bool) -> bool:
    """Whether a model compares images with text. One that may not be fetched is taken to."""
    if not may_download and known_revision(name) is None:
        return True
    return find_checkpoint(name).model_type in _IMAGE_TEXT_TYPES


def embed(
    data: Dataset | Iterable[object],
    backbone: PathLike = DEFAULT_MODEL,
    *,
    device: str | None = None,
) -> np.ndarray:
    """Cached, unnormalised features of a data set, paths or PIL images.

    Parameters
    ----------
    data : n images
    backbone : a transformers vision model or a timm ResNet, by hub name or folder
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present

    Returns
    -------
    (n, width) array

    Raises
    ------
    InputError : for an unreadable image, or a model that cannot be found

    Examples
    --------
    >>> len(cbmlab.embed(cbmlab.load_dataset("shapes", limit=40)))
    40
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


def _pooled(output: Any) -> Any:
    """The network's own pooled output, else its first token."""
    pooled = getattr(output, "pooler_output", None)
    if pooled is None:
        pooled = output.last_hidden_state[:, 0]
    return pooled.flatten(1).float()
