"""SmolVLM's real weights, in this process and behind `transformers serve`."""

import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

import cbmlab
from cbmlab.annotators.cached import answer_key, cache_of
from cbmlab.annotators.chat.annotator import DEFAULT_CHAT_MODEL, Chat, ChatOptions
from cbmlab.annotators.chat.local import LocalChat
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import as_compute
from cbmlab.errors import CbmlabWarning

TEMPLATE = "Reply only with Yes or No. Is this picture {concept}?"


@pytest.fixture
def plain(tmp_path):
    """A red and a blue picture."""
    for colour in ("red", "blue"):
        (tmp_path / "plain" / colour).mkdir(parents=True)
        Image.new("RGB", (64, 48), colour).save(tmp_path / "plain" / colour / "a.png")
    return lambda *concepts: cbmlab.load_dataset(tmp_path / "plain", concepts=concepts)


@pytest.mark.filterwarnings("error::cbmlab.errors.CbmlabWarning")
def test_shared_work_gives_a_full_pass_s_probability_and_a_rerun_loads_no_model(plain, monkeypatch):
    data = plain("blue", "red", "a deep shade of red")
    scores = cbmlab.annotate(data, "chat", templates=TEMPLATE).scores
    assert (scores[:, :2] > 0.5).tolist() == [[True, False], [False, True]]

    folder = find_checkpoint(DEFAULT_CHAT_MODEL).folder
    processor = AutoProcessor.from_pretrained(folder, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    content = [
        {"type": "image"},
        {"type": "text", "text": TEMPLATE.format(concept="a deep shade of red")},
    ]
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    with torch.no_grad():
        chances = (
            model(**processor(text=prompt, images=[data.images[1].load()], return_tensors="pt"))
            .logits[0, -1]
            .softmax(0)
        )
    yes, no = (
        sum(
            chances[processor.tokenizer.encode(form)[0]]
            for form in (w, w.lower(), f" {w}", f" {w.lower()}")
        )
        for w in ("Yes", "No")
    )
    assert scores[1, 2] == pytest.approx(float(yes / (yes + no)), abs=0.03)

    monkeypatch.setattr(LocalChat, "network", property(lambda _: pytest.fail("loaded the model")))
    assert (cbmlab.annotate(data, "chat", templates=TEMPLATE).scores == scores).all()


def test_an_unclear_reply_gets_one_follow_up(plain, monkeypatch):
    prompts, full_pass = [], LocalChat.full_pass
    monkeypatch.setattr(
        LocalChat, "full_pass", lambda s, i, p: prompts.append(p) or full_pass(s, i, p) * 0
    )
    with pytest.raises(cbmlab.InputError, match="neither yes nor no|cut off"):
        data = plain("colour").take(np.array([0]))
        cbmlab.annotate(
            data, "chat", templates="What {concept} is this?", checks=False, max_tokens=12
        )
    assert len(prompts) == 1
    assert "Answer with one word" in prompts[0]


@pytest.fixture
def served(tmp_path):
    """The model with its tiling turned off, which a server offers no setting for."""
    source, folder = find_checkpoint(DEFAULT_CHAT_MODEL).folder, tmp_path / "model"
    folder.mkdir()
    for path in source.iterdir():
        if path.name == "preprocessor_config.json":
            (folder / path.name).write_text(
                path.read_text().replace('splitting": true', 'splitting": false')
            )
        else:
            (folder / path.name).symlink_to(path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
    ]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with (tmp_path / "serve.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        for _ in range(360):
            assert process.poll() is None, (tmp_path / "serve.log").read_text()
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(0.5)
        yield {"model": str(folder), "base_url": f"http://127.0.0.1:{port}/v1"}
    finally:
        process.kill()
        process.wait()


def test_a_real_server(plain, served):
    with pytest.warns(CbmlabWarning, match="gives no probabilities") as caught:
        annotations = cbmlab.annotate(
            plain("blue", "red"), "chat", templates=TEMPLATE, concurrency=2, **served
        )
    assert len(caught) == 1
    assert (annotations.scores > 0.5).tolist() == [[True, False], [False, True]]


def test_probabilities_cached_under_the_first_reading_are_kept(plain, monkeypatch):
    data = plain("red")
    earlier = cache_of(Chat(ChatOptions(), as_compute()).model.recipe)
    for image, chance in zip(data.images, (0.25, 1), strict=True):  # a 1 was read from text
        earlier.write({answer_key(image, "red"): np.array([chance])})
    monkeypatch.setattr(LocalChat, "masses", lambda *_: np.array([[0.75, 0.25]]))
    scores = cbmlab.annotate(data, "chat", templates="{concept}", checks=False).scores
    assert scores.ravel().tolist() == [0.25, 0.75]
