"""The steps of a tuning, which resume where a killed run left them."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cbmlab.cache import VectorCache
from cbmlab.console import progress
from cbmlab.errors import InputError
from cbmlab.models.tuning.objective import Objective
from cbmlab.models.tuning.reader import Reader
from cbmlab.models.tuning.schedule import Schedule
from cbmlab.models.tuning.sites import Pictures, Site

# The layer's highest learning rates. A view's own weights start from those that all views share.
_LAYER_RATES = {"weight": 1e-3, "bias": 1e-3, "of_views": 2e-4, "of_geometry": 0.05}
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.1  # of the steps
_STEPS_BETWEEN_LOOKS = 10
SECONDS_BETWEEN_SAVES = 120.0


def descend(
    reader: Reader,
    sites: Sequence[Site],
    objectives: Sequence[Objective],
    schedule: Schedule,
    pictures_of: Callable[[range], Iterator[list[Pictures]]],
    learning_rate: float,
    saves: VectorCache,
    key: str,
) -> None:
    """AdamW, at rates that rise and then fall to nothing. `saves` keeps its state under `key`."""
    import torch

    groups = [{"params": list(reader.tower.parameters()), "lr": learning_rate}]
    groups += [
        {"params": [reader.layer[name].requires_grad_()], "lr": rate}
        for name, rate in _LAYER_RATES.items()
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    saved = saves.read_bytes([key]).get(key)
    steps = range(0 if saved is None else _restore(optimiser, saved), len(schedule))
    last_save = time.monotonic()
    lengths: Any = 0  # of the gradients so far
    with progress("Tuning", len(steps), passing=True) as advance:
        for step, pictures in zip(steps, pictures_of(steps), strict=True):
            share = min((step + 1) / _WARM_UP, (len(schedule) - step) / (1 - _WARM_UP))
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * min(1, share / len(schedule))
            loss: Any = 0
            batches = zip(schedule.batches(step), pictures, reader.of_each(pictures), strict=True)
            for (place, rows, *_), own, features in batches:
                logits = reader.logits(reader.standardised(features, place), own, sites[place])
                loss += objectives[place](logits, rows)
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
