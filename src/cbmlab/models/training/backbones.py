"""A method's backbone: its size of image, and its pre-training on the class labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from cbmlab.cache_folder import Kind
from cbmlab.console import say
from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import DECODING_VERSION
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.fine_tuning import FineTuner
from cbmlab.models.method import TrainingData
from cbmlab.models.training.loop import OptimiserOptions, train_loop
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


class BackboneOptions(Options):
    image_size: int | None = Field(
        default=None, ge=16, description="In pixels, for a convolutional backbone."
    )
    pretrain: int = Field(
        default=0,
        ge=0,
        description="Epochs of first training the whole backbone on the class labels.",
    )
    pretrain_lr: float = Field(
        default=3e-4, gt=0, description="The learning rate of that training."
    )
    augment: bool = Field(
        default=False, description="Flip and jitter the images wherever the backbone learns."
    )

    @property
    def trains_backbone(self) -> bool:
        return bool(self.pretrain)


def pretrained_on_classes(data: TrainingData, options: BackboneOptions) -> ImageEncoder:
    """Cached, and the same for every seed and method, like the paper's one ResNet for CUB."""
    import safetensors.numpy

    cache = data.image_encoder.cache(Kind.NETWORKS, input="pre-training", decoding=DECODING_VERSION)
    key = content_hash(
        data.inputs.digests(),
        data.classes,
        data.train,
        (options.pretrain, options.pretrain_lr, options.augment),
    )

    def compute(_: list[int]) -> list[bytes]:
        encoder = _classifier(replace(data, seed=0), options)
        return [safetensors.numpy.save(encoder.tuned)]

    ((_, weights),) = cache.stream_bytes([key], compute, before=_announce)
    return data.image_encoder.with_weights(safetensors.numpy.load(weights))


def _announce(_: list[int]) -> None:
    say("Pre-training the backbone on the class labels")


def _classifier(data: TrainingData, options: BackboneOptions) -> ImageEncoder:
    from torch.nn import functional

    tuner = FineTuner(data.image_encoder, data.inputs, "all", options.augment, data.seed)
    mean, spread = data.centre_and_size()
    centre = data.tensor(mean)
    classes = data.tensor(data.classes)
    shape = len(data.class_names), len(mean)
    head = [data.parameter(np.zeros(shape)), data.parameter(np.zeros(shape[0]))]

    def loss(rows: "Tensor") -> "Tensor":
        logits = functional.linear((tuner(rows) - centre) / spread, *head)
        return data.target.loss(functional, logits, classes[rows])

    settings = OptimiserOptions(lr=options.pretrain_lr, weight_decay=0.01, epochs=options.pretrain)
    train_loop(head, loss, data, settings, tuner=tuner)
    return tuner.kept_encoder()
