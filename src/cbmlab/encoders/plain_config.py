"""`PlainConfig`: the shape of a DINOv2 or of SigLIP's image tower, read without transformers."""

import json
from contextlib import suppress
from dataclasses import dataclass, fields

from cbmlab.encoders.checkpoints import Checkpoint

_SIGLIP_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}
APPROXIMATIONS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


@dataclass(frozen=True)
class PlainConfig:
    """With the names that config.json has."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    patch_size: int
    layer_norm_eps: float
    hidden_act: str


def plain_config(checkpoint: Checkpoint) -> PlainConfig | None:
    """None for any other network."""
    stated = json.loads((checkpoint.folder / "config.json").read_bytes())
    if checkpoint.model_type == "siglip":
        stated = _SIGLIP_DEFAULTS | (stated.get("vision_config") or {})
    elif checkpoint.model_type != "dinov2":
        return None
    with suppress(KeyError):
        config = PlainConfig(*(stated[field.name] for field in fields(PlainConfig)))
        if config.hidden_act in APPROXIMATIONS and isinstance(config.patch_size, int):
            return config
    return None
