"""`mark`: a few varied train images, on a page where an expert marks their regions."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.data.dataset import Dataset, check_has_images
from cbmlab.data.image_codes import image_code, in_order_of_codes
from cbmlab.data.images.loader import check_images
from cbmlab.data.images.refs import ImageRef, upright_size
from cbmlab.data.marks import Box, Mark, Point
from cbmlab.data.splits import check_seed, codes_of, stratified_sample
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.errors import InputError, check_whole_number, counted, unknown_name, warn
from cbmlab.folders import new_result
from cbmlab.names import check_unique, name_key, plain_text
from cbmlab.pipeline import steps
from cbmlab.pipeline.split_record import SplitRecord
from cbmlab.repairing.acquisition import pick
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.report.expert_page import keeps_progress_under
from cbmlab.report.marking_page import COLUMNS, marking_key, render_marking_page
from cbmlab.report.questions import Question, questions_of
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
    check_whole_number(budget, "The budget")
    seed = check_seed(seed)
    compute = as_compute(device)
    folder = Path(out)
    with new_result(folder, replaces=lambda _: False):
        sides = SplitRecord(folder)
        data = sides.kept(steps.load(data, data_options))
        regions = regions_to_mark(data, [region] if isinstance(region, str) else region or ())
        encoder = open_patch_encoder(backbone or DEFAULT_PATCH_MODEL, compute)
        page = write_marking_page(folder, "marked", data, regions, budget, encoder, seed)
        sides.record(data)
    return page


def regions_to_mark(data: Dataset, wanted: Sequence[str] = ()) -> dict[str, list[Question]]:
    """Each region, with the groups and the lone concepts that are read there."""
    check_has_images(data, "Marking")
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
    read_at: dict[str, list[int]] = {key: [] for key in regions}
    for column, concept in enumerate(data.vocabulary):
        read_at.get(name_key(concept.region or ""), []).append(column)
    return {name: questions_of(data.vocabulary.take(read_at[key])) for key, name in regions.items()}


def write_marking_page(
    folder: Path,
    name: str,
    data: Dataset,
    regions: dict[str, list[Question]],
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
    # A browser keeps marks by the image's place, so a page that is asked again keeps its order.
    key = marking_key({data.ids[row]: data.images[row] for row in rows}, list(regions))
    if not any(keeps_progress_under(other, key) for other in folder.glob("marking*.html")):
        rows = in_order_of_codes(data.ids, rows)
    images = {data.ids[row]: data.images[row] for row in rows}
    earlier = [] if starts_afresh else list(_earlier_marks(data, folder))
    page = render_marking_page(name, images, regions, earlier).encode()
    paths = (folder / ("marking.html" if n == 1 else f"marking-{n}.html") for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == page)
    write_bytes(path, page)
    return path


def _is_marked(data: Dataset, regions: dict[str, list[Question]]) -> np.ndarray:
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
    space = FeatureSpace(encoder.embed(images), codes_of(data.labels[rows]), everyone)
    return rows[pick(space, free[rows], marked[rows], budget, "informative", seed)]


def _earlier_marks(data: Dataset, folder: Path) -> Iterator[list[object]]:
    """As rows of the export, so that one file holds every round's marks."""
    if data.regions is None:
        return
    for row in in_order_of_codes(data.ids, np.flatnonzero(list(map(len, data.regions.marks)))):
        for region, marks in data.regions.marks[row].items():
            common = {"image": image_code(data.ids[row]), "region": region, "visible": 1}
            own = [_as_cells(mark, data.images[row], folder) for mark in marks]
            for cells in own or [{"visible": 0}]:
                yield [(common | cells).get(column, "") for column in COLUMNS]


def _as_cells(mark: Mark, image: ImageRef, folder: Path) -> dict[str, object]:
    """A mask or an outline is saved anew, since a mask's own name may tell the class."""
    if isinstance(mark, Point | Box):
        return asdict(mark)
    file = io.BytesIO()
    Image.fromarray(mark.mask(upright_size(image))).save(file, "PNG")
    path = folder / "marking-masks" / f"{hashlib.sha256(file.getvalue()).hexdigest()[:16]}.png"
    write_bytes(path, file.getvalue())
    return {"mask": str(path.absolute())}
