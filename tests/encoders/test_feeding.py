"""Getting images to the device: ahead of it, in batches that fit, at the chosen precision."""

import threading
from concurrent.futures import Executor, Future

import numpy as np
import pytest
import torch

import cbmlab
from cbmlab import InputError
from cbmlab.annotators.api import ANNOTATORS, AnnotatorSpec
from cbmlab.encoders import checkpoints
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.futures import ahead
from cbmlab.studies import jobs
from tests import tiny_models

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.mark.parametrize(("cores", "most"), [(1, 3), (2, 5), (16, 17), (128, 17)])
def test_work_is_done_ahead_in_order_and_never_far_ahead(cores, most, monkeypatch):
    monkeypatch.setattr("cbmlab.futures.core_count", lambda: cores)
    taken = []
    second_is_done = threading.Event()

    def square(number):
        if number == 1:
            second_is_done.set()
        return number**2

    squares = ahead(square, (taken.append(n) or n for n in range(1000)))
    assert next(squares) == 0
    assert second_is_done.wait(10)
    assert len(taken) <= most
    assert list(squares) == [n**2 for n in range(1, 1000)]


def test_a_batch_that_does_not_fit_is_halved_for_good(squares, tiny_clip, monkeypatch, tmp_path):
    images = cbmlab.load_dataset(squares).images[:32]
    expected = cbmlab.embed(images, tiny_clip)
    sizes, output = [], ImageEncoder._output

    def cramped(self, prepared):
        sizes.append(len(prepared))
        if sizes[-1] > 4:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return output(self, prepared)

    monkeypatch.setattr(ImageEncoder, "_output", cramped)
    monkeypatch.setenv("CBMLAB_BATCH_SIZE", "16")
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "other"))
    found = cbmlab.embed(images, tiny_clip, device=torch.device("cpu"))
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert sizes == [3, 16, 8, *[4] * 8]  # the first is the screening


def test_flags_set_the_precision_for_one_command(command, squares, tiny_clip, tmp_path):
    usual = as_compute("cpu").hardware()
    annotate = "annotate", squares, "--limit", 12, "--model", tiny_clip, "--out", tmp_path / "a.csv"
    assert command(*annotate, "--precision", "float16", "--batch-size", 5)[0] == 0
    assert '"precision": "float16"' in (tmp_path / "a.provenance.json").read_text()
    assert as_compute("cpu").hardware() == usual
    assert "Unknown precision 'half'" in command(*annotate, "--precision", "half")[2]
    assert "positive whole number" in command(*annotate, "--batch-size", 0)[2]


def test_all_unreadable_images_are_named_at_the_first(squares, tiny_clip):
    paths = sorted((squares.parent / "images").iterdir())
    for path in (paths[0], paths[-1]):
        path.write_bytes(path.name.encode())
    with pytest.raises(InputError, match="Cannot read 2 images"):
        cbmlab.embed(paths, tiny_clip)


@pytest.fixture(params=["owl", "dino"])
def detector(request, tmp_path):
    if request.param == "owl":
        return tiny_models.save_owl(tmp_path / "owl", 2)
    return tiny_models.save_grounding_dino(tmp_path / "dino")


def test_a_detector_finds_the_same_in_batches(detector, squares, monkeypatch, tmp_path):
    monkeypatch.setenv("CBMLAB_PRECISION", "float32")
    data = cbmlab.load_dataset(squares, concepts=["red wing", "long beak"]).take(np.arange(5))
    found = []
    for size in ("1", "16"):
        monkeypatch.setenv("CBMLAB_BATCH_SIZE", size)
        monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / size))
        found.append(cbmlab.annotate(data, "detector", model=detector))
    np.testing.assert_allclose(found[0].scores, found[1].scores, atol=1e-3)
    assert np.ptp(found[0].scores, axis=0).max() > 2e-3


def test_a_worker_loads_a_detector_once_for_all_its_shards(detector, squares, monkeypatch):
    class Source:
        def load(self):
            return cbmlab.load_dataset(squares, concepts=["red wing"])

    loads, load = [], checkpoints.load_network
    monkeypatch.setattr(checkpoints, "load_network", lambda *a: loads.append(a) or load(*a))
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    kind = ANNOTATORS["detector"]
    spec = AnnotatorSpec(kind, kind.options(model=str(detector)))
    for row in range(3):
        jobs.annotate_shard(Source(), np.array([row]), spec, as_compute("cpu"))
    assert len(loads) == 1


def test_grounding_dino_is_not_rounded(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    kind = ANNOTATORS["detector"]
    options = kind.options(model=str(tiny_models.save_grounding_dino(tmp_path)))
    assert kind.make(options, as_compute("cpu")).hardware.precision == "float32"


def test_a_worker_gets_the_precision_without_the_environment(squares, tiny_clip, monkeypatch):
    class Elsewhere(Executor):
        def submit(self, work, *arguments):
            monkeypatch.delenv("CBMLAB_PRECISION", raising=False)
            future = Future()
            future.set_result(work(*arguments))
            return future

    monkeypatch.setenv("CBMLAB_PRECISION", "float16")
    file = squares.with_name("study.toml")
    file.write_text(
        f"methods = ['cbm']\nmetrics = []\noptions = {{backbone = '{tiny_clip}', epochs = 1}}\n"
        f"datasets = [{{path = '{squares.name}', limit = 24}}]"
    )
    cbmlab.study(file, file.with_name("out"), executor=Elsewhere())
    (model,) = file.with_name("out").glob("jobs/*/model")
    assert cbmlab.load_model(model).backbone["precision"] == "float16"
