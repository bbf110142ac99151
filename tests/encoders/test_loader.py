"""Images are decoded on all cores, once, and not again; and the cache keeps to its bound."""

import os
import pickle
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import cbmlab
from cbmlab import InputError
from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind, sizes_by_kind
from cbmlab.data.images import decoded, loader, refs
from cbmlab.data.images.held import HeldImage
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import Hardware
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.futures import ahead
from tests.marked_pictures import with_marks_on, write_spots

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def forking(monkeypatch):
    monkeypatch.setattr(loader, "_LEAST_TO_FORK", 20)
    monkeypatch.setattr("cbmlab.futures.core_count", lambda: 3)
    monkeypatch.setattr("cbmlab.futures.can_fork", lambda: sys.platform == "linux")


@pytest.fixture
def decodes(monkeypatch, tmp_path):
    """Since it was last called, by file. They are counted on disk, for all processes."""
    log = tmp_path / "decodes.log"
    to_rgb = refs.to_rgb

    def logged(image, reading):
        with log.open("a") as file:
            print(getattr(image, "filename", ""), file=file)
        return to_rgb(image, reading)

    def counts():
        found = Counter(log.read_text().split())
        log.write_text("")
        return found

    monkeypatch.setattr(refs, "to_rgb", logged)
    return counts


@on_linux
def test_processes_give_what_threads_do(forking, squares, tiny_clip, monkeypatch, tmp_path):
    paths = sorted((squares.parent / "images").iterdir())
    images = refs.as_image_refs(paths)
    workers = set(loader.each_image(lambda _: os.getpid(), images))
    assert os.getpid() not in workers
    held = [HeldImage("own", paths.__getitem__, row) for row in range(len(paths))]
    assert set(loader.each_image(lambda _: os.getpid(), held)) == {os.getpid()}
    found = cbmlab.embed(images, tiny_clip)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "other"))
    np.testing.assert_array_equal(found, cbmlab.embed(held, tiny_clip))
    paths[3].write_bytes(paths[3].read_bytes()[:60])
    with pytest.raises(InputError, match=f"(?s)Cannot read 1 image.*{paths[3].name}"):
        cbmlab.embed(paths, tiny_clip)


@on_linux
def test_a_killed_worker_is_an_error_and_a_killed_parent_leaves_none(forking):
    with pytest.raises(OSError, match="was killed"):
        list(ahead(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(9), may_fork=True))
    program = (
        "import os, multiprocessing; from cbmlab.forks import forked\n"
        "with forked(abs, 3, 3) as start:\n"
        "    start(1)(); print(*(p.pid for p in multiprocessing.active_children()), flush=True)\n"
        "    os.kill(os.getpid(), 9)"
    )
    # Its output ends only once every worker has ended too.
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert len(ended.stdout.split()) == 3


@pytest.mark.parametrize("method", ["cbm", "local-cbm", "tuned-cbm"])
def test_a_cold_run_decodes_each_image_once_and_a_warm_one_none(
    method, forking, decodes, squares, tiny_dinov2, tmp_path
):
    steps = {"epochs": 1} if method == "cbm" else {"steps": 3}
    settings = {"backbone": tiny_dinov2, "options": steps, "metrics": [], "images": False}
    cbmlab.run(squares, methods=[method], out=tmp_path / "cold", **settings)
    assert decodes() == dict.fromkeys(map(str, (squares.parent / "images").iterdir()), 1)
    cbmlab.run(squares, methods=[method], out=tmp_path / "warm", **settings)
    assert not decodes()


