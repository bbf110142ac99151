"""The device and precision that suit this computer."""

from dataclasses import dataclass

from cbmlab.errors import InputError, require_vision


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str  # the name of a torch dtype
    batch_size: int


def choose_hardware(device: str | None = None) -> Hardware:
    """CUDA, else MPS, else the CPU, unless `device` names one.

    Half precision is used only where the processor has instructions for it: emulated, it is
    several times slower than float32.
    """
    require_vision()
    import torch

    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, found in present.items() if found]
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if device is None or device == "auto":
        device = usable[0]
    if device not in usable + numbered:
        raise InputError(f"Device '{device}' is not available. Use {' or '.join(usable)}.")
    if device.startswith("cuda"):
        native = torch.cuda.get_device_capability(device)[0] >= 8
        return Hardware(device, "bfloat16" if native else "float32", 64)
    if device == "mps":
        return Hardware(device, "float32", 32)
    features = torch.cpu.get_capabilities()
    if features.get("avx512_bf16") or features.get("amx_bf16"):
        return Hardware(device, "bfloat16", 8)
    return Hardware(device, "float32", 4)  # larger batches fall out of the processor's cache
