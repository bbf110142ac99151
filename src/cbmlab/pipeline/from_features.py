"""Which models can be trained where features stand for the images, and why the others can't."""

from dataclasses import replace

from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_has_images
from cbmlab.encoders.given_features import GIVEN_FEATURES
from cbmlab.errors import InputError
from cbmlab.models.method import IMAGES_ALONE
from cbmlab.pipeline.spec import ModelSpec


def resolved_for_features(spec: ModelSpec, data: Dataset, given: Annotations | None) -> ModelSpec:
    """As `ModelSpec.resolved`. No network is fetched."""
    name = f"'{spec.name}'"
    instead = "Leave out --features, or use 'cbm'."
    if spec.method.reads_patches:
        check_has_images(data, f"{name} reads each image's patches, so it", instead)
    if spec.method.learns_from(spec.options) == IMAGES_ALONE:
        check_has_images(data, f"{name} names its units by its backbone's words, so it", instead)
    if spec.trains_backbone or spec.image_size:
        advice = "Leave out the options unfreeze, pretrain and image_size."
        check_has_images(data, f"Changing the backbone of {name}", advice)
    if spec.backbone not in (None, GIVEN_FEATURES):
        raise InputError(f"The features take the place of '{spec.backbone}'. Give one of the two.")
    if spec.reads_annotations and given is None:
        advice = "Give a table of any model's concept scores with --annotations."
        check_has_images(data, f"The annotator that teaches {name}", advice)
    return replace(spec, backbone=GIVEN_FEATURES, annotator=None)
