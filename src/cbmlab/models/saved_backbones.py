"""Opening the backbone of a trained model, as it was in training."""

import re
from collections.abc import Mapping
from typing import Any

from cbmlab.encoders.adjustments import Adjustments
from cbmlab.encoders.checkpoints import Checkpoint, find_checkpoint, hash_image_files
from cbmlab.encoders.downloads import downloaded, has_weights
from cbmlab.encoders.encoder import Encoder, open_encoder
from cbmlab.encoders.given_features import GivenFeatures
from cbmlab.encoders.patches import open_patch_encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.storage import PathLike

_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")  # a folder is recorded by its absolute path


def open_backbone(
    backbone: Mapping[str, Any],
    file_hashes: Mapping[str, str],
    *,
    folder: PathLike | None,
    device: str | None,
    reads_patches: bool,
) -> Encoder:
    """`backbone` is the encoder's provenance. Models of formats 1 to 5 have no `file_hashes`."""
    if "width" in backbone:
        return GivenFeatures(backbone["width"], device)
    name = folder or backbone["model"]
    revision = backbone["revision"]
    if (checkpoint := find_checkpoint(name, revision)).revision != revision:
        _check_same_files(checkpoint, backbone["model"], revision, file_hashes)
    if reads_patches:
        return open_patch_encoder(name, device, revision)
    adjustments = Adjustments.from_provenance(backbone)
    return open_encoder(name, device, revision, backbone.get("image_size"), adjustments)


def _check_same_files(
    found: Checkpoint, name: str, revision: str, expected: Mapping[str, str]
) -> None:
    """A folder has another revision than the hub's, even where it holds the same files."""
    is_from_hub = _HUB_NAME.fullmatch(name) is not None
    if is_from_hub and not expected:
        original = downloaded(name, revision)
        if original is None or not has_weights(original):
            warn(
                f"This model has no record of its backbone's files, so '{found.name}' cannot be "
                f"checked. It must hold revision {revision} of '{name}'."
            )
            return
        expected = hash_image_files(original)
    hashes = hash_image_files(found.folder)
    changed = [
        file for file in sorted({*expected, *hashes}) if expected.get(file) != hashes.get(file)
    ]
    if not changed:
        return
    which = f" ({listing(changed)})" if expected else ""
    fix = "Restore them, or train the model again."
    if is_from_hub:
        fix = f"Get those with: hf download {name} --revision {revision} --local-dir FOLDER"
    raise InputError(
        f"The files of the backbone '{found.name}' aren't those that this model was trained "
        f"on{which}. {fix}"
    )
