"""Embeddings of images and, for CLIP and SigLIP, of texts in the same space."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cbmlab.cache import VectorCache
from cbmlab.data.dataset import Dataset, content_hash, images_of
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef, Size, check_images
from cbmlab.encoders import timm_resnets
from cbmlab.encoders.adjustments import Adjustments, needed_adjustments
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    find_checkpoint,
    identity,
    known_revision,
    load_image_processor,
    load_network,
    load_part,
    shared,
)
from cbmlab.encoders.hardware import Compute, Halving, Hardware, as_compute
from cbmlab.encoders.screening import pooled, screen
from cbmlab.errors import InputError
from cbmlab.storage import PathLike

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_SIGLIP_TYPES = ("siglip", "siglip2")
_IMAGE_TEXT_TYPES = ("clip", "metaclip_2", *_SIGLIP_TYPES)
_ANY_SIZE_TYPES = ("resnet", "convnext", "convnextv2", "regnet", timm_resnets.MODEL_TYPE)
_TEXT_BATCH = 16


class ImageBatch(NamedTuple):
    images: Sequence[ImageRef]
    inputs: Any  # their tensors, not yet on the device


class ImageEncoder:
    """A pretrained network behind the cache. Its weights load only when something is missing."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        hardware: Hardware,
        image_size: int | None = None,
        adjustments: Adjustments | None = None,
        tuned: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        if image_size is not None and checkpoint.model_type not in _ANY_SIZE_TYPES:
            raise InputError(
                f"'{checkpoint.name}' is a {checkpoint.model_type} model, which takes images of "
                "one size. Leave out image_size, or use a convolutional backbone such as ResNet."
            )
        self.checkpoint = checkpoint
        self.hardware = hardware
        self.image_size = image_size
        self.adjustments = adjustments or Adjustments()
        self.tuned = dict(sorted((tuned or {}).items()))  # in place of the checkpoint's own
        self.needs_screening = False  # a saved model's backbone is taken as it is
        self._in_parts = Halving()

    def with_weights(self, tuned: Mapping[str, np.ndarray]) -> "ImageEncoder":
        tuned = {**self.tuned, **tuned}
        return ImageEncoder(
            self.checkpoint, self.hardware, self.image_size, self.adjustments, tuned
        )

    @property
    def provenance(self) -> dict[str, Any]:
        return identity(self.checkpoint, self.hardware) | self._changes | self.adjustments.in_use

    @property
    def batch_size(self) -> int:
        return self.hardware.batch_size * max(1, (224 // (self.image_size or 224)) ** 2)

    @property
    def reads_text(self) -> bool:
        return self.checkpoint.model_type in _IMAGE_TEXT_TYPES

    @property
    def has_patches(self) -> bool:
        """Convolutional and hierarchical networks have stages, each with a grid of its own."""
        return (
            self.checkpoint.model_type != timm_resnets.MODEL_TYPE
            and isinstance(getattr(self._config, "patch_size", None), int)
            and not hasattr(self._config, "depths")
            and self._blank_input.ndim == 4
        )

    def embed(self, inputs: Sequence[ImageRef]) -> np.ndarray:
        """Unnormalised embeddings, (n_images, width)."""
        return in_order(self.stream_images(inputs))

    def stream_images(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        """Each image's position and embedding, in any order, with none of them held."""
        return self._streamed(images, self.cache(input="image", decoding=DECODING_VERSION))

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
        if recipe["input"] != "text":
            recipe |= self.adjustments.in_use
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
        return self.preprocessed(images).to(self.hardware.device)

    def preprocessed(self, images: Sequence[Image.Image]) -> Any:
        if self.adjustments.uncropped:
            height, width = self._blank_input.shape[-2:]
            return self._squeezed(images, (width, height))
        return self._image_processor(images, return_tensors="pt")

    def batch_of(self, images: Sequence[ImageRef]) -> ImageBatch:
        """One at a time, so that a thread holds only one image at its full size."""
        return ImageBatch(
            images, concatenated([self.preprocessed([image.load()]) for image in images])
        )

    def features(self, network: Any, inputs: Any) -> Any:
        """(n_images, width), as a tensor."""
        return self._pooled(_image_output(network, inputs))

    @cached_property
    def _changes(self) -> dict[str, Any]:
        """How this encoder differs from its checkpoint."""
        tuned = self.tuned and content_hash(list(self.tuned), *self.tuned.values())
        changes = {"image_size": self.image_size, "tuned": tuned}
        return {key: value for key, value in changes.items() if value}

    def _squeezed(self, images: Sequence[Image.Image], size: Size) -> Any:
        resized = [image.resize(size, Image.Resampling.BICUBIC) for image in images]
        return self._image_processor(
            resized, do_resize=False, do_center_crop=False, return_tensors="pt"
        )

    def _pooled(self, output: Any) -> Any:
        return pooled(output, self.adjustments.mean_pooled)

    def _spelling(self, text: str) -> str:
        """SigLIP was trained on lower case, and deletes hyphens, joining the words around them."""
        text = text.lower().replace("_", " ")
        if self.checkpoint.model_type in _SIGLIP_TYPES:
            text = text.replace("-", " ")
        return " ".join(text.split())

    def _streamed(
        self, images: Sequence[ImageRef], cache: VectorCache
    ) -> Iterator[tuple[int, np.ndarray]]:
        def prepare(rows: list[int]) -> ImageBatch:
            return self.batch_of([images[row] for row in rows])

        try:
            yield from cache.stream(
                [image.digest() for image in images],
                self._encode_images,
                check=lambda _: self._screen(),
                prepare=prepare,
                batch_size=self.batch_size,
                task="Encoding images",
            )
        except InputError:
            check_images(images)  # only now, or every image would be decoded twice
            raise

    def _screen(self) -> None:
        def output_for(pictures: Sequence[Image.Image]) -> Any:
            return self._output(self.preprocessed(pictures), slice(None))

        _ = self._image_processor  # loaded before threads ask for it
        passed = self.cache(input="screening")
        if self.needs_screening and not passed.read_bytes(["passed"]):
            screen(output_for, self._pooled, self.checkpoint)
            passed.write_bytes({"passed": b"yes"})

    def _encode_images(self, batch: ImageBatch) -> np.ndarray:
        parts = self._in_parts(
            lambda rows: self._pooled(self._output(batch.inputs, rows)), len(batch.images)
        )
        return np.concatenate([part.cpu().numpy() for part in parts])

    def _output(self, inputs: Any, rows: slice) -> Any:
        import torch

        network = self._network
        some = sliced(inputs, rows).to(device=self.hardware.device, dtype=network.dtype)
        with torch.inference_mode():
            return _image_output(network, some)

    def _encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        import torch

        # SigLIP pools the last position, padding or not: it needs its trained length and no mask.
        tokens = self._tokenizer(
            texts, padding="max_length", max_length=self._text_length, return_tensors="pt"
        )
        forward = self._network.get_text_features
        with torch.inference_mode():
            return pooled(forward(tokens.input_ids.to(self.hardware.device))).cpu().numpy()

    @property
    def _text_length(self) -> int:
        return int(self._network.config.text_config.max_position_embeddings)

    @cached_property
    def _network(self) -> Any:
        return self.load(self.hardware.precision)

    @cached_property
    def _config(self) -> Any:
        config = load_part("AutoConfig", self.checkpoint)
        return getattr(config, "vision_config", config)

    @cached_property
    def _image_processor(self) -> Any:
        return load_image_processor(self.checkpoint, self.image_size)

    @cached_property
    def _blank_input(self) -> Any:
        """Its shape shows the size that the preprocessor gives images."""
        return self._image_processor([Image.new("RGB", (64, 64))], return_tensors="pt").pixel_values

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)


def open_encoder(
    name: PathLike,
    compute: Compute,
    revision: str | None = None,
    image_size: int | None = None,
    adjustments: Adjustments | None = None,
) -> ImageEncoder:
    """An encoder, shared with whoever already holds the same one so that weights load once.

    A saved model gives its own `revision` and `adjustments`.
    """
    checkpoint = find_checkpoint(name, revision)
    adjustments = adjustments or needed_adjustments(checkpoint)
    encoder = shared(ImageEncoder, checkpoint, compute.hardware(), image_size, adjustments)
    encoder.needs_screening |= revision is None
    return encoder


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
    return open_encoder(backbone, as_compute(device)).embed(images_of(data))


def concatenated(inputs: Sequence[Any]) -> Any:
    """A preprocessor's outputs, as if it had been given all their images at once."""
    import torch

    first = inputs[0]
    return type(first)({name: torch.cat([own[name] for own in inputs]) for name in first})


def sliced(inputs: Any, rows: slice) -> Any:
    """A preprocessor's outputs, for some of its images."""
    return type(inputs)({name: values[rows] for name, values in inputs.items()})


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


def _image_output(network: Any, inputs: Any) -> Any:
    return getattr(network, "get_image_features", network)(**inputs)
