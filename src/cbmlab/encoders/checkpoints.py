"""Finding a pretrained model's files, by hub name or folder, and loading them quietly."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cbmlab.encoders import timm_resnets
from cbmlab.encoders.hardware import Hardware
from cbmlab.errors import InputError, listing, require_vision

# No pickled weights and no Python files: loading a model must not run its author's code.
_SAFE_FILES = ("*.json", "*.safetensors", "*.model", "*.txt", "*.jinja")


@dataclass(frozen=True)
class Checkpoint:
    name: str  # a hub name, or the absolute path of the user's folder
    folder: Path
    revision: str  # the hub's commit, or a hash of the folder's files
    model_type: str

    @property
    def is_downloaded(self) -> bool:
        """Whether another computer can fetch it by its name."""
        return self.name != str(self.folder)

    @property
    def files(self) -> list[Path]:
        return _files_in(self.folder)


def find_checkpoint(name: str | os.PathLike[str], revision: str | None = None) -> Checkpoint:
    """Use the folder or an earlier download if there is one, else download."""
    require_vision()
    name = os.fspath(name)
    if Path(name).is_dir():
        folder = Path(name).resolve()
        name = str(folder)
        revision = _hash_files(folder)
    else:
        folder = _download(name, revision)
        revision = folder.name
    if not any(folder.glob("*.safetensors")):
        raise InputError(
            f"Model '{name}' has no safetensors weights, and cbmlab loads no pickled ones. "
            "Load it with transformers, call save_pretrained, and give that folder."
        )
    try:
        config = json.loads((folder / "config.json").read_bytes())
        is_timm_resnet = config.get("architecture") in timm_resnets.ARCHITECTURES
        model_type = timm_resnets.MODEL_TYPE if is_timm_resnet else config["model_type"]
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"'{name}' is not a transformers model: it needs a config.json with a model_type. "
            f"Of timm's models, cbmlab reads {listing(timm_resnets.ARCHITECTURES)}."
        ) from error
    return Checkpoint(name, folder, revision, model_type)


def known_revision(name: str) -> str | None:
    """The revision that `find_checkpoint` would give; None if that would take a download."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return _hash_files(Path(name).resolve())
    with suppress(ValueError):
        if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
            return Path(config).parent.name
    return None


@contextmanager
def _loading(checkpoint: Checkpoint) -> Iterator[None]:
    """Hold back transformers' own bars and notices, and name the model if it fails to load."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"Model '{checkpoint.name}' cannot be loaded: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_part(kind: str, checkpoint: Checkpoint, **options: Any) -> Any:
    """A tokenizer, processor or config, by the name of its `transformers` class."""
    import transformers

    with _loading(checkpoint):
        return getattr(transformers, kind).from_pretrained(
            checkpoint.folder, trust_remote_code=False, **options
        )


def load_image_processor(checkpoint: Checkpoint, image_size: int | None = None) -> Any:
    if checkpoint.model_type == timm_resnets.MODEL_TYPE:
        return timm_resnets.load_processor(checkpoint.folder, image_size)
    size = {} if image_size is None else {"size": {"shortest_edge": image_size}}
    return load_part("AutoImageProcessor", checkpoint, backend="pil", **size)


def load_network(kind: str, checkpoint: Checkpoint, hardware: Hardware) -> Any:
    if checkpoint.model_type == timm_resnets.MODEL_TYPE:
        import torch

        with _loading(checkpoint):
            network = timm_resnets.load_resnet(checkpoint.folder)
        return network.to(hardware.device, getattr(torch, hardware.precision)).eval()
    network, found = load_part(
        kind, checkpoint, dtype=hardware.precision, use_safetensors=True, output_loading_info=True
    )
    missing = list(found["missing_keys"])
    if any(key.startswith("pooler.") for key in missing):
        network.pooler = None  # a classifier's checkpoint has none
    if random := sorted(key for key in missing if not key.startswith("pooler.")):
        raise InputError(f"Model '{checkpoint.name}' lacks the weights {listing(random, 3)}.")
    return network.to(hardware.device).eval()


def identity(checkpoint: Checkpoint, hardware: Hardware) -> dict[str, str]:
    """For provenance. The revision covers the weights and the preprocessor's settings."""
    return {
        "model": checkpoint.name,
        "revision": checkpoint.revision,
        "precision": hardware.precision,
    }


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(offline: bool) -> Path:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(_SAFE_FILES), local_files_only=offline
            )
        )

    with suppress(OSError, ValueError):
        folder = snapshot(offline=True)
        if any(folder.glob("*.safetensors")):
            # Another program may have fetched only the parts that it needed.
            if not all(
                any(folder.glob(f"*{part}_config.json")) for part in ("processor", "tokenizer")
            ):
                revision = folder.name
                with suppress(OSError, ValueError):
                    snapshot(offline=False)
            return folder
    try:
        return snapshot(offline=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Model '{name}' is not a folder, and could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Check the name and the connection, or give a folder."
        ) from error


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for pattern in _SAFE_FILES for path in folder.glob(pattern))


def _hash_files(folder: Path) -> str:
    total = hashlib.sha256()
    for path in _files_in(folder):
        found = path.stat()
        total.update(path.name.encode() + _hash_file(path, found.st_size, found.st_ctime_ns))
    return total.hexdigest()[:40]


@lru_cache(maxsize=256)
def _hash_file(path: Path, *_state: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
