import numpy as np
import pytest
from PIL import Image

from cbmlab.auditing.locality import controls
from cbmlab.auditing.locality.edits import Hidden, Stencil, Swapped
from cbmlab.auditing.ratios import Bootstrap, capped_ratio
from cbmlab.data.images.refs import ImageInMemory
from cbmlab.data.marks import Box

SIZE = (60, 40)
EVERYTHING = np.ones((40, 60), dtype=bool)


def box(*corners):
    return Box(*corners).mask(SIZE)


def painted(*layers):
    pixels = np.zeros((40, 60, 3), np.uint8)
    for mask, shade in layers:
        pixels[mask] = shade
    return ImageInMemory(Image.fromarray(pixels))


@pytest.mark.parametrize("corners", [(25, 15, 35, 22), (15, 5, 45, 35), (0, 0, 60, 30)])
@pytest.mark.parametrize("view", [EVERYTHING, box(10, 0, 50, 40)])
def test_a_control_hides_as_many_pixels_that_the_model_sees_and_none_of_the_region(corners, view):
    region = box(*corners) & view
    other = box(12, 36, 16, 39)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        hidden = controls.matchable_part(region, view, rng)
        assert not (hidden & ~region).any()
        assert hidden.sum() == min(region.sum(), (view & ~region).sum())
        marked = controls.from_other_regions(hidden.sum(), [other], view & ~region, rng)
        assert marked[other].all()
        for control in (marked, controls.moved_off(hidden, region, view, rng)):
            assert control.sum() == hidden.sum()
            assert not (control & (region | ~view)).any()


def test_a_moved_shape_keeps_its_outline_and_its_distance_from_the_middle():
    shape = box(8, 16, 16, 24) & ~box(8, 16, 12, 20)
    moved = controls.moved_off(shape, shape, EVERYTHING, np.random.default_rng(0))
    before, after = np.argwhere(shape), np.argwhere(moved)
    assert len(np.unique(after - before, axis=0)) == 1
    assert np.linalg.norm(after.min(axis=0) + 4 - (20, 30)) == pytest.approx(18, abs=1)


def test_a_swap_brings_the_donors_region_and_touches_no_other():
    wall, thing = box(0, 0, 60, 20) & ~box(20, 10, 30, 25), box(20, 10, 30, 25)
    donors_thing = box(40, 5, 50, 30)
    donors_wall = box(0, 0, 60, 28) & ~donors_thing
    image = painted((wall, 50), (thing, 100))
    donor = painted((donors_wall, 200), (donors_thing, 250))
    swap = Swapped(image, Stencil.of(wall, thing), donor, Stencil.of(donors_wall, donors_thing))
    assert swap.load() == painted((wall, 200), (thing, 100)).load()
    assert swap.digest() != Swapped(image, swap.where, image, swap.donor_where).digest()


def test_edits_are_cached_apart():
    image = painted()
    edits = [Hidden(image, Stencil.of(box(0, 0, x, 9)), (c,) * 3) for x in (8, 9) for c in (1, 2)]
    assert len({image.digest(), *(edit.digest() for edit in edits)}) == 5


def test_the_interval_of_a_ratio_covers_the_truth_from_few_images():
    own, control = np.random.default_rng(0).exponential(size=(2, 20, 600))
    bootstrap = Bootstrap.over(20, None, 0)
    low, high = bootstrap.interval(capped_ratio(bootstrap.means(3 * own), bootstrap.means(control)))
    assert 0.92 < np.mean((low <= 3) & (high >= 3)) < 0.98
