"""`Featuriser`: how a model reads one kind of input, in training and afterwards."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.windows import Window
from cbmlab.data.inputs import Inputs
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.errors import InputError
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.local.readout import Readout
from cbmlab.models.parts import Part, by_kind, one_of
from cbmlab.models.tuning.network import TunedEncoder, TunedNetwork
from cbmlab.storage import PathLike

READOUTS = by_kind(Readout, PartReadout)


class Need(Enum):
    """What a method may need of its inputs, beyond their features."""

    PATCHES = auto()  # its encoder is then a `PatchEncoder`
    TEXT_ENCODER = auto()  # that shares the features' space
    NETWORK = auto()  # a backbone that the method tunes in its own way
    TUNING = auto()  # a backbone whose layers can be unfrozen, pre-trained or resized
    ANNOTATOR = auto()


@dataclass(frozen=True)
class Backbone:
    """The network that a model is to be trained on."""

    name: str
    image_size: int | None = None
    reads_patches: bool = False


@dataclass(frozen=True, eq=False)
class Featuriser(Part):
    """Its `kind` is that of the `Inputs` that it reads."""

    offers: ClassVar[frozenset[Need]] = frozenset()
    has_network: ClassVar[bool] = True  # so a study encodes its inputs once, before the jobs

    # Between a local model's patches and its concept layer.
    readout: Annotated[Readout | PartReadout, one_of(READOUTS)] | None = field(
        default=None, kw_only=True
    )
    network: TunedNetwork | None = field(default=None, kw_only=True)

    @classmethod
    @abstractmethod
    def backbone_name(cls, chosen: str | None) -> str | None:
        """From the user's choice. None leaves it to the method."""

    @classmethod
    @abstractmethod
    def new_encoder(cls, inputs: Any, backbone: Backbone, compute: Compute) -> Encoder:
        """To train with."""

    @classmethod
    def trained(cls, inputs: Any, encoder: Any) -> Self:
        """With what it must remember of the training inputs, and of the encoder as it ended."""
        return cls()

    @abstractmethod
    def open_encoder(
        self, provenance: Mapping[str, Any], compute: Compute, folder: PathLike | None
    ) -> Encoder:
        """As it was in training. `folder` holds its files, unless the hub does."""

    @abstractmethod
    def parse(self, given: Any) -> Inputs[Any]:
        """What a user hands to a model in place of a data set: one item, or several."""

    def as_in_training(self, inputs: Any) -> Inputs[Any]:
        return inputs

    def read(self, given: Any) -> Inputs[Any]:
        given = given.inputs if isinstance(given, Dataset) else given
        inputs = given if isinstance(given, Inputs) else self.parse(given)
        if not inputs:
            raise InputError(f"No {self.kind} were given.")
        if inputs.kind != self.kind:
            raise InputError(
                f"This model reads {self.kind}, and was given {inputs.kind}. Give it the kind of "
                "input that it learned from."
            )
        return self.as_in_training(inputs)

    def __call__(self, encoder: Encoder, inputs: Inputs[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The encoder's features, and what the concept layer reads. Only a readout parts them."""
        features = self.source_of_features(encoder).embed(inputs)
        if self.readout is None:
            return features, features
        patches = cast(PatchEncoder, encoder)
        return features, np.hstack([reader(patches, inputs.images) for reader in self.readers])

    @property
    def readers(self) -> list[Readout | PartReadout | TunedNetwork]:
        """Those that it has. They read patches, and can say where."""
        return [reader for reader in (self.readout, self.network) if reader is not None]

    def source_of_features(self, encoder: Encoder) -> Encoder:
        """The frozen backbone, unless a tuned network has taken its place."""
        if self.network is None or self.readout is not None:
            return encoder
        return TunedEncoder(self.network, cast(PatchEncoder, encoder), encoder.hardware)

    def out_of_range(self, inputs: Inputs[Any]) -> np.ndarray:
        """A mask of the inputs in which it can see nothing. It warns of them."""
        return np.zeros(len(inputs), dtype=bool)

    @property
    def window(self) -> Window | None:
        return None
