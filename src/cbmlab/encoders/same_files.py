"""Whether a backbone's folder holds the files that a model was trained on."""

import re
from collections.abc import Mapping

from cbmlab.encoders.checkpoints import Checkpoint, find_checkpoint, hash_network_files
from cbmlab.encoders.downloads import downloaded, has_weights
from cbmlab.errors import InputError, listing, warn
from cbmlab.storage import PathLike

_HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")  # a folder is recorded by its absolute path


def checked_source(
    provenance: Mapping[str, str], folder: PathLike | None, file_hashes: Mapping[str, str]
) -> PathLike:
    """Where to load a saved model's backbone from: `folder`, or else where it was in training."""
    name = folder or provenance["model"]
    checkpoint = find_checkpoint(name, provenance["revision"])
    if checkpoint.revision != provenance["revision"]:
        _check_same_files(checkpoint, provenance["model"], provenance["revision"], file_hashes)
    return name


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
        expected = hash_network_files(original)
    hashes = hash_network_files(found.folder)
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
