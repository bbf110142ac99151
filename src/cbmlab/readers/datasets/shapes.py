"""The built-in data set: Shapes3d-like scenes, with its 42 concepts and the red-pill label."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.edits import Edits
from cbmlab.data.regions import Regions
from cbmlab.data.splits import make_split
from cbmlab.data.vocabulary import Concept
from cbmlab.limits import check_size
from cbmlab.readers.datasets.layouts import ReadOptions, known_dataset
from cbmlab.readers.datasets.rendering import SURFACES, Scene, Surface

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
LEVELS = np.array([len(names) for names in _FACTORS.values()])
_REGIONS = ("floor", "wall", "object", "object", "object")  # of the factors
_RED, _PILL = list(COLOURS).index("red"), SHAPES.index("pill")
_RED_PILL_EVERY = 6  # left to chance they are one scene in 40: too few to learn or to test on


def read(path: Path, options: ReadOptions) -> Dataset:
    return _read(path, options, has_edits=False)


def read_pairs(path: Path, options: ReadOptions) -> Dataset:
    """After the scenes of `read` come the test scenes again, once with each factor changed."""
    return _read(path, options, has_edits=True)


def _read(path: Path, options: ReadOptions, has_edits: bool) -> Dataset:
    """The first scenes of one fixed sequence: more than usual only if the limit asks for more."""
    size = max(options.limit or 0, DEFAULT_SIZE)
    check_size("The limit", rows=size)
    scenes, factors = zip(*map(_draw_scene, range(size)), strict=True)
    codes = np.array(factors)
    ids = [f"scene-{index:05}" for index in range(size)]
    split = make_split(labels_of(codes), None, options.split_seed)
    edits = None
    if has_edits:
        edited = np.flatnonzero(split == "test").tolist()
        originals = np.repeat(edited, len(_FACTORS))
        new = np.vstack([edits_of(codes[row], np.random.default_rng([row, 1])) for row in edited])
        scenes += tuple(map(scene_of, new, (scenes[row].angle for row in originals)))
        ids += [f"{ids[row]}-{name.replace(' ', '-')}" for row in edited for name in _FACTORS]
        codes = np.vstack([codes, new])
        split = np.concatenate([split, split[originals]])
        edits = Edits.of(np.concatenate([np.full(size, -1), originals]))
    data = known_dataset(path, ids, scenes, labels_of(codes), split, concepts_of(codes), options)
    regions = Regions(SURFACES, tuple(map(_surfaces, scenes)))
    seed = options.split_seed
    return replace(data, regions=regions, edits=edits, drawn_split=split, split_seed=seed)


def edits_of(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(5, 5) from one scene's (5,): each row has another value in one factor."""
    return np.asarray((codes + np.diag(rng.integers(1, LEVELS))) % LEVELS)


def labels_of(codes: np.ndarray) -> np.ndarray:
    """`codes` is (n, 5): the floor's, the wall's and the object's colour, its size and shape."""
    is_red_pill = (codes[:, 2] == _RED) & (codes[:, 4] == _PILL)
    return np.where(is_red_pill, "red pill", "other").astype(object)


def concepts_of(codes: np.ndarray) -> dict[Concept, np.ndarray]:
    return {
        Concept(name, group=group, region=region): (column == code).astype(float)
        for (group, names), region, column in zip(_FACTORS.items(), _REGIONS, codes.T, strict=True)
        for code, name in enumerate(names)
    }


def _surfaces(scene: Scene) -> dict[str, tuple[Surface]]:
    return {name: (Surface(scene, name),) for name in SURFACES}


def _draw_scene(index: int) -> tuple[Scene, list[int]]:
    rng = np.random.default_rng(index)
    floor, wall, colour, size, shape = (int(rng.integers(len(n))) for n in _FACTORS.values())
    if index % _RED_PILL_EVERY == 0:
        colour, shape = _RED, _PILL
    codes = [floor, wall, colour, size, shape]
    return scene_of(codes, round(float(rng.uniform(-30, 30)), 1)), codes


def scene_of(codes: Iterable[int], angle: float) -> Scene:
    floor, wall, colour, size, shape = codes
    rgb = list(COLOURS.values())
    return Scene(rgb[floor], rgb[wall], rgb[colour], _RADII[size], SHAPES[shape], angle)
