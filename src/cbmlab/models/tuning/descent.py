"""The steps of a tuning, which resume where a killed run left them."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.cache import VectorCache
from cbmlab.console import progress
from cbmlab.encoders.transfers import fetch
from cbmlab.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_WEIGHT_DECAY = 0.05
_WARM_UP = 0.1  # of the steps
_STEPS_BETWEEN_LOOKS = 10
SECONDS_BETWEEN_SAVES = 120.0
_Learned = Mapping[str, "Tensor"]


def cached_tuning(
    store: VectorCache, key: str, tune: Callable[[str], tuple[_Learned, _Learned]]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A backbone's weights in float16, and its layer's. `tune` gets a key to resume by."""
    import safetensors.numpy

    if (stored := store.read_bytes([key]).get(key)) is None:
        unfinished = f"{key} unfinished"
        tower, layer = tune(unfinished)
        learned = {f"tower {name}": own.half() for name, own in tower.items()}
        learned |= {f"layer {name}": own for name, own in layer.items()}
        stored = safetensors.numpy.save(
            {name: fetch(v.contiguous()) for name, v in learned.items()}
        )
        store.write_bytes({key: stored})
        store.forget([unfinished])
    parts: dict[str, dict[str, np.ndarray]] = {"tower": {}, "layer": {}}
    for label, values in sorted(safetensors.numpy.load(stored).items()):
        owner, name = label.split()
        parts[owner][name] = values
    return parts["tower"], parts["layer"]


def descend(
    groups: list[dict[str, Any]],
    losses: Callable[[range], Iterator["Tensor"]],
    count: int,
    saves: VectorCache,
    key: str,
) -> None:
    """`count` steps of AdamW, at rates that rise to each group's own and then fall to nothing.

    `losses` gives each step's in turn. `saves` keeps the state under `key`.
    """
    import torch

    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    saved = saves.read_bytes([key]).get(key)
    steps = range(0 if saved is None else _restore(optimiser, saved), count)
    last_save = time.monotonic()
    lengths: Any = 0  # of the gradients so far
    with progress("Tuning", len(steps), passing=True) as advance:
        for step, loss in zip(steps, losses(steps), strict=True):
            share = min((step + 1) / _WARM_UP, (count - step) / (1 - _WARM_UP))
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * min(1, share / count)
            optimiser.zero_grad()
            loss.backward()
            lengths = lengths + torch.nn.utils.clip_grad_norm_(_parameters(optimiser), 1.0)
            optimiser.step()
            is_due = time.monotonic() - last_save > SECONDS_BETWEEN_SAVES
            # Looking makes this process wait for the device, so it is done only now and then.
            looks = is_due or step % _STEPS_BETWEEN_LOOKS == 0 or step == steps[-1]
            if looks and not lengths.isfinite():
                raise InputError("Tuning diverged. Lower the learning rate (lr).")
            if is_due:
                saves.write_bytes({key: _state(optimiser, step + 1)})
                last_save = time.monotonic()
            advance(1)


def _parameters(optimiser: Any) -> list[Any]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _state(optimiser: Any, steps_done: int) -> bytes:
    import safetensors.torch
    import torch

    tensors = {"steps": torch.tensor(steps_done)}
    for number, parameter in enumerate(_parameters(optimiser)):
        own = {"values": parameter, **optimiser.state.get(parameter, {})}
        tensors |= {f"{number} {name}": v.detach().contiguous() for name, v in own.items()}
    return safetensors.torch.save(tensors)


def _restore(optimiser: Any, saved: bytes) -> int:
    """Returns the number of steps that were done."""
    import safetensors.torch

    tensors = safetensors.torch.load(saved)
    steps_done = int(tensors.pop("steps"))
    parameters = _parameters(optimiser)
    for label, values in tensors.items():
        number, name = label.split()
        parameter = parameters[int(number)]
        if name == "values":
            parameter.data.copy_(values)
        else:
            optimiser.state[parameter][name] = values.to(parameter.device, copy=True)
    return steps_done
