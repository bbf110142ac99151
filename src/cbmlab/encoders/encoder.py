"""Embeddings of images and, for CLIP and SigLIP, of texts in the same space."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind
from cbmlab.data.dataset import Dataset, content_hash, images_of
from cbmlab.data.images.loader import check_images, digests_of, each_image
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef, Size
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
from cbmlab.encoders.plain_config import plain_config
from cbmlab.encoders.preparation import Preparation, Prepared, batch_on, preparation_of, processed
from cbmlab.encoders.screening import pooled, screen
from cbmlab.encoders.transfers import fetch_later, send
from cbmlab.errors import InputError
from cbmlab.storage import PathLike

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_SIGLIP_TYPES = ("siglip", "siglip2")
_IMAGE_TEXT_TYPES = ("clip", "metaclip_2", *_SIGLIP_TYPES)
_ANY_SIZE_TYPES = ("resnet", "convnext", "convnextv2", "regnet", timm_resnets.MODEL_TYPE)
_TEXT_BATCH = 16


class FedImage(NamedTuple):
    digest: str
    prepared: Prepared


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
        self._has_run = False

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
            and self.input_size is not None
        )

    def embed(self, inputs: Sequence[ImageRef]) -> np.ndarray:
        """Unnormalised embeddings, (n_images, width)."""
        return in_order(self.stream(inputs))

    def stream(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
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

    def cache(self, kind: Kind = Kind.FEATURES, **recipe: object) -> VectorCache:
        known = {"revision": self.checkpoint.revision, "precision": self.hardware.precision}
        if recipe["input"] != "text":
            recipe |= self.adjustments.in_use
        return VectorCache(known | self._changes | recipe, kind)

    def load(self, precision: str) -> Any:
        """A copy of transformers' whole network, which nobody else holds."""
        import torch

        hardware = replace(self.hardware, precision=precision)
        network = load_network("AutoModel", self.checkpoint, hardware)
        tuned = {name: torch.tensor(values) for name, values in self.tuned.items()}
        if network.load_state_dict(tuned, strict=False).unexpected_keys:
            raise InputError(f"The fine-tuned weights don't fit '{self.checkpoint.name}'.")
        return network

    def plain_tower(self, precision: str, for_one_pass: bool = False) -> Any:
        """A copy of the image tower alone, or None if it takes transformers."""
        if self.tuned or (config := plain_config(self.checkpoint)) is None:
            return None
        from cbmlab.encoders.plain_tower import load_tower

        hardware = replace(self.hardware, precision=precision)
        return load_tower(self.checkpoint, config, hardware, for_one_pass)

    @cached_property
    def preparation(self) -> Preparation | None:
        """None if each image takes a call of the preprocessor."""
        return preparation_of(self.checkpoint, self.image_size, self._squeezes)

    @cached_property
    def input_size(self) -> Size | None:
        """That a square image gets. None if the preprocessor cuts images into patches."""
        if self.preparation is not None:
            return self.preparation.size
        shape = processed(self._image_processor, Image.new("RGB", (64, 64)))["pixel_values"].shape
        return (shape[2], shape[1]) if len(shape) == 3 else None

    def prepare(self, image: Image.Image) -> Prepared:
        """Bytes, where the device can do the rest."""
        if self.preparation is not None:
            return {"pixel_values": self.preparation.resized(image)}
        if not self._squeezes or self.input_size is None:
            return processed(self._image_processor, image)
        squeezed = image.resize(self.input_size, Image.Resampling.BICUBIC)
        return processed(self._image_processor, squeezed, do_resize=False, do_center_crop=False)

    def feed(self, images: Sequence[ImageRef]) -> Generator[Prepared, None, None]:
        """Each image prepared, by the loader."""
        _ = self.input_size  # so that no worker has to load the preprocessor
        return each_image(lambda image: self.prepare(image.load()), images)

    def inputs(self, prepared: Iterable[Prepared], dtype: Any = None) -> dict[str, "Tensor"]:
        """The network's keywords, on its device. They are float32, unless `dtype` is given."""
        import torch

        dtype = dtype or torch.float32
        inputs = batch_on(list(prepared), self.hardware.device, dtype)
        if self.preparation is None:
            return inputs
        scale, shift = self._scale_and_shift
        pixels = inputs["pixel_values"].permute(0, 3, 1, 2).contiguous()
        return {"pixel_values": torch.addcmul(shift, pixels, scale).to(dtype)}

    def features(self, network: Any, inputs: Any) -> Any:
        """(n_images, width), as a tensor."""
        return self._pooled(_image_output(network, inputs))

    @cached_property
    def _changes(self) -> dict[str, Any]:
        """How this encoder differs from its checkpoint."""
        tuned = self.tuned and content_hash(list(self.tuned), *self.tuned.values())
        changes = {"image_size": self.image_size, "tuned": tuned}
        return {key: value for key, value in changes.items() if value}

    @property
    def _squeezes(self) -> bool:
        return self.adjustments.uncropped

    @cached_property
    def _scale_and_shift(self) -> "Tensor":
        assert self.preparation is not None
        both = np.array([self.preparation.scale, self.preparation.shift])
        return send(both[..., None, None], self.hardware.device)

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
        def feed(rows: list[int]) -> Generator[FedImage, None, None]:
            with closing(self.feed([images[row] for row in rows])) as prepared:
                yield from map(FedImage, (digests[row] for row in rows), prepared)

        try:
            digests = digests_of(images)
            yield from cache.stream(
                digests,
                self._encode_images,
                check=lambda _: self._screen(),
                feed=feed,
                batch_size=self.batch_size,
                task="Encoding images",
                overlaps=self.hardware.is_fast,
            )
        except InputError:
            check_images(images)  # only now, or every image would be decoded twice
            raise

    def _screen(self) -> None:
        def output_for(pictures: Sequence[Image.Image]) -> Any:
            return self._output(list(map(self.prepare, pictures)))

        passed = self.cache(input="screening")
        if self.needs_screening and not passed.read_bytes(["passed"]):
            screen(output_for, self._pooled, self.checkpoint)
            passed.write_bytes({"passed": b"yes"})

    def _encode_images(self, batch: Sequence[FedImage]) -> Iterator[np.ndarray]:
        import torch

        prepared = [image.prepared for image in batch]
        parts = self._in_parts(lambda rows: self._pooled(self._output(prepared[rows])), len(batch))
        return fetch_later(torch.cat(list(parts)))

    def _output(self, prepared: Sequence[Prepared]) -> Any:
        import torch

        network = self._network_for_a_pass()
        with torch.inference_mode():
            return _image_output(network, self.inputs(prepared, network.dtype))

    def _network_for_a_pass(self) -> Any:
        """The first pass is often the only one, as in a prediction, so it keeps no weights."""
        if self._has_run:
            return self._network
        self._has_run = True
        return self.plain_tower(self.hardware.precision, for_one_pass=True) or self._network

    def _encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        import torch

        # SigLIP pools the last position, padding or not: it needs its trained length and no mask.
        tokens = self._tokenizer(
            texts, padding="max_length", max_length=self._text_length, return_tensors="pt"
        )
        forward = self._whole_network.get_text_features
        with torch.inference_mode():
            return pooled(forward(tokens.input_ids.to(self.hardware.device))).cpu().numpy()

    @property
    def _text_length(self) -> int:
        return int(self._whole_network.config.text_config.max_position_embeddings)

    @cached_property
    def _network(self) -> Any:
        """What reads images."""
        return self.plain_tower(self.hardware.precision) or self._whole_network

    @cached_property
    def _whole_network(self) -> Any:
        return self.load(self.hardware.precision)

    @cached_property
    def _config(self) -> Any:
        config = plain_config(self.checkpoint) or load_part("AutoConfig", self.checkpoint)
        return getattr(config, "vision_config", config)

    @cached_property
    def _image_processor(self) -> Any:
        return load_image_processor(self.checkpoint, self.image_size)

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
