"""`SentenceSettings`: how a sentence-transformers folder says that its network is to be used."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.errors import InputError, listing, refusing

if TYPE_CHECKING:
    from torch import Tensor

Pool = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
# As earlier files state them, in the order in which they are joined.
_FLAGS = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)
_KNOWN_MODULES = {"Transformer", "Pooling", "Normalize"}


@dataclass(frozen=True)
class SentenceSettings:
    """The defaults are that library's, for a plain transformers model."""

    pools: tuple[Pool, ...] = ("mean",)
    is_unit: bool = False  # an embedding has length 1
    most_tokens: int | None = None  # else as many as the network reads
    is_lower_case: bool = False
    prompt: str = ""  # put before every text

    def pooled(self, states: "Tensor", mask: "Tensor") -> "Tensor":
        """From (n, tokens, width), and (n, tokens) that is 0 on the padding at each one's end."""
        import torch

        real = mask[..., None].to(states.dtype)
        count = real.sum(dim=1)
        places = real.cumsum(dim=1) * real
        ways = {
            "cls": lambda: states[:, 0],
            "max": lambda: states.masked_fill(real == 0, -1e9).amax(dim=1),
            "mean": lambda: (states * real).sum(dim=1) / count,
            "mean_sqrt_len_tokens": lambda: (states * real).sum(dim=1) / count.sqrt(),
            "weightedmean": lambda: (states * places).sum(dim=1) / places.sum(dim=1),
            "lasttoken": lambda: (states * (places == count[:, None])).sum(dim=1),
        }
        return torch.cat([ways[pool]() for pool in self.pools], dim=1)


def stated_settings(checkpoint: Checkpoint) -> SentenceSettings:
    folder = checkpoint.folder
    if not (folder / "modules.json").exists():
        return SentenceSettings()
    faults = OSError, ValueError, KeyError, TypeError, AttributeError
    with refusing(*faults, problem=f"The settings of '{checkpoint.name}' cannot be read"):
        modules = {m["type"].rpartition(".")[2]: m["path"] for m in _read(folder / "modules.json")}
        pooling = json.loads((folder / modules["Pooling"] / "config.json").read_bytes())
        reading = _read(folder / "sentence_bert_config.json")
        own = _read(folder / "config_sentence_transformers.json")
        prompt = own.get("prompts", {}).get(own.get("default_prompt_name"), "")
    flagged = zip(get_args(Pool), _FLAGS, strict=True)
    pools = pooling.get("pooling_mode") or [
        p for p, f in flagged if pooling.get(f"pooling_mode_{f}")
    ]
    pools = (pools,) if isinstance(pools, str) else tuple(pools)
    unknown = [*sorted(modules.keys() - _KNOWN_MODULES), *(set(pools) - set(get_args(Pool)))]
    if prompt and not pooling.get("include_prompt", True):
        unknown.append("pooling without the prompt")
    if unknown:
        raise InputError(
            f"'{checkpoint.name}' uses {listing(unknown)}, which cbmlab lacks. Choose another, or "
            "compute its embeddings yourself and give --features."
        )
    return SentenceSettings(
        pools or ("mean",),
        "Normalize" in modules,
        reading.get("max_seq_length"),
        bool(reading.get("do_lower_case")),
        prompt,
    )


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
