"""`mark`: a few varied train images, on a page where an expert marks their regions."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.data.dataset import Dataset, check_has_images
from cbmlab.data.images import check_images
from cbmlab.data.marks import Box, Mark, MaskFile, Point
from cbmlab.data.splits import check_seed, codes_of, stratified_sample
from cbmlab.encoders.encoder import Encoder
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.errors import InputError, counted, unknown_name, warn
from cbmlab.folders import new_result
from cbmlab.names import check_unique, name_key, plain_text
from cbmlab.pipeline import steps
from cbmlab.pipeline.sides import Sides
from cbmlab.repairing.acquisition import check_budget, pick
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.report.marking_page import COLUMNS, render_marking_page
from cbmlab.storage import PathLike, write_bytes

_LEAST_CANDIDATES, _CANDIDATES_FOR_EACH = 300, 5  # only these are encoded


def mark(
    data: Dataset | PathLike,
    budget: int,
    out: PathLike,
    *,
    region: str | Sequence[str] | None = None,
    backbone: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    **data_options: Any,
) -> Path:
    """Pick varied train images, and write a page on which to mark their regions.

    The page exports a regions table. If the data has marks, other images are picked, and the table
    holds both.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads
    budget : how many images to mark
    out : the folder for the page. A different page that is there already stays, beside the new one
    region : the regions to ask for; by default all that the concepts name
    backbone : the vision transformer that tells which images are alike
    seed : decides the candidates, where there are many images
    device, data_options : as for `run`

    Returns
    -------
    Path of the page

    Raises
    ------
    InputError : if no region is named, or the data has no train rows

    Examples
    --------
    >>> cbmlab.mark("shapes", 3, "marks", limit=20).as_posix()
    'marks/marking.html'
    """
    check_budget(budget, least=1)
    seed = check_seed(seed)
    folder = Path(out)
    with new_result(folder, replaces=lambda _: False):
        sides = Sides(folder)
        data = sides.kept(steps.load(data, data_options))
        check_has_images(data, "Marking")
        regions = regions_to_mark(data, [region] if isinstance(region, str) else region or ())
        encoder = open_patch_encoder(backbone or DEFAULT_PATCH_MODEL, device)
        page = write_marking_page(folder, "marked", data, regions, budget, encoder, seed)
        sides.record(data)
    return page


def regions_to_mark(data: Dataset, wanted: Sequence[str] = ()) -> dict[str, list[str]]:
    """Each region, with the groups and the lone concepts that are read there."""
    regions = {name_key(name): name for name in data.regions.names} if data.regions else {}
    named = {name_key(c.region): c.region for c in data.vocabulary if c.region}
    regions = named or regions
    if wanted:
        wanted = list(map(plain_text, wanted))
        check_unique(wanted, "region")
        for name in wanted:
            if not name or (named and name_key(name) not in named):
                raise unknown_name("region", name, list(named.values()))
        regions = {name_key(name): regions.get(name_key(name), name) for name in wanted}
    if not regions:
        raise InputError(
            "No concept names a region to mark. Give --concepts a list with a column 'region'."
        )
    read_at: dict[str, dict[str, None]] = {key: {} for key in regions}
    for concept in data.vocabulary:
        read_at.get(name_key(concept.region or ""), {})[concept.group or concept.name] = None
    return {name: list(read_at[key]) for key, name in regions.items()}


def write_marking_page(
    folder: Path,
    name: str,
    data: Dataset,
    regions: dict[str, list[str]],
    budget: int,
    encoder: Encoder,
    seed: int,
) -> Path:
    """Never over another page, whose marks may be in a browser and not yet exported."""
    is_train = data.split == "train"
    if not is_train.any():
        raise InputError(f"{data.source} has no train rows to mark. Check its split and --limit.")
    marked = _is_marked(data, regions) & is_train
    starts_afresh = (marked == is_train).all()  # as with `shapes`, which brings its masks
    if starts_afresh:
        marked[:] = False
    rows = _varied_rows(data, is_train & ~marked, marked, budget, encoder, seed)
    if len(rows) < budget:
        warn(f"Only {counted(len(rows), 'train image')} can be marked, of a budget of {budget}.")
    images = {data.ids[row]: data.images[row] for row in rows}
    earlier = [] if starts_afresh else list(_earlier_marks(data))
    page = render_marking_page(name, images, regions, earlier).encode()
    paths = (folder / ("marking.html" if n == 1 else f"marking-{n}.html") for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == page)
    write_bytes(path, page)
    return path


def _is_marked(data: Dataset, regions: dict[str, list[str]]) -> np.ndarray:
    """(n,) mask. A table may leave out what isn't visible, so any of the regions will do."""
    if data.regions is None:
        return np.zeros(len(data), dtype=bool)
    wanted = set(map(name_key, regions))
    return np.array([not wanted.isdisjoint(map(name_key, own)) for own in data.regions.marks])


def _varied_rows(
    data: Dataset, free: np.ndarray, marked: np.ndarray, budget: int, encoder: Encoder, seed: int
) -> np.ndarray:
    most = max(_LEAST_CANDIDATES, _CANDIDATES_FOR_EACH * budget)
    candidates = stratified_sample(data.labels[free], data.split[free], most, seed)
    rows = np.concatenate([np.flatnonzero(marked)[:most], np.flatnonzero(free)[candidates]])
    images = [data.images[row] for row in rows]
    check_images(images)
    everyone = np.ones(len(rows), dtype=bool)
    space = FeatureSpace(encoder.embed_images(images), codes_of(data.labels[rows]), everyone)
    return rows[pick(space, free[rows], marked[rows], budget, "informative", seed)]


def _earlier_marks(data: Dataset) -> Iterator[list[object]]:
    """As rows of the export, so that one file holds every round's marks."""
    left_out = 0
    for image, marks in zip(data.ids, data.regions.marks if data.regions else (), strict=False):
        for region, own in marks.items():
            for cells in map(_as_cells, own) if own else [{"visible": 0}]:
                if cells is None:
                    left_out += 1
                    continue
                cells = {"image": image, "region": region, "visible": 1, **cells}
                yield [cells.get(column, "") for column in COLUMNS]
    if left_out:
        warn(
            f"A regions table cannot hold outlines, so the page's export lacks "
            f"{counted(left_out, 'earlier mark')}. Give those as mask files to keep them."
        )


def _as_cells(mark: Mark) -> dict[str, object] | None:
    if isinstance(mark, MaskFile):
        return {"mask": str(mark.path.absolute())}
    return asdict(mark) if isinstance(mark, Point | Box) else None
