"""Training a backbone's last layers, without running the frozen ones again."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from cbmlab.console import progress
from cbmlab.data.images.refs import ImageRef
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.hardware import Halving
from cbmlab.encoders.preparation import Prepared
from cbmlab.errors import InputError
from cbmlab.futures import ahead, in_batches

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_BLOCK_NAMES = ("Layer", "Block")
_JITTER, _NOISE = 0.1, 3.0  # a share of brightness and contrast; grey levels


class FineTuner:
    """From rows of `images` to features, through layers that learn.

    `layers` counts convolutions from the end, or a transformer's layers; whole blocks learn. The
    input of the first such block is kept on disk. To use it, the network runs on one image and
    that block is handed the kept rows instead, which needs no knowledge of the architecture.
    """

    def __init__(
        self,
        encoder: ImageEncoder,
        images: Sequence[ImageRef],
        layers: int | Literal["all"],
        augment: bool,
        seed: int,
    ) -> None:
        self.encoder, self.images, self.augment = encoder, images, augment
        self._rng = np.random.default_rng(seed)
        self._in_parts = Halving()
        self._best = dict[str, np.ndarray]()
        self._network = encoder.load("float32").requires_grad_(False)
        self._one_image = encoder.inputs(encoder.feed(images[:1]))
        called = self._modules_in_order()
        self._entry = None if layers == "all" else self._first_block(called, layers)
        self._learning = called[0 if self._entry is None else called.index(self._entry) :]
        self.parameters = list(dict.fromkeys(p for m in self._learning for p in m.parameters()))
        self._kept = self._frozen_outputs() if not augment and self._can_replay() else None
        for parameter in self.parameters:
            parameter.requires_grad_()

    def __call__(self, rows: "Tensor") -> "Tensor":
        """In training mode if gradients are on."""
        import torch

        if torch.is_grad_enabled():
            return self._features(rows.tolist(), training=True)
        batches = in_batches(rows.tolist(), self.encoder.batch_size)
        return torch.cat([part for batch in batches for part in self._evaluated(batch)])

    def keep(self) -> None:
        """Remember the present weights, and the running statistics that go with them."""
        learning = {id(t) for m in self._learning for t in (*m.parameters(), *m.buffers())}
        self._best = {
            name: tensor.detach().cpu().numpy().copy()
            for name, tensor in self._network.state_dict(keep_vars=True).items()
            if id(tensor) in learning and tensor.is_floating_point()
        }

    def kept_encoder(self) -> ImageEncoder:
        return self.encoder.with_weights(self._best)

    def _evaluated(self, rows: list[int]) -> Iterator["Tensor"]:
        return self._in_parts(lambda part: self._features(rows[part], training=False), len(rows))

    def _features(self, rows: list[int], training: bool) -> "Tensor":
        import torch
        from torch.nn.modules.batchnorm import _BatchNorm

        # Dropout stays off, so that the seed alone decides the result.
        for module in self._learning:
            if isinstance(module, _BatchNorm):
                module.train(training and len(rows) > 1)
        hardware = self.encoder.hardware
        half = hardware.precision == "bfloat16"
        with torch.autocast(hardware.device.partition(":")[0], torch.bfloat16, enabled=half):
            if self._kept is not None:
                return self._replay(self._kept[rows])
            return self.encoder.features(self._network, self._inputs(rows, training))

    def _inputs(self, rows: list[int], training: bool) -> Any:
        images = [self.images[row] for row in rows]
        if not (training and self.augment):
            return self.encoder.inputs(self.encoder.feed(images))

        def prepare(image_and_rng: tuple[ImageRef, np.random.Generator]) -> Prepared:
            image, rng = image_and_rng
            return self.encoder.prepare(_augmented(image.load(), rng))

        # Each image has a generator of its own, so that the threads' order changes nothing.
        each = zip(images, self._rng.spawn(len(rows)), strict=True)
        return self.encoder.inputs(ahead(prepare, each))

    def _replay(self, kept: np.ndarray) -> "Tensor":
        import torch

        values = torch.tensor(kept, device=self.encoder.hardware.device).float()
        if self._entry is None:
            return self.encoder.features(self._network, {"pixel_values": values})
        with self._entry.register_forward_pre_hook(lambda _, given: (values, *given[1:])):
            return self.encoder.features(self._network, self._one_image)

    def _record(self, inputs: Any) -> np.ndarray:
        """What `_replay` needs for these images."""
        seen = [inputs["pixel_values"]]
        if self._entry is not None:
            with self._entry.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
                self.encoder.features(self._network, inputs)
        return seen[-1].half().cpu().numpy()

    def _record_part(self, batch: Sequence[Prepared], rows: slice) -> np.ndarray:
        return self._record(self.encoder.inputs(batch[rows]))

    def _can_replay(self) -> bool:
        """Not if the later layers depend on more than the block's input."""
        import torch

        inputs = self.encoder.inputs(self.encoder.feed(self.images[-3:]))
        direct = self.encoder.features(self._network, inputs)
        try:
            replayed = self._replay(self._record(inputs))
        except (RuntimeError, IndexError, TypeError):
            return False
        close = 0.01 * float(direct.abs().max())
        return replayed.shape == direct.shape and torch.allclose(replayed, direct, atol=close)

    def _frozen_outputs(self) -> np.ndarray:
        size = self.encoder.batch_size
        with (
            tempfile.TemporaryFile() as file,
            progress("Running the frozen layers", len(self.images)) as advance,
        ):
            for batch in in_batches(self.encoder.feed(self.images), size):
                record = partial(self._record_part, batch)
                for kept in self._in_parts(record, len(batch)):
                    file.write(kept.tobytes())
                    advance(len(kept))
            file.flush()
            return np.memmap(file, kept.dtype, "r", shape=(len(self.images), *kept.shape[1:]))

    def _modules_in_order(self) -> list["Module"]:
        """As an image passes through them, which leaves out a text tower."""
        called: dict[Module, None] = {}
        with ExitStack() as hooks:
            for module in self._network.modules():
                hooks.enter_context(
                    module.register_forward_pre_hook(lambda m, _: called.setdefault(m))
                )
            self.encoder.features(self._network, self._one_image)
        return list(called)

    def _first_block(self, called: list["Module"], layers: int) -> "Module | None":
        """None if there are fewer layers than that, so that everything learns."""
        from torch import nn

        rows = (m for m in self._network.modules() if isinstance(m, nn.ModuleList | nn.Sequential))
        blocks = {m for row in rows for m in row if type(m).__name__.endswith(_BLOCK_NAMES)}
        blocks -= {inner for block in blocks for inner in list(block.modules())[1:]}
        if not blocks.intersection(called):
            raise InputError(
                f"cbmlab finds no layers to count in '{self.encoder.checkpoint.name}'. "
                "Use unfreeze=all."
            )
        for block in (module for module in reversed(called) if module in blocks):
            layers -= sum(isinstance(module, nn.Conv2d) for module in block.modules()) or 1
            if layers <= 0:
                return block
        return None


def _augmented(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Hues stay as they are, since many concepts are colours."""
    image = ImageOps.mirror(image) if rng.random() < 0.5 else image
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = enhancer(image).enhance(rng.uniform(1 - _JITTER, 1 + _JITTER))
    noise = _NOISE * rng.standard_normal((image.height, image.width, 3), np.float32)
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))
