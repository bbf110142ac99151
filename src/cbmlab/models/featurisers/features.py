"""Reading features that the user computed, which needs no backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cbmlab.data.features import FeatureRow, FeatureRows, is_numeric
from cbmlab.data.images.refs import as_image_refs
from cbmlab.data.inputs import Images, Inputs
from cbmlab.encoders.hardware import Compute, Hardware
from cbmlab.errors import InputError
from cbmlab.models.featurisers.base import Backbone, Featuriser
from cbmlab.readers.sources.feature_files import read_features
from cbmlab.storage import PathLike

_NAME = "the given features"  # in place of a backbone's


@dataclass
class GivenFeatures:
    """The `Encoder` that hands them on."""

    width: int
    hardware: Hardware
    checkpoint = None

    @property
    def provenance(self) -> dict[str, Any]:
        return {"model": _NAME, "revision": "none", "precision": "float32", "width": self.width}

    def embed(self, inputs: Sequence[FeatureRow]) -> np.ndarray:
        if other_widths := {len(row.vector) for row in inputs} - {self.width}:
            raise InputError(
                f"This model reads {self.width} features, and was given {min(other_widths)}. Give "
                "it features that were computed as those for its training were."
            )
        return np.array([row.vector for row in inputs])


@dataclass(frozen=True, eq=False)
class GivenFeaturiser(Featuriser):
    kind = FeatureRows.kind
    has_network = False

    columns: tuple[str, ...] | None  # their names, if they came from a frame

    @classmethod
    def backbone_name(cls, chosen: str | None) -> str:
        if chosen not in (None, _NAME):
            raise InputError(f"The features take the place of '{chosen}'. Give one of the two.")
        return _NAME

    @classmethod
    def new_encoder(
        cls, inputs: FeatureRows, backbone: Backbone, compute: Compute
    ) -> GivenFeatures:
        return GivenFeatures(len(inputs[0].vector), compute.hardware())

    @classmethod
    def trained(cls, inputs: FeatureRows, encoder: GivenFeatures) -> Self:
        return cls(inputs[0].columns)

    def open_encoder(
        self, provenance: Mapping[str, Any], compute: Compute, folder: PathLike | None
    ) -> GivenFeatures:
        return GivenFeatures(provenance["width"], compute.hardware())

    def parse(self, given: Any) -> Inputs[Any]:
        if is_numeric(given):
            return FeatureRows(read_features(given).rows)
        rows = given if isinstance(given, list | tuple) else [given]
        if all(isinstance(row, FeatureRow) for row in rows):
            return FeatureRows(tuple(rows))
        return Images(as_image_refs(given))  # so that the error can say what they are

    def as_in_training(self, inputs: FeatureRows) -> FeatureRows:
        return inputs if self.columns is None else inputs.in_columns(self.columns)
