"""Which of a model's files cbmlab reads, and fetching those from Hugging Face."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cbmlab.errors import InputError
from cbmlab.names import sorted_paths

# No Python files: loading a model must not run its author's code.
_SETTINGS = ("*.json", "*.model", "*.txt", "*.jinja")
# In order of preference. transformers reads the second with weights_only, which runs no code.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WEIGHTS)


def files_in(folder: Path) -> list[Path]:
    weights = list(folder.glob("*.safetensors"))
    if not any(folder.glob(_WEIGHTS[0])):
        weights += folder.glob(_WEIGHTS[1])
    return sorted_paths(
        [*weights, *(path for pattern in _SETTINGS for path in folder.glob(pattern))]
    )


def downloaded(name: str, revision: str | None = None) -> Path | None:
    """What is there already, though another program may have fetched only a part."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if isinstance(found := try_to_load_from_cache(name, "config.json", revision=revision), str):
            return Path(found).parent
    return None


def download(name: str, revision: str | None) -> Path:
    """An earlier download is used as it is, and completed if that is possible."""
    from huggingface_hub.errors import GatedRepoError

    folder = downloaded(name, revision)
    if folder is not None and has_weights(folder):
        own_weights = next(pattern for pattern in _WEIGHTS if any(folder.glob(pattern)))
        patterns = [*_SETTINGS, own_weights]
        if not _is_whole(name, folder, patterns):
            with suppress(OSError, ValueError):
                _fetch(name, folder.name, patterns)
        return folder
    try:
        folder = _fetch(name, revision, _SETTINGS)
        for pattern in _WEIGHTS:
            if (folder / "config.json").exists() and not has_weights(folder):
                _fetch(name, folder.name, [pattern])
    except GatedRepoError as error:
        raise InputError(
            f"Model '{name}' is gated. Accept its terms on its Hugging Face page, then run "
            "'hf auth login' or set HF_TOKEN."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Model '{name}' is not a folder, and could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the name and the connection, or give a folder."
        ) from error
    return folder


def _is_whole(name: str, folder: Path, patterns: list[str]) -> bool:
    """By the hub's list of the revision's files, which it keeps after the first fetch."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError
    from huggingface_hub.utils import filter_repo_objects

    try:
        listed = [file.path for file in get_cached_repo_tree(name, revision=folder.name)]
    except CachedRepoTreeNotFoundError:
        return False
    wanted = filter_repo_objects(listed, allow_patterns=patterns)
    return all((folder / path).exists() for path in wanted)


def _fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
