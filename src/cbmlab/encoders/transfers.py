"""Arrays to a device and back. On CUDA, neither way waits for the work that is under way."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def send(values: np.ndarray, device: object) -> "Tensor":
    """A copy. Floats become float32."""
    import torch

    tensor = torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)
    if is_cuda(device):
        return tensor.pin_memory().to(str(device), non_blocking=True)
    return tensor.to(str(device))


def send_stacked(arrays: Sequence[np.ndarray], device: str) -> "Tensor":
    """Of one shape, along a new first axis, and in their own type."""
    import torch

    if not is_cuda(device):
        return torch.from_numpy(np.stack(arrays)).to(device)
    dtype = getattr(torch, arrays[0].dtype.name)
    stacked = torch.empty(len(arrays), *arrays[0].shape, dtype=dtype, pin_memory=True)
    np.stack(arrays, out=stacked.numpy())
    return stacked.to(device, non_blocking=True)


def fetch(tensor: "Tensor") -> np.ndarray:
    return tensor.detach().cpu().numpy()


def fetch_later(tensor: "Tensor") -> Iterator[np.ndarray]:
    """Its rows. The copy is queued now, and waited for only when the first is asked for."""
    import torch

    if not tensor.is_cuda:
        return iter(fetch(tensor))
    copy = tensor.to("cpu", non_blocking=True)
    arrived = torch.cuda.current_stream(tensor.device).record_event()

    def rows() -> Iterator[np.ndarray]:
        arrived.synchronize()
        yield from copy.numpy()

    return rows()


def is_cuda(device: object) -> bool:
    return str(device).startswith("cuda")
