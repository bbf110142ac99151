"""The two default backbones' image towers, DINOv2's and SigLIP's, on torch alone.

transformers takes longer to import than a prediction takes, loads the text tower too, and renames
weights between its versions. The tests compare the outputs with its own. This module imports
torch, so import it inside a function.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional

from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.hardware import Hardware
from cbmlab.encoders.plain_config import APPROXIMATIONS, PlainConfig

# From parts of the files' names to ours, which tuned models store.
_RENAMED = {
    "attention.attention.query": "attention.q_proj",
    "attention.attention.key": "attention.k_proj",
    "attention.attention.value": "attention.v_proj",
    "attention.output.dense": "attention.o_proj",
    "self_attn.out_proj": "attention.o_proj",
    "self_attn": "attention",
    "vision_model.": "",
    "encoder.layers.": "encoder.layer.",
    "layer_norm": "norm",
    "post_layernorm": "layernorm",
    "patch_embedding.": "patch_embeddings.projection.",
    "position_embedding.weight": "position_embeddings",
}
_BLOCKS = "encoder.layer."
_OF_A_BLOCK = ("norm1", "norm2", "mlp.fc1", "mlp.fc2", *(f"attention.{x}_proj" for x in "qkvo"))
_OF_THE_HEAD = ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
_Read = Callable[[Iterable[str]], dict[str, Tensor]]


class Output(NamedTuple):
    last_hidden_state: Tensor
    pooler_output: Tensor
    hidden_states: list[Tensor]  # before the first block, and after each


class PlainTower(nn.Module):
    """It is called as transformers' vision models are, on squares of any size."""

    embeddings: Any
    encoder: Any
    layernorm: Any
    head: Any  # SigLIP's, which pools by attention. DINOv2 has a class token instead

    def __init__(self, config: PlainConfig, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.config = config
        _fill(self, weights)

    @property
    def dtype(self) -> torch.dtype:
        return self.layernorm.weight.dtype

    def forward(
        self, pixel_values: Tensor, output_hidden_states: bool = False, **_: object
    ) -> Output:
        tokens = self._embedded(pixel_values)
        states = [tokens]
        for number in range(self.config.num_hidden_layers):
            tokens = self._block(self._weights_of(number), tokens)
            if output_hidden_states:
                states.append(tokens)
        tokens = self._norm(self.layernorm, tokens)
        return Output(tokens, self._pooled(tokens), states)

    def _weights_of(self, block: int) -> nn.Module:
        return getattr(self.encoder.layer, str(block))

    def _embedded(self, pixels: Tensor) -> Tensor:
        projection = self.embeddings.patch_embeddings.projection
        grid = functional.conv2d(pixels, projection.weight, projection.bias, self.config.patch_size)
        positions = self.embeddings.position_embeddings.view(1, -1, self.config.hidden_size)
        if hasattr(self, "head"):
            return grid.flatten(2).mT + _stretched(positions, *grid.shape[2:])
        tokens = grid.flatten(2).mT + _stretched(positions[:, 1:], *grid.shape[2:])
        first = self.embeddings.cls_token + positions[:, :1]
        return torch.cat([first.expand(tokens.shape[0], -1, -1), tokens], dim=1)

    def _block(self, block: Any, tokens: Tensor) -> Tensor:
        own = block.attention
        normed = self._norm(block.norm1, tokens)
        parts = (_linear(layer, normed) for layer in (own.q_proj, own.k_proj, own.v_proj))
        attended = _linear(own.o_proj, self._attended(*parts))
        tokens = _added(tokens, attended, getattr(block, "layer_scale1", None))
        mixed = self._mlp(block.mlp, self._norm(block.norm2, tokens))
        return _added(tokens, mixed, getattr(block, "layer_scale2", None))

    def _pooled(self, tokens: Tensor) -> Tensor:
        if not hasattr(self, "head"):
            return tokens[:, 0]
        own = self.head.attention
        inputs = self.head.probe.expand(tokens.shape[0], -1, -1), tokens, tokens
        weights = own.in_proj_weight.chunk(3), own.in_proj_bias.chunk(3)
        pooled = _linear(own.out_proj, self._attended(*map(functional.linear, inputs, *weights)))
        return (pooled + self._mlp(self.head.mlp, self._norm(self.head.layernorm, pooled)))[:, 0]

    def _attended(self, *queries_keys_values: Tensor) -> Tensor:
        heads = self.config.num_attention_heads, -1
        query, key, value = (x.unflatten(2, heads).transpose(1, 2) for x in queries_keys_values)
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    def _mlp(self, mlp: Any, tokens: Tensor) -> Tensor:
        approximation = APPROXIMATIONS[self.config.hidden_act]
        hidden = functional.gelu(_linear(mlp.fc1, tokens), approximate=approximation)
        return _linear(mlp.fc2, hidden)

    def _norm(self, norm: Any, tokens: Tensor) -> Tensor:
        shape = (self.config.hidden_size,)
        epsilon = self.config.layer_norm_eps
        return functional.layer_norm(tokens, shape, norm.weight, norm.bias, epsilon)


class _PassingTower(PlainTower):
    """It reads each block's weights as it comes to them, and holds none."""

    def __init__(self, config: PlainConfig, names: list[str], read: _Read) -> None:
        super().__init__(config, read(name for name in names if not name.startswith(_BLOCKS)))
        self._names = names
        self._read = read

    def _weights_of(self, block: int) -> nn.Module:
        start = f"{_BLOCKS}{block}."
        weights = self._read(name for name in self._names if name.startswith(start))
        return _fill(nn.Module(), {name.removeprefix(start): own for name, own in weights.items()})


def load_tower(
    checkpoint: Checkpoint, config: PlainConfig, hardware: Hardware, for_one_pass: bool = False
) -> PlainTower | None:
    """None unless the file has just the usual weights. transformers then loads it, or says why not.

    The file is mapped, so a weight that is never used takes no memory.
    """
    path = checkpoint.folder / "model.safetensors"
    is_siglip = checkpoint.model_type == "siglip"

    def read(names: Iterable[str]) -> dict[str, Tensor]:
        where = hardware.device, getattr(torch, hardware.precision)
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(stored[name]).to(*where) for name in names}

    try:
        with safe_open(path, "pt") as file:
            listed = file.keys()
    except (OSError, SafetensorError):
        return None
    stored = {_our_name(name): name for name in listed if not is_siglip or "vision_model." in name}
    if set(stored) != set(_usual_names(config, is_siglip)):
        return None
    names = sorted(stored)
    tower = _PassingTower(config, names, read) if for_one_pass else PlainTower(config, read(names))
    return tower.eval() if tower.layernorm.weight.shape == (config.hidden_size,) else None


