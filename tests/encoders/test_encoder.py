import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoImageProcessor, AutoModel

import cbmlab
from cbmlab import InputError
from cbmlab.cache import VectorCache
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.errors import CbmlabWarning
from tests import tiny_models


@pytest.fixture
def encoded(monkeypatch):
    """Counts the images that reach the network."""
    seen, encode = [], ImageEncoder._encode_images
    monkeypatch.setattr(
        ImageEncoder, "_encode_images", lambda self, x: seen.extend(x) or encode(self, x)
    )
    return seen


def test_images_are_cached_by_content_and_by_weights(squares, tiny_clip, encoded, tmp_path):
    paths = sorted((squares.parent / "images").iterdir())[:6]
    first = cbmlab.embed(paths, tiny_clip)
    renamed = shutil.copy(paths[0], tmp_path / "renamed.png")
    assert (cbmlab.embed([*paths, renamed], tiny_clip) == first[[0, 1, 2, 3, 4, 5, 0]]).all()
    assert len(encoded) == 6
    shutil.copy(squares.parent / "images/050.png", renamed)
    assert not np.allclose(cbmlab.embed(renamed, tiny_clip), first[:1])
    assert not np.allclose(
        cbmlab.embed(paths, tiny_models.save_clip(tmp_path / "other", seed=1)), first
    )


def test_an_interrupted_job_resumes(squares, tiny_clip, encoded, monkeypatch):
    data, encode = cbmlab.load_dataset(squares), ImageEncoder._encode_images

    def interrupted(self, images):
        if len(encoded) >= 64:
            raise KeyboardInterrupt
        return encode(self, images)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ImageEncoder, "_encode_images", interrupted)
        cbmlab.embed(data, tiny_clip)
    cbmlab.embed(data, tiny_clip)
    assert len(encoded) == 120


def test_a_plain_vision_model_gives_its_class_token(squares, tmp_path):
    folder, image = (
        tiny_models.save_vit_classifier(tmp_path / "vit"),
        cbmlab.load_dataset(squares).images[0],
    )
    pixels = AutoImageProcessor.from_pretrained(folder)(image.load(), return_tensors="pt")
    expected = AutoModel.from_pretrained(folder)(**pixels).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(cbmlab.embed([image], folder), expected, atol=0.05)
    with pytest.raises(InputError, match="cannot compare images with text"):
        cbmlab.annotate(cbmlab.load_dataset(squares), model=folder)


@pytest.mark.parametrize(
    ("features", "precision"), [({"avx2": True}, "float32"), ({"amx_bf16": True}, "bfloat16")]
)
def test_precision_follows_the_processor(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert as_compute("cpu").hardware().precision == precision
    with pytest.raises(InputError, match="Device 'tpu' is not available"):
        as_compute("tpu").hardware()


def test_damage_to_the_cache_costs_only_what_was_damaged():
    cache = VectorCache({})
    cache.write({"a": np.ones(3), "b": np.ones(3)})
    with sqlite3.connect(cache.path) as database:
        database.execute("UPDATE vectors SET vector = x'00000000' WHERE key = 'a'")
    database.close()
    assert list(cache.read("ab")) == ["b"]
    cache.path.write_bytes(b"not a database" * 100)
    with pytest.warns(CbmlabWarning, match="damaged"):
        assert cache.read("ab") == {}
    cache.write({"a": np.ones(3)})
    assert list(cache.read("ab")) == ["a"]


def test_an_unusable_cache_costs_no_result(squares, tiny_clip, monkeypatch):
    monkeypatch.setenv("CBMLAB_CACHE", str(squares))
    with pytest.warns(CbmlabWarning, match="cannot be used"):
        assert cbmlab.embed(cbmlab.load_dataset(squares), tiny_clip).shape == (120, 16)


def test_writers_share_a_cache():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: VectorCache({}).write({str(n): np.full(2, n)}), range(40)))
    found = VectorCache({}).read(map(str, range(40)))
    assert [found[str(n)][0] for n in range(40)] == list(range(40))


def test_a_stuck_lock_is_waited_out_once(monkeypatch):
    waits, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, wait: waits.append(wait) or connect(path, 0)
    )
    VectorCache({}).write({"a": np.ones(3)})
    with closing(connect(VectorCache({}).path)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.warns(CbmlabWarning, match="locked"):
            assert [VectorCache({}).read("a") for _ in range(3)] == [{}] * 3
    assert waits == [120, 120, 0, 0]
    assert list(VectorCache({}).read("a")) == ["a"]


def test_two_who_meet_a_damaged_file_both_go_on(monkeypatch):
    first, second = VectorCache({}), VectorCache({})
    first.write({})
    first.path.write_bytes(b"not a database" * 100)
    recover = second._recover
    monkeypatch.setattr(second, "_recover", lambda error: (first._recover(error), recover(error)))
    with pytest.warns(CbmlabWarning, match="damaged"):
        assert second.read("a") == {}
