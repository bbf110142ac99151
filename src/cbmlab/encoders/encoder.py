"""Frozen embeddings of images and, for CLIP and SigLIP, of texts in the same space."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cbmlab.data.dataset import Dataset, images_of
from cbmlab.data.images import DECODING_VERSION, ImageRef, check_images
from cbmlab.encoders.cache import VectorCache
from cbmlab.encoders.checkpoints import Checkpoint, find_checkpoint, loading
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
        return {
            "model": self.checkpoint.name,
            "revision": self.checkpoint.revision,
            "precision": self.hardware.precision,
        }

    @property
    def reads_text(self) -> bool:
        return self.checkpoint.model_type in _IMAGE_TEXT_TYPES

    def embed_images(self, images: Sequence[ImageRef]) -> np.ndarray:
        """Unnormalised embeddings, (n_images, width)."""
        cache = self._cache(input="image", decoding=DECODING_VERSION)
        keys = [image.digest() for image in images]
        vectors = cache.read(keys)
        missing = {k: image for k, image in zip(keys, images, strict=True) if k not in vectors}
        if missing:
            check_images(list(missing.values()))
            batch_size = self.hardware.batch_size
            vectors |= cache.fill(missing, self._encode_images, batch_size, "Encoding images")
        return np.stack([vectors[key] for key in keys])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unnormalised embeddings, (n_texts, width)."""
        if not self.reads_text:
            raise InputError(
                f"'{self.checkpoint.name}' is a {self.checkpoint.model_type} model, which cannot "
                "compare images with text. Use a CLIP or SigLIP model."
            )
        cache = self._cache(input="text")
        keys = [self._spelling(text) for text in texts]
        vectors = cache.read(keys)
        if missing := {key: key for key in keys if key not in vectors}:
            self._check_lengths(list(missing))
            vectors |= cache.fill(missing, self._encode_texts, _TEXT_BATCH, "Encoding prompts")
        return np.stack([vectors[key] for key in keys])

    def _cache(self, **recipe: object) -> VectorCache:
        # The revision covers the weights and the preprocessor's settings.
        return VectorCache(
            {"revision": self.checkpoint.revision, "precision": self.hardware.precision, **recipe}
        )

    def _spelling(self, text: str) -> str:
        """SigLIP was trained on lower case, and deletes hyphens, joining the words around them."""
        text = text.lower().replace("_", " ")
        if self.checkpoint.model_type in _SIGLIP_TYPES:
            text = text.replace("-", " ")
        return " ".join(text.split())

    def _check_lengths(self, texts: Sequence[str]) -> None:
        for text, tokens in zip(
            texts, self._tokenizer(texts, verbose=False).input_ids, strict=True
        ):
            if len(tokens) > self._text_length:
                raise InputError(
                    f"The prompt '{text}' has {len(tokens)} tokens, and '{self.checkpoint.name}' "
                    f"reads at most {self._text_length}. Shorten it."
                )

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
        from transformers import AutoModel

        with loading(self.checkpoint):
            network, found = AutoModel.from_pretrained(
                self.checkpoint.folder,
                dtype=self.hardware.precision,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if any(key.startswith("pooler.") for key in found["missing_keys"]):
            network.pooler = None  # a classifier's checkpoint has none, so it would be random
        return network.to(self.hardware.device).eval()

    @cached_property
    def _image_processor(self) -> Any:
        from transformers import AutoImageProcessor

        with loading(self.checkpoint):
            return AutoImageProcessor.from_pretrained(
                self.checkpoint.folder, backend="pil", trust_remote_code=False
            )

    @cached_property
    def _tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with loading(self.checkpoint):
            return AutoTokenizer.from_pretrained(self.checkpoint.folder, trust_remote_code=False)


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
