"""Finding a pretrained model's files, by hub name or folder, and loading them quietly."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cbmlab.cache import VectorCache
from cbmlab.encoders import timm_resnets
from cbmlab.encoders.downloads import download, downloaded, files_in, has_weights
from cbmlab.encoders.hardware import Hardware
from cbmlab.errors import InputError, MissingExtraError, listing, require_vision
from cbmlab.inputs import note_input

_LEAST_TOKENS = 10
_LARGE_BYTES = 10**7
_NETWORK_FILES = r"((pre)?processor_)?config\.json|(pytorch_)?model.*\.(safetensors|bin)"
_TOKENIZER_FILES = r"tokenizer\.json|vocab\..*|merges\.txt|.*\.model"
_open: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()
Loaded = TypeVar("Loaded")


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
        return files_in(self.folder)


def find_checkpoint(name: str | os.PathLike[str], revision: str | None = None) -> Checkpoint:
    """Use the folder or an earlier download if there is one, else download."""
    require_vision()
    name = os.fspath(name)
    if Path(name).is_dir():
        folder = Path(name).resolve()
        name = str(folder)
        revision = _hash_files(folder)
    else:
        folder = download(name, revision)
        revision = folder.name
    if (folder / "open_clip_config.json").exists() and not (folder / "config.json").exists():
        raise InputError(
            f"'{name}' is for the open_clip library alone. Choose a model with a config.json, "
            "such as laion/CLIP-ViT-B-32-laion2B-s34B-b79K; or compute features, and give those."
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
    if not has_weights(folder):
        raise InputError(f"Model '{name}' has neither model.safetensors nor pytorch_model.bin.")
    return Checkpoint(name, folder, revision, model_type)


def known_revision(name: str) -> str | None:
    """The revision that `find_checkpoint` would give; None if that would take a download."""
    if Path(name).is_dir():
        return _hash_files(Path(name).resolve())
    folder = downloaded(name)
    return folder.name if folder else None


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
    except ImportError as error:
        said = " ".join(str(error).split())
        wanted = "torchvision" if "torchvision" in said.lower() else f"a package ({said[:200]})"
        raise MissingExtraError(
            f"Model '{checkpoint.name}' needs {wanted}, which cbmlab does not install. Install it."
        ) from error
    except UnpicklingError as error:
        raise InputError(
            f"The weights of '{checkpoint.name}' are damaged, or hold code, which is never run."
        ) from error
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        if "torchvision" in str(error).lower():
            cause = "it needs torchvision, which cbmlab does not install. Install it."
        raise InputError(f"Model '{checkpoint.name}' cannot be loaded: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_part(kind: str, checkpoint: Checkpoint, **options: Any) -> Any:
    """A tokenizer, processor or config, by the name of its `transformers` class."""
    import transformers
    from transformers.models.auto import image_processing_auto

    # At the top level, older versions withhold this one class unless torchvision is there.
    home = image_processing_auto if kind == "AutoImageProcessor" else transformers
    with _loading(checkpoint):
        part = getattr(home, kind).from_pretrained(
            checkpoint.folder, trust_remote_code=False, **options
        )
    tokenizer = getattr(part, "tokenizer", part)
    # Without its files, transformers makes a tokenizer of the special tokens alone.
    if isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        words = len(tokenizer) - len(tokenizer.get_added_vocab())
        if words < _LEAST_TOKENS:
            raise InputError(
                f"Model '{checkpoint.name}' has no tokenizer files, so all texts would read alike. "
                "Save its tokenizer or its processor into the same folder."
            )
    return part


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
        kind, checkpoint, dtype=hardware.precision, weights_only=True, output_loading_info=True
    )
    missing = list(found["missing_keys"])
    if any(key.startswith("pooler.") for key in missing):
        network.pooler = None  # a classifier's checkpoint has none
    if random := sorted(key for key in missing if not key.startswith("pooler.")):
        raise InputError(f"Model '{checkpoint.name}' lacks the weights {listing(random, 3)}.")
    return network.to(hardware.device).eval()


def load_skeleton(checkpoint: Checkpoint) -> Any:
    """The network's modules, without their weights."""
    import torch
    from transformers import AutoModel

    config = load_part("AutoConfig", checkpoint)
    with _loading(checkpoint), torch.device("meta"):
        return AutoModel.from_config(config, trust_remote_code=False)


def shared(load: Callable[..., Loaded], *arguments: Hashable) -> Loaded:
    """`load(*arguments)`, unless this process still holds the result. Weights then load once."""
    key = load, *arguments
    if (loaded := _open.get(key)) is None:
        loaded = _open[key] = load(*arguments)
    return loaded


def shared_network(kind: str, checkpoint: Checkpoint, hardware: Hardware) -> Any:
    return shared(load_network, kind, checkpoint, hardware)


def identity(checkpoint: Checkpoint, hardware: Hardware) -> dict[str, str]:
    """For provenance. The revision covers the weights and the preprocessor's settings."""
    return {
        "model": checkpoint.name,
        "revision": checkpoint.revision,
        "precision": hardware.precision,
    }


def hash_network_files(folder: Path) -> dict[str, str]:
    """By name, of the files that decide the network, and how its input is prepared."""
    reads_images = any(folder.glob("*processor_config.json"))
    wanted = re.compile(_NETWORK_FILES if reads_images else f"{_NETWORK_FILES}|{_TOKENIZER_FILES}")
    files = [path for path in files_in(folder) if wanted.fullmatch(path.name)]
    return {path.name: _hash_file(path).hex() for path in files}


def _hash_files(folder: Path) -> str:
    total = hashlib.sha256()
    for path in files_in(folder):
        note_input(path)
        total.update(path.name.encode() + _hash_file(path))
    return total.hexdigest()[:40]


def _hash_file(path: Path) -> bytes:
    """Large weights take a second, so theirs is cached for as long as the file is untouched."""

    def hashed(_: object = None) -> list[bytes]:
        with path.open("rb") as file:
            return [hashlib.file_digest(file, "sha256").digest()]

    found = path.stat()
    if found.st_size < _LARGE_BYTES:
        return hashed()[0]
    key = f"{path.resolve().as_uri()} {found.st_size} {found.st_ctime_ns} {found.st_mtime_ns}"
    ((_, digest),) = VectorCache({"input": "file"}).stream_bytes([key], hashed)
    return digest