def test_kept_pixels_are_the_files_own_with_or_without_room(tmp_path, monkeypatch, decodes):
    monkeypatch.setattr(decoded, "MOST_BYTES", 700)
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    on_its_side = Image.Exif()
    on_its_side[274] = 6
    for path in paths:
        Image.fromarray(rng.integers(256, size=(8, 12, 4), dtype=np.uint8)).save(
            path, exif=on_its_side
        )
    expected = [image.load() for image in refs.as_image_refs(paths)]
    decodes()
    loader.decode_once(images := refs.as_image_refs(paths))
    for _ in range(2):
        assert [image.load() for image in images] == expected
    assert list(decodes().values()) == [1, 1, 2, 2]
    assert pickle.loads(pickle.dumps(images[0])).load() == expected[0]


def test_a_file_that_is_damaged_after_it_was_found_readable_is_named(squares):
    loader.check_images(cbmlab.load_dataset(squares).images)
    path = min((squares.parent / "images").iterdir())
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=path.name):
        loader.check_images(cbmlab.load_dataset(squares).images)


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return write_spots(tmp_path_factory.mktemp("spots"), count=24, test_every=4)


@pytest.mark.parametrize("room", [10**9, 100_000, 0])
def test_a_fast_device_keeps_patches_to_itself_and_gives_the_same_model(
    room, spots, tiny_dinov2, monkeypatch, tmp_path
):
    def scores(backbone):
        model = cbmlab.train(with_marks_on(spots, []), "local-cbm", backbone=backbone)
        return model.concepts(spots).to_numpy()

    expected = scores(tiny_dinov2)
    assert Kind.PATCHES in sizes_by_kind()
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("CBMLAB_BATCH_SIZE", str(5 + room % 7))  # so that no encoder is shared
    monkeypatch.setattr(Hardware, "is_fast", True)
    monkeypatch.setattr(Hardware, "spare_bytes", lambda _, in_memory: room)
    np.testing.assert_allclose(scores(tiny_dinov2), expected, atol=0.05)
    assert Kind.PATCHES not in sizes_by_kind()


def test_patches_keep_to_the_bound_and_nothing_else_is_dropped(spots, tiny_dinov2, monkeypatch):
    answers = VectorCache({"sample": "answers"}, Kind.ANSWERS)
    answers.write_bytes({"paid": bytes(100_000)})
    others = VectorCache({"sample": "patches"}, Kind.PATCHES)
    others.write_bytes({"old": bytes(100_000)})
    monkeypatch.setenv("CBMLAB_CACHE_GB", "0.0003")
    encoder = PatchEncoder(find_checkpoint(tiny_dinov2), Hardware("cpu", "float32", 4))
    first, again = (encoder.patches(spots.images, [1, 2, 3, 4])[2] for _ in range(2))
    np.testing.assert_allclose(first, again, atol=0.02)
    sizes = sizes_by_kind()
    assert sizes[Kind.PATCHES] > 100_000
    assert sizes.total() < 320_000
    assert answers.holds(["paid"])
    assert not others.path.exists()

    later = PatchEncoder(encoder.checkpoint, encoder.hardware)
    keys = [f"{image.digest()} 2" for image in spots.images[-4:]]
    assert not later._store.holds(keys)
    later.patches(spots.images[-4:], [2])
    assert later._store.holds(keys) == set(keys)
    assert sizes_by_kind().total() < 320_000


def test_the_command_shows_the_cache_and_clears_answers_only_by_name(command, private_cache):
    assert "holds 0.0 MB" in command("cache")[1]
    for kind in (Kind.ANSWERS, Kind.PATCHES, Kind.FEATURES):
        VectorCache({"sample": kind}, kind).write_bytes({"key": bytes(10**6 * kind)})
    mine = private_cache / "notes.txt"
    mine.write_text("kept")
    assert "2.0 MB  patches" in command("cache")[1]
    assert command("cache", "patches")[0] == command("cache", "--clear", "all")[0] == 2
    assert "cbmlab cache --clear answers" in command("cache", "--clear")[1]
    assert list(sizes_by_kind()) == [Kind.ANSWERS]
    assert "holds 0.0 MB" in command("cache", "--clear", "answers")[1]
    assert list(private_cache.rglob("*.*")) == [mine]
