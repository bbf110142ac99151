"""Where to compute: what the user asked for, and what that means on this computer."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from cbmlab.console import say
from cbmlab.encoders.transfers import is_cuda
from cbmlab.errors import InputError, is_out_of_device_memory, require_vision, unknown_name

PRECISIONS = ("float32", "bfloat16", "float16")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Hardware:
    """A `Compute`, settled for this computer."""

    device: str
    precision: str  # the name of a torch dtype
    batch_size: int

    @property
    def is_fast(self) -> bool:
        """Whether it works while this process goes on, and computes faster than a disk reads."""
        return is_cuda(self.device)

    def spare_bytes(self, in_memory: int) -> int:
        """What one table may take: a quarter of a GPU's free memory, or else `in_memory`."""
        import torch

        return torch.cuda.mem_get_info(self.device)[0] // 4 if is_cuda(self.device) else in_memory


@dataclass(frozen=True)
class Compute:
    """What the user asked for. None leaves a choice to the computer that does the work."""

    device: str | None = None
    precision: str | None = None
    batch_size: int | None = None
    threads: int | None = None  # for each of a study's tasks

    def hardware(self, may_round: bool = True) -> Hardware:
        """CUDA, else MPS, else the CPU, unless `device` names one.

        A network that may not be rounded gets float32, unless the user set another precision.
        """
        require_vision()
        usual = _usual_on(_usable(self.device or "auto"))
        precision = self.precision or (usual.precision if may_round else "float32")
        return Hardware(usual.device, precision, self.batch_size or usual.batch_size)


def as_compute(
    device: object = None, precision: str | None = None, batch_size: int | None = None
) -> Compute:
    """From a command's flags or a function's `device`. Only this reads the environment."""
    if isinstance(device, Compute):
        return device
    precision = precision or os.environ.get("CBMLAB_PRECISION") or None
    if precision not in (None, *PRECISIONS):
        raise unknown_name("precision", precision, PRECISIONS)
    size = os.environ.get("CBMLAB_BATCH_SIZE", "") if batch_size is None else str(batch_size)
    if size and not (size.isdecimal() and int(size)):
        raise InputError(f"The batch size must be a positive whole number, not '{size}'.")
    return Compute(str(device) if device else None, precision, int(size) if size else None)


@contextmanager
def advising_on_memory(hardware: Hardware, remedies: list[str], tunes: bool) -> Iterator[None]:
    """If memory runs out in training, add a note to torch's error that says what would help.

    A backbone that `tunes` computes in float32 under any precision but bfloat16.
    """
    if tunes and hardware.precision != "bfloat16":
        remedies = [*remedies, "--precision bfloat16"]
    remedies = [*remedies, "a smaller backbone" if tunes else "fewer images (--limit)"]
    if hardware.device != "cpu":
        remedies.append("--device cpu")
    try:
        yield
    except RuntimeError as error:
        if is_out_of_device_memory(error):
            error.add_note(f"Use {', or '.join(remedies)}.")
        raise


class Halving:
    """Runs a network on a batch, in parts that it halves whenever the device's memory runs out."""

    def __init__(self) -> None:
        self._most: int | None = None

    def __call__(self, run: Callable[[slice], Value], count: int) -> Iterator[Value]:
        start = 0
        while start < count:
            size = min(self._most or count, count - start)
            try:
                value = run(slice(start, start + size))
            except RuntimeError as error:
                if size == 1 or not is_out_of_device_memory(error):
                    raise
                self._most = size // 2
                say(f"The device ran out of memory, so batches are now of {self._most}.")
            else:
                yield value
                start += size


def _usable(device: str) -> str:
    import torch

    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, found in present.items() if found]
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    device = {"auto": usable[0], "cpu:0": "cpu", "mps:0": "mps"}.get(device, device)
    if device not in usable + numbered:
        raise InputError(f"Device '{device}' is not available. Use {' or '.join(usable)}.")
    return device


def _usual_on(device: str) -> Hardware:
    """Half precision only where there are instructions for it: emulated, it is far slower."""
    import torch

    if device.startswith("cuda"):
        native = torch.cuda.get_device_capability(device)[0] >= 8
        return Hardware(device, "bfloat16" if native else "float32", 256)
    if device == "mps":
        return Hardware(device, "float32", 32)
    features = torch.cpu.get_capabilities()
    if features.get("avx512_bf16") or features.get("amx_bf16"):
        return Hardware(device, "bfloat16", 8)
    return Hardware(device, "float32", 4)  # larger batches fall out of the processor's cache
