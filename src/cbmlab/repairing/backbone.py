"""The network under a repair, and whether its patches are read."""

from dataclasses import replace
from typing import cast

from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.encoder import DEFAULT_MODEL, ImageEncoder
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.pipeline import steps
from cbmlab.pipeline.spec import ModelSpec
from cbmlab.repairing.retraining import RepairOptions


def set_up_repair(
    spec: ModelSpec, data: Dataset, given: Annotations | None, compute: Compute
) -> steps.Setup:
    """A similarity model that the user chose stays the backbone, so no other is downloaded."""
    assert isinstance(spec.options, RepairOptions)
    if not (spec.options.patches and data.has_images):
        return steps.set_up(spec, data, given, compute)
    if spec.backbone is None and spec.resolved(given).backbone == DEFAULT_MODEL:
        spec = replace(spec, backbone=DEFAULT_PATCH_MODEL)
    setup = steps.set_up(spec, data, given, compute)
    if not cast(ImageEncoder, setup.encoder).has_patches:
        return setup  # its embedding will do
    assert setup.spec.backbone is not None
    return replace(setup, encoder=open_patch_encoder(setup.spec.backbone, compute))
