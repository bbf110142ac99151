"""The built-in data set: Shapes3d-like scenes, with its 42 concepts and the red-pill label."""

from collections.abc import Sequence

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.regions import Regions
from cbmlab.data.splits import make_split
from cbmlab.data.vocabulary import Concept
from cbmlab.readers.concept_lists import ListedConcept
from cbmlab.readers.datasets.rendering import SURFACES, Scene, Surface
from cbmlab.readers.truth import Truth, choose_concepts

DEFAULT_SIZE = 450
# Shapes3d spaces its hues evenly, so that its "lime" is no lime. These look like their names.
COLOURS = {
    "red": (240, 15, 15),
    "orange": (255, 140, 0),
    "yellow": (255, 240, 20),
    "green": (10, 145, 50),
    "lime": (150, 255, 20),
    "azure": (100, 205, 255),
    "blue": (15, 75, 255),
    "navy blue": (15, 20, 115),
    "purple": (150, 30, 200),
    "pink": (255, 135, 195),
}
SIZES = (
    *("miniscule", "very small", "small", "medium size"),
    *("slightly big", "big", "very big", "enormous"),
)
SHAPES = ("cube", "cylinder", "sphere", "pill")
_RADII = np.geomspace(0.25, 0.75, len(SIZES)).round(3).tolist()
_FACTORS = {
    "floor colour": [f"{colour} floor" for colour in COLOURS],
    "wall colour": [f"{colour} wall" for colour in COLOURS],
    "object colour": [f"{colour} object" for colour in COLOURS],
    "size": [f"{size} object" for size in SIZES],
    "shape": [f"{shape} shaped object" for shape in SHAPES],
}
_REGIONS = ("floor", "wall", "object", "object", "object")  # of the factors
_RED, _PILL = list(COLOURS).index("red"), SHAPES.index("pill")
_RED_PILL_EVERY = 6  # left to chance they are one scene in 40: too few to learn or to test on


def make_shapes(size: int, listed: Sequence[ListedConcept] | None, split_seed: int) -> Dataset:
    """The first `size` scenes of one fixed sequence."""
    scenes, factors = zip(*map(_draw_scene, range(size)), strict=True)
    labels = labels_of(np.array(factors))
    truth = truth_of(np.array(factors), listed)
    split = make_split(labels, None, split_seed)
    return Dataset(
        source="shapes",
        ids=tuple(f"scene-{index:05}" for index in range(size)),
        images=scenes,
        labels=labels,
        split=split,
        vocabulary=truth.vocabulary,
        truth=truth.values,
        regions=Regions(SURFACES, tuple(map(_surfaces, scenes))),
        drawn_split=split,
        split_seed=split_seed,
    )


def labels_of(codes: np.ndarray) -> np.ndarray:
    """`codes` is (n, 5): the floor's, the wall's and the object's colour, its size and shape."""
    is_red_pill = (codes[:, 2] == _RED) & (codes[:, 4] == _PILL)
    return np.where(is_red_pill, "red pill", "other").astype(object)


def truth_of(codes: np.ndarray, listed: Sequence[ListedConcept] | None) -> Truth:
    known = {
        Concept(name, group=group, region=_REGIONS[factor]): (codes[:, factor] == code).astype(
            float
        )
        for factor, (group, names) in enumerate(_FACTORS.items())
        for code, name in enumerate(names)
    }
    return choose_concepts(known, listed, len(codes))


def _surfaces(scene: Scene) -> dict[str, tuple[Surface]]:
    return {name: (Surface(scene, name),) for name in SURFACES}


def _draw_scene(index: int) -> tuple[Scene, list[int]]:
    rng = np.random.default_rng(index)
    floor, wall, colour, size, shape = (int(rng.integers(len(n))) for n in _FACTORS.values())
    if index % _RED_PILL_EVERY == 0:
        colour, shape = _RED, _PILL
    rgb = list(COLOURS.values())
    angle = round(float(rng.uniform(-30, 30)), 1)
    scene = Scene(rgb[floor], rgb[wall], rgb[colour], _RADII[size], SHAPES[shape], angle)
    return scene, [floor, wall, colour, size, shape]
