"""Which of a model's files cbmlab reads, and fetching those from Hugging Face."""

import json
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
        if _may_lack_files(folder):
            own = next(pattern for pattern in _WEIGHTS if any(folder.glob(pattern)))
            with suppress(OSError, ValueError):
                _fetch(name, folder.name, (*_SETTINGS, own))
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


def _may_lack_files(folder: Path) -> bool:
    readers = [any(folder.glob(f"*{part}_config.json")) for part in ("processor", "tokenizer")]
    config = (folder / "config.json").read_text("utf-8")
    has_two_towers = '"text_config"' in config or '"vision_config"' in config
    shards = (
        folder / shard
        for index in folder.glob("*.index.json")
        for shard in set(json.loads(index.read_bytes())["weight_map"].values())
    )
    has_readers = all(readers) if has_two_towers else any(readers) or '"pretrained_cfg"' in config
    return not (has_readers and all(shard.exists() for shard in shards))


def _fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
