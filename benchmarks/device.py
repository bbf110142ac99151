"""Check a device against the CPU, and see how well it is fed. Run it on a GPU, if you have one.

    python -m benchmarks.device [--device cuda] [agreement] [feeding] [memory] [training]

Every part prints its figures, and fails if one is wrong. `stand_in`, on request, measures the
feeding of a network that only sleeps.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import cbmlab
from cbmlab.data.images.refs import as_image_refs
from cbmlab.encoders.encoder import DEFAULT_MODEL, ImageBatch, ImageEncoder, open_encoder, unit_rows
from cbmlab.encoders.hardware import as_compute
from cbmlab.futures import core_count, in_batches

SMALL_BACKBONE = "timm/resnet18.a1_in1k"


@contextmanager
def afresh(**settings: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache:
        chosen = {f"CBMLAB_{name.upper()}": value for name, value in settings.items()}
        with patch.dict(os.environ, chosen, CBMLAB_CACHE=cache):
            yield


@contextmanager
def photos(count: int) -> Iterator[list[Path]]:
    """JPEGs of a megapixel."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(count)]
        for path in paths:
            pixels = rng.integers(256, size=(225, 300, 3), dtype=np.uint8)
            Image.fromarray(pixels).resize((1200, 900), Image.Resampling.NEAREST).save(path)
        yield paths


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


def rate_of_decoding(encoder: ImageEncoder, paths: list[Path]) -> float:
    """With preprocessing, on all cores."""
    with ThreadPoolExecutor(core_count()) as pool:
        start = time.perf_counter()
        for _ in pool.map(encoder.batch_of, in_batches(as_image_refs(paths), encoder.batch_size)):
            pass
        return len(paths) / (time.perf_counter() - start)


def share_of_the_slower(encoder: ImageEncoder, paths: list[Path], network_rate: float) -> float:
    decoding_rate = max(rate_of_decoding(encoder, paths) for _ in range(2))
    start = time.perf_counter()
    encoder.embed(as_image_refs(paths))
    rate = len(paths) / (time.perf_counter() - start)
    share = rate / min(network_rate, decoding_rate)
    print(
        f"Images a second: the network {network_rate:.1f}, decoding {decoding_rate:.1f}, "
        f"both {rate:.1f}, which is {share:.0%} of the slower"
    )
    return share


def feeding(device: str) -> None:
    encoder = open_encoder(DEFAULT_MODEL, as_compute(device))
    with photos(encoder.batch_size * (5 if device == "cpu" else 32)) as paths, afresh():
        encoder.embed(as_image_refs(Image.new("RGB", (8, 8))))
        batch = encoder.batch_of(as_image_refs(paths[: encoder.batch_size]))
        start = time.perf_counter()
        count = sum(len(encoder._encode_images(batch)) for _ in range(3))
        assert share_of_the_slower(encoder, paths, count / (time.perf_counter() - start)) > 0.7


def stand_in(device: str) -> None:
    encoder = open_encoder(DEFAULT_MODEL, as_compute(device))
    encoder.needs_screening = False
    with photos(400) as paths:
        encoder.batch_of(as_image_refs(paths[:1]))
        for rate in (30, 60, 1000):

            def sleep(batch: ImageBatch, rate: int = rate) -> np.ndarray:
                time.sleep(len(batch.images) / rate)
                return np.zeros((len(batch.images), 768))

            with afresh(), patch.object(encoder, "_encode_images", sleep):
                share_of_the_slower(encoder, paths, rate)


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
    """Fine-tuned on the device, and read back on the CPU."""
    data = cbmlab.load_dataset("shapes", limit=100)
    options = {"backbone": SMALL_BACKBONE, "image_size": 64, "unfreeze": 2, "epochs": 3}
    with afresh(), tempfile.TemporaryDirectory() as folder:
        model = cbmlab.train(data, "cbm", device=device, **options)
        model.save(folder)
        theirs = cbmlab.load_model(folder, device="cpu").concepts(data).to_numpy()
        correlation = np.corrcoef(model.concepts(data).to_numpy().ravel(), theirs.ravel())[0, 1]
    print(f"Its scores on the CPU correlate with the device's at {correlation:.4f}")
    assert correlation > 0.99


if __name__ == "__main__":
    parts = {part.__name__: part for part in (agreement, feeding, memory, training, stand_in)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1])
    parser.add_argument("--device")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(hardware := as_compute(arguments.device).hardware())
    for name in arguments.parts:
        parts[name](hardware.device)
