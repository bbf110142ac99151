"""Check a device against the CPU. Run it on a GPU, if you have one.

    python -m benchmarks.device [--device cuda] [agreement] [memory] [training]

Every part prints its figures, and fails if one is wrong. `benchmarks.feeding` has the speeds.
"""

import argparse
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch

import cbmlab
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder, unit_rows
from cbmlab.encoders.hardware import as_compute

SMALL_BACKBONE = "timm/resnet18.a1_in1k"


@contextmanager
def afresh(**settings: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache:
        chosen = {f"CBMLAB_{name.upper()}": value for name, value in settings.items()}
        with patch.dict(os.environ, chosen, CBMLAB_CACHE=cache):
            yield


def agreement(device: str) -> None:
    data = cbmlab.load_dataset("shapes", limit=12, concepts=["red wall", "blue object"])
    few = data.take(np.arange(3))
    found = []
    for place, settings in (("cpu", {"precision": "float32"}), (device, {})):
        with afresh(**settings):
            own = {"features": unit_rows(cbmlab.embed(few, device=place))}
            for kind in ("similarity", "detector", "chat"):
                options = {"checks": False} if kind == "chat" else {}
                own[kind] = cbmlab.annotate(few, kind, device=place, **options).scores
            found.append(own)
    for kind, expected in found[0].items():
        gap = np.abs(found[1][kind] - expected).max()
        print(f"{kind}: at most {gap:.1e} from the CPU's in float32")
        assert gap < 0.05


def memory(device: str) -> None:
    """A real shortage, under a cap on this process's share of a CUDA device."""
    if not device.startswith("cuda"):
        print("Only CUDA's memory can be capped.")
        return
    images = cbmlab.load_dataset("shapes").images[:400]
    with afresh():
        expected = unit_rows(cbmlab.embed(images, device=device))
    index = torch.device(device).index
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(index).total_memory
    torch.cuda.set_per_process_memory_fraction(1.3e9 / total, index)
    try:
        with afresh(batch_size="400"):
            encoder = open_encoder(DEFAULT_MODEL, as_compute(device))
            found = unit_rows(encoder.embed(images))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, index)
    assert encoder._in_parts._most, "the batch was never halved"
    assert np.abs(found - expected).max() < 0.05


def training(device: str) -> None:
    """Trained on the device, and read back on the CPU."""
    data = cbmlab.load_dataset("shapes", limit=100)
    methods = {
        "cbm": {"backbone": SMALL_BACKBONE, "image_size": 64, "unfreeze": 2, "epochs": 3},
        "local-cbm": {},
        "tuned-cbm": {"steps": 10, "image_size": 56},
    }
    for method, options in methods.items():
        with afresh(), tempfile.TemporaryDirectory() as folder:
            model = cbmlab.train(data, method, device=device, **options)
            model.save(folder)
            ours = model.concepts(data).to_numpy()
            with afresh():
                theirs = cbmlab.load_model(folder, device="cpu").concepts(data).to_numpy()
        correlation = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
        print(f"{method}'s scores on the CPU correlate with the device's at {correlation:.4f}")
        assert correlation > 0.99


def run_parts(description: str | None, *functions: Callable[[str], None]) -> None:
    """Those that the command line names, or all, on its device."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(hardware := as_compute(arguments.device).hardware())
    for name in arguments.parts:
        parts[name](hardware.device)


if __name__ == "__main__":
    run_parts(__doc__, agreement, memory, training)
