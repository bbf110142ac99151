"""The annotators' throughput against the plain way of calling the same models, in one run.

    python -m benchmarks.annotator_speed

Both go through `cbmlab.annotate` with an empty cache, so checking, hashing and storing count.
Loading the weights counts on neither side.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

import cbmlab
from cbmlab.annotators.chat.annotator import Chat, ChatOptions
from cbmlab.annotators.chat.local import LocalChat
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.checkpoints import load_network, load_part
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.encoders.hardware import as_compute


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, CBMLAB_CACHE=cache):
        started = time.perf_counter()
        result = work()
        return time.perf_counter() - started, result


def scenes_on_disk(folder: Path, count: int, concepts: int) -> Dataset:
    shapes = cbmlab.load_dataset("shapes", limit=count)
    for name, label, image in zip(shapes.ids, shapes.labels, shapes.images, strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        image.load().resize((500, 375)).save(folder / label / f"{name}.jpg")
    return cbmlab.load_dataset(folder, concepts=shapes.vocabulary.names[-concepts:])


def chat(folder: Path) -> None:
    data, annotator = scenes_on_disk(folder, 1, 30), Chat(ChatOptions(), as_compute())
    model, template = annotator.model, annotator.usual_template(label_aware=False)
    assert isinstance(model, LocalChat)
    prompts = [model.prompt([template.format(concept=name)]) for name in data.vocabulary.names]
    model.full_pass(data.images[0].load(), prompts[0])

    def one_pass_each() -> np.ndarray:
        yes, no = np.vstack([model.full_pass(data.images[0].load(), p) for p in prompts]).T
        return yes / (yes + no)

    with (
        mock.patch.object(LocalChat, "network", model.network),
        mock.patch.object(LocalChat, "processor", model.processor),
    ):
        ours, scores = timed(lambda: cbmlab.annotate(data, "chat", checks=False).scores[0])
    plain, expected = timed(one_pass_each)
    print(f"chat, 30 concepts: {ours:.1f} s an image; one full pass each: {plain:.1f} s")
    print(f"  {plain / ours:.1f}x; scores differ by at most {np.abs(scores - expected).max():.0e}")


def similarity(folder: Path) -> None:
    encoder = open_encoder(DEFAULT_MODEL, as_compute())  # held, so that annotate finds it loaded
    checkpoint, hardware = encoder.checkpoint, encoder.hardware
    network = load_network("AutoModel", checkpoint, hardware)
    processor = load_part("AutoImageProcessor", checkpoint, backend="pil")
    tokenizer = load_part("AutoTokenizer", checkpoint)
    data = scenes_on_disk(folder, 48, 4)
    paths = [folder / name for name in data.ids]

    @torch.inference_mode()
    def bare() -> np.ndarray:
        ids = tokenizer(
            list(data.vocabulary.names), padding="max_length", max_length=64, return_tensors="pt"
        )
        texts, images = (
            network.get_text_features(ids.input_ids.to(hardware.device)).pooler_output,
            [],
        )
        for start in range(0, len(paths), hardware.batch_size):
            batch = [
                Image.open(path).convert("RGB")
                for path in paths[start : start + hardware.batch_size]
            ]
            pixels = processor(batch, return_tensors="pt").to(
                device=hardware.device, dtype=network.dtype
            )
            images.append(network.get_image_features(**pixels).pooler_output)
        return (
            torch.cosine_similarity(torch.cat(images)[:, None], texts, dim=2).float().cpu().numpy()
        )

    def ours() -> np.ndarray:
        return cbmlab.annotate(cbmlab.load_dataset(folder, concepts=data.vocabulary.names)).scores

    timed(lambda: cbmlab.annotate(data.take(np.arange(2))).scores)
    pairs = [(timed(ours), timed(bare)) for _ in range(3)]
    rates = [len(data) / statistics.median(pair[side][0] for pair in pairs) for side in (0, 1)]
    gap = np.abs(pairs[0][0][1] - pairs[0][1][1]).max()
    print(f"similarity: {rates[0]:.2f} images/s; the bare model: {rates[1]:.2f}")
    print(f"  {rates[0] / rates[1]:.0%} of its throughput; scores differ by at most {gap:.0e}")


if __name__ == "__main__":
    for benchmark in (chat, similarity):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
