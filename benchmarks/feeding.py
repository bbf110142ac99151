"""How well a network is fed, as ratios in one run.

    python -m benchmarks.feeding [--device cuda] [loader] [main_process] [local] [step]

On a CPU a real network would hide the feeding, so `loader` uses one that costs nothing there.
"""

import gc
import importlib.util
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

import cbmlab
from benchmarks.device import afresh, run_parts
from benchmarks.photos import MEGAPIXEL, SMALL, photos
from cbmlab.data.images.refs import as_image_refs
from cbmlab.encoders.encoder import DEFAULT_MODEL, ImageEncoder, open_encoder
from cbmlab.encoders.hardware import Hardware, as_compute
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, PatchEncoder
from cbmlab.encoders.preparation import batch_on
from cbmlab.futures import core_count
from cbmlab.models.tuning import fitting

BATCH = 256


class Plain:
    """As ten lines around a `DataLoader` would read."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        image = Image.open(self.paths[row]).convert("RGB")
        return torch.from_numpy(np.array(image.resize((224, 224), Image.Resampling.BICUBIC)))


class Free(torch.nn.Module):
    dtype = torch.float32

    def forward(self, pixel_values: torch.Tensor) -> SimpleNamespace:
        return SimpleNamespace(pooler_output=pixel_values[:, :, :16, :16].flatten(1))


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return clock() - start


def embedding_seconds(encoder: ImageEncoder, paths: list[Path], **clock: Any) -> float:
    with afresh():
        return seconds(lambda: encoder.embed(as_image_refs(paths)), **clock)


def unscreened(device: str) -> ImageEncoder:
    encoder = open_encoder(DEFAULT_MODEL, as_compute(device, batch_size=BATCH))
    encoder.needs_screening = False
    return encoder


def loader(device: str) -> None:
    encoder = unscreened(device)
    network = Free() if device == "cpu" else encoder._network

    @torch.inference_mode()
    def forward(pixels: torch.Tensor) -> torch.Tensor:
        scaled = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).to(network.dtype)
        return network(pixel_values=scaled / 127.5 - 1).pooler_output

    def plain(paths: list[Path], then: Callable[[torch.Tensor], object]) -> float:
        pins = device.startswith("cuda")
        batches = DataLoader(Plain(paths), BATCH, num_workers=core_count(), pin_memory=pins)
        return seconds(lambda: [then(batch) for batch in batches])

    blank = torch.zeros(BATCH, 224, 224, 3, dtype=torch.uint8, device=device)
    bare = min(seconds(lambda: forward(blank)) for _ in range(3)) / BATCH
    for size, batches in ((SMALL, 10), (MEGAPIXEL, 2)):
        with (
            photos(batches * BATCH * core_count(), size) as paths,
            patch.object(encoder, "_network_for_a_pass", lambda: network),
        ):
            rounds = [
                (embedding_seconds(encoder, paths), plain(paths, forward), plain(paths, len))
                for _ in range(3)
            ]
        ours, theirs, decoding = np.min(rounds, axis=0) / len(paths)
        print(
            f"{size}: {1 / ours:,.0f} images a second, which is {theirs / ours:.2f} times the "
            f"DataLoader's, and {max(bare, decoding) / ours:.0%} of the slower of decoding and the "
            "network"
        )


def main_process(_device: str) -> None:
    """All its threads' processor time, from paths to cached features. A device does the rest.

    It gets each image at the network's size, so the files' own size doesn't matter.
    """

    def output(prepared: list[Any]) -> SimpleNamespace:
        pixels = batch_on(prepared, "cpu", None)["pixel_values"]
        return SimpleNamespace(pooler_output=pixels.flatten(1)[:, :768].clone())

    torch.set_num_threads(1)
    encoder = unscreened("cpu")
    has_torchvision = importlib.util.find_spec("torchvision") is not None
    with (
        patch.object(encoder, "_output", output),
        patch.object(Hardware, "is_fast", True),
        photos(16_384, SMALL) as paths,
    ):
        spent = embedding_seconds(encoder, paths, clock=time.process_time) / len(paths)
    print(
        f"With{'' if has_torchvision else 'out'} torchvision: {spent * 1e6:.0f} microseconds an "
        f"image, which allows {1 / spent:,.0f} a second"
    )


def local(device: str) -> None:
    """Training from an empty cache, over one pass of the same network over the same images."""
    encode = PatchEncoder._encode
    counts = []

    def counting(encoder: PatchEncoder, batch: list[Any], layers: list[int]) -> Any:
        counts.append(len(batch))
        return encode(encoder, batch, layers)

    with photos(200 if device == "cpu" else 8000, SMALL) as paths:
        data = cbmlab.load_dataset(paths[0].with_name("data.csv"))
        data = data.take(data.split != "test")
        encoder = open_encoder(DEFAULT_PATCH_MODEL, as_compute(device))
        files = [image.path for image in data.images]
        one_pass = min(embedding_seconds(encoder, files) for _ in range(2))
        for kept in ("on disk", "on the device") if device == "cpu" else ("as usual",):
            counts.clear()
            gc.collect()  # or the last model's encoder would be shared, with its patches
            with ExitStack() as stack:
                stack.enter_context(afresh())
                stack.enter_context(patch.object(PatchEncoder, "_encode", counting))
                if kept == "on the device":
                    stack.enter_context(patch.object(Hardware, "is_fast", True))
                    stack.enter_context(patch.object(Hardware, "spare_bytes", return_value=10**9))
                spent = seconds(lambda: cbmlab.train(data, "local-cbm", device=device))
            print(
                f"Patches kept {kept}: {spent / one_pass:.2f} passes of time; each image went "
                f"through the network {sum(counts) / len(data):.2f} times"
            )


def step(device: str) -> None:
    """Steps of `tuned-cbm`, with their feeding, over transformers' on one batch that stays put."""
    from transformers import AutoModel

    size, steps = (112, 10) if device == "cpu" else (224, 200)
    spent = []
    descend = fitting.descend

    def timed(*arguments: Any) -> None:
        spent.append(seconds(lambda: descend(*arguments)))

    network = AutoModel.from_pretrained(DEFAULT_PATCH_MODEL).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    pixels = torch.randn(32, 3, size, size, device=device)
    is_half = as_compute(device).hardware().precision == "bfloat16"

    def bare(count: int) -> None:
        for _ in range(count):
            with torch.autocast(pixels.device.type, torch.bfloat16, enabled=is_half):
                loss = network(pixels).pooler_output.square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    bare(1)
    with photos(160 if device == "cpu" else 8000, SMALL) as paths, afresh():
        data = cbmlab.load_dataset(paths[0].with_name("data.csv"))
        settings = {"steps": steps, "image_size": size, "flips": "none", "frozen_share": 0}
        settings["batch_size"] = len(pixels)
        with patch.object(fitting, "descend", timed):
            cbmlab.train(data, "tuned-cbm", device=device, **settings)
    print(f"A step at {size} pixels takes {spent[0] / seconds(lambda: bare(steps)):.2f} bare ones")


if __name__ == "__main__":
    run_parts(__doc__, loader, local, step, main_process)
