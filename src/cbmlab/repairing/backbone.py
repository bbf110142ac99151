"""The network under a repair, and whether its patches are read."""

from dataclasses import replace

from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.encoder import DEFAULT_MODEL
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.errors import InputError
from cbmlab.pipeline import steps
from cbmlab.pipeline.spec import ModelSpec
from cbmlab.repairing.retraining import RepairOptions


def set_up_repair(
    spec: ModelSpec, data: Dataset, given: Annotations | None, device: str | None
) -> steps.Setup:
    """A similarity model that the user chose stays the backbone, so no other is downloaded."""
    assert isinstance(spec.options, RepairOptions)
    if not (spec.options.patches and data.has_images):
        return steps.set_up(spec, data, given, device)
    if spec.backbone is None and spec.resolved(given).backbone == DEFAULT_MODEL:
        spec = replace(spec, backbone=DEFAULT_PATCH_MODEL)
    setup = steps.set_up(spec, data, given, device)
    assert setup.spec.backbone is not None
    try:
        return replace(setup, encoder=open_patch_encoder(setup.spec.backbone, device))
    except InputError:  # it has no grid of patches, and its embedding will do
        return setup
