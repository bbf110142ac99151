import weakref

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import cbmlab
from cbmlab.errors import CbmlabWarning


class Colours:
    def __init__(self, cache_key=None):
        self.cache_key, self.seen, self.most_alive = cache_key, [], 0

    def score(self, images, prompts):
        self.seen += map(weakref.ref, images)
        self.most_alive = max(self.most_alive, sum(image() is not None for image in self.seen))
        assert not any(image.info or hasattr(image, "filename") for image in images)
        channels = [["red", "green", "blue"].index(prompt.split()[-1]) for prompt in prompts]
        return np.array([image.getpixel((16, 16)) for image in images])[:, channels] / 255


@pytest.fixture
def data(squares):
    caption = PngImagePlugin.PngInfo()
    caption.add_text("class", "warm")
    Image.open(squares.parent / "images/000.png").save(
        squares.parent / "images/000.png", pnginfo=caption
    )
    return cbmlab.load_dataset(squares, concepts=["colour"])


def test_it_gets_pixels_and_prompts_a_batch_at_a_time(data):
    annotator = Colours()
    assert isinstance(annotator, cbmlab.Annotator)
    assert ((cbmlab.annotate(data, annotator).scores > 0.5) == data.truth).all()
    assert annotator.most_alive <= 16 + 2 * 8  # a batch, and what the threads have ready


@pytest.mark.parametrize(("key", "looks"), [(None, 240), ("v1", 120)])
def test_it_is_cached_only_under_a_key(data, key, looks):
    annotator = Colours(key)
    first, second = (cbmlab.annotate(data, annotator).scores for _ in range(2))
    assert ((first == second).all(), len(annotator.seen)) == (True, looks)


def test_a_wrong_shape_is_refused_and_constant_yes_is_flagged(data):
    annotator = Colours()
    annotator.score = lambda images, prompts: np.ones(len(images))
    with pytest.raises(cbmlab.InputError, match=r"shape \(16,\) for 16 images and 3 prompts"):
        cbmlab.annotate(data, annotator)
    annotator.score = lambda images, prompts: np.tile([0.9, 0.1, 0.1], (len(images), 1))
    with pytest.warns(CbmlabWarning, match="finds 'colour: blue' in nearly every image"):
        cbmlab.annotate(data, annotator)
