"""A method's backbone: its size of image, and its pre-training on the class labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from cbmlab.console import say
from cbmlab.data.dataset import content_hash
from cbmlab.data.images import DECODING_VERSION
from cbmlab.encoders.encoder import Encoder
from cbmlab.encoders.fine_tuning import Tail
from cbmlab.models.method import Lesson
from cbmlab.models.train_loop import Schedule, descend
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor


class BackboneOptions(Options):
    image_size: int | None = Field(default=None, ge=16)
    pretrain: int = Field(
        default=0, ge=0
    )  # epochs of training the whole backbone on the class labels
    pretrain_lr: float = Field(default=3e-4, gt=0)
    augment: bool = False  # wherever the backbone learns


def pretrained_on_classes(lesson: Lesson, options: BackboneOptions) -> Encoder:
    """Cached, and the same for every seed and method, like the paper's one ResNet for CUB."""
    import safetensors.numpy

    cache = lesson.encoder.cache(input="pre-training", decoding=DECODING_VERSION)
    key = content_hash(
        [image.digest() for image in lesson.images],
        lesson.classes,
        lesson.train,
        (options.pretrain, options.pretrain_lr, options.augment),
    )
    if stored := cache.read_bytes([key]):
        return lesson.encoder.with_weights(safetensors.numpy.load(stored[key]))
    say("Pre-training the backbone on the class labels")
    encoder = _classifier(replace(lesson, seed=0), options)
    cache.write_bytes({key: safetensors.numpy.save(encoder.tuned)})
    return encoder


def _classifier(lesson: Lesson, options: BackboneOptions) -> Encoder:
    from torch.nn.functional import cross_entropy, linear

    tail = Tail(lesson.encoder, lesson.images, "all", options.augment, lesson.seed)
    mean, spread = lesson.centre_and_size()
    centre, classes = lesson.tensor(mean), lesson.tensor(lesson.classes)
    shape = len(lesson.class_names), len(mean)
    head = [lesson.parameter(np.zeros(shape)), lesson.parameter(np.zeros(shape[0]))]

    def loss(rows: "Tensor") -> "Tensor":
        return cross_entropy(linear((tail(rows) - centre) / spread, *head), classes[rows])

    schedule = Schedule(lr=options.pretrain_lr, weight_decay=0.01, epochs=options.pretrain)
    descend(head, loss, lesson, schedule, tail=tail)
    return tail.kept_encoder()