def _fill(root: nn.Module, weights: Mapping[str, Tensor]) -> nn.Module:
    """A module for each step of each dotted name."""
    for name, values in weights.items():
        *path, last = name.split(".")
        owner = root
        for step in path:
            if not hasattr(owner, step):
                owner.add_module(step, nn.Module())
            owner = getattr(owner, step)
        owner.register_parameter(last, nn.Parameter(values))
    return root


def _our_name(name: str) -> str:
    for theirs, ours in _RENAMED.items():
        name = name.replace(theirs, ours)
    return name


def _usual_names(config: PlainConfig, is_siglip: bool) -> Iterator[str]:
    blocks = [f"{_BLOCKS}{number}" for number in range(config.num_hidden_layers)]
    layers = ["embeddings.patch_embeddings.projection", "layernorm"]
    layers += [f"{block}.{layer}" for block in blocks for layer in _OF_A_BLOCK]
    yield "embeddings.position_embeddings"
    if is_siglip:
        layers += [f"head.{layer}" for layer in _OF_THE_HEAD]
        yield from ("head.probe", "head.attention.in_proj_weight", "head.attention.in_proj_bias")
    else:
        yield from ("embeddings.cls_token", "embeddings.mask_token")
        yield from (f"{block}.layer_scale{n}.lambda1" for block in blocks for n in (1, 2))
    yield from (f"{layer}.{part}" for layer in layers for part in ("weight", "bias"))


def _stretched(positions: Tensor, rows: int, columns: int) -> Tensor:
    """(1, rows * columns, width), from the square grid that the network was trained with."""
    side = round(positions.shape[1] ** 0.5)
    if (rows, columns) == (side, side):
        return positions
    square = positions.mT.unflatten(2, (side, side)).float()
    stretched = functional.interpolate(square, (rows, columns), mode="bicubic")
    return stretched.flatten(2).mT.to(positions.dtype)


def _linear(layer: Any, values: Tensor) -> Tensor:
    return functional.linear(values, layer.weight, layer.bias)


def _added(tokens: Tensor, change: Tensor, scale: Any) -> Tensor:
    return tokens + (change if scale is None else change * scale.lambda1)
