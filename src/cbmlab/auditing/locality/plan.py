"""Which images a locality test uses, and every edit of them, settled before a model sees any."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image

from cbmlab.auditing.locality import controls
from cbmlab.auditing.locality.edits import Hidden, Stencil, Swapped
from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageRef, Size, bears_forking
from cbmlab.data.views import View

_LONGEST_SIDE = 512  # of the masks that edits are planned on
_THUMBNAIL = (48, 48)
_DECODED_AT_ONCE = 5  # an image, and those just before it, which are its likely donors


@dataclass(frozen=True)
class Control:
    edit: int
    region: str | None  # the marked region that it lies on; None if the shape was moved


@dataclass(frozen=True)
class Swap:
    edit: int
    donor: int  # a row of the data


@dataclass(eq=False)
class Case:
    """One test image. Its dictionaries are by region, and hold positions in `images`."""

    row: int
    images: list[ImageRef]  # the image itself, then its edits
    hides: dict[str, int] = field(default_factory=dict)
    controls: dict[str, list[Control]] = field(default_factory=dict)
    colour_shifts: dict[int, float] = field(default_factory=dict)  # of the mean, by each hiding
    swaps: dict[str, Swap] = field(default_factory=dict)
    swap_controls: dict[str, list[Swap]] = field(default_factory=dict)
    # Where the control was moved: the region's place, hidden in a case that has nothing there.
    decoys: dict[str, tuple["Case", int]] = field(default_factory=dict)

    def add(self, image: ImageRef) -> int:
        self.images.append(image)
        return len(self.images) - 1


@dataclass(frozen=True, eq=False)
class Targets:
    """The k concepts under test."""

    names: tuple[str, ...]
    regions: tuple[str | None, ...]
    truth: np.ndarray  # (rows of the data, k)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Of each region that has concepts."""
        regions = np.array(self.regions, dtype=object)
        return {name: np.flatnonzero(regions == name) for name in sorted(filter(None, {*regions}))}


@dataclass(frozen=True, eq=False)
class Plan:
    data: Dataset
    targets: Targets
    cases: list[Case]
    available: int  # marked images, of which `cases` is a sample
    is_cut_short: bool  # by the budget
    seed: int

    @property
    def passes(self) -> int:
        return sum(len(case.images) for case in self.cases)


@dataclass(frozen=True, eq=False)
class _Sites:
    """Where one image gives and takes swaps, by region."""

    own: dict[str, Stencil]
    apart: dict[str, list[str]]  # the other swapped regions that don't touch it
    elsewhere: dict[str, Stencil]  # its control's place, if there are none
    marked: np.ndarray  # all its regions, as a thumbnail
    colour: tuple[int, ...]  # that hides


@dataclass(frozen=True, eq=False)
class _Decoded:
    """An image that is decoded once for all its edits."""

    row: int
    image: ImageRef
    decode: Callable[[int], Image.Image]

    @property
    def bears_forking(self) -> bool:
        return bears_forking(self.image)

    def load(self) -> Image.Image:
        return self.decode(self.row).copy()  # a model may draw on what it is given

    def digest(self) -> str:
        return self.image.digest()


def make_plan(
    data: Dataset,
    rows: np.ndarray,
    targets: Targets,
    *,
    budget: int,
    seed: int,
    view_of: Callable[[Size], View] = View.whole,
    folds: np.ndarray | None = None,
) -> Plan:
    """Take marked `rows` in a seeded order, until one more would need over `budget` passes.

    With `folds`, an image's donors are of its own fold, so that its model saw neither.
    """
    decode = lru_cache(_DECODED_AT_ONCE)(lambda row: data.images[row].load())
    sites: dict[Case, _Sites] = {}
    spent = 0
    budget = max(budget, 0)
    for row in sorted(rows.tolist(), key=lambda row: _stream(seed, data.ids[row]).random()):
        case = Case(row, [_Decoded(row, data.images[row], decode)])
        found = _add_hides(case, data, targets, view_of, _stream(seed, data.ids[row], "hide"))
        if not case.controls:
            continue
        spent += len(case.images) + len(found.own) + len(found.elsewhere) + len(_moved(case))
        if spent > budget:
            break
        sites[case] = found
    folds = np.zeros(len(data)) if folds is None else folds
    _add_swaps(sites, targets, folds)
    _add_decoys(sites, folds)
    return Plan(data, targets, list(sites), len(rows), spent > budget, seed)


def _stream(*parts: object) -> np.random.Generator:
    """By an image's name, so that it is hidden alike in any sample, and the cache has its edits."""
    return np.random.default_rng(list(hashlib.sha256(repr(parts).encode()).digest()[:16]))


def _add_hides(
    case: Case,
    data: Dataset,
    targets: Targets,
    view_of: Callable[[Size], View],
    rng: np.random.Generator,
) -> _Sites:
    assert data.regions is not None
    image = case.images[0].load()
    factor = math.ceil(max(image.size) / _LONGEST_SIDE)
    pixels = np.asarray(image.reduce(factor)).reshape(-1, 3).astype(np.float32)
    mean = np.ones(len(pixels), dtype=np.float32) @ pixels / len(pixels)
    colour = tuple(round(float(channel)) for channel in mean)

    def hide(mask: np.ndarray) -> int:
        edit = case.add(Hidden(case.images[0], Stencil.of(mask), colour))
        shift = np.count_nonzero(mask) * np.array(colour) - mask.ravel() @ pixels
        case.colour_shifts[edit] = float(np.abs(shift).mean() / mask.size)
        return edit

    # What the model crops away is neither a region nor a fair control.
    view = _coarse(view_of(image.size).mask(image.size), factor)
    masks = data.regions.masks(case.row, image.size)
    masks = {name: _coarse(mask, factor) & view for name, mask in masks.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any() and (view & ~mask).any()}
    hidden = {name: controls.matchable_part(mask, view, rng) for name, mask in masks.items()}
    areas = {name: controls.area_of(mask) for name, mask in hidden.items()}
    case.hides = {name: hide(mask) for name, mask in hidden.items()}

    tested = [name for name in masks if name in targets.columns]
    known = ~np.isnan(targets.truth[case.row])
    swapped = [name for name in tested if known[targets.columns[name]].any()]
    marked = np.logical_or.reduce([np.zeros_like(view), *masks.values()])
    own = {name: Stencil.of(masks[name], marked) for name in swapped}
    sites = _Sites(own, {}, {}, Stencil.of(marked).mask(_THUMBNAIL), colour)
    for name in tested:
        apart = [other for other in masks if not (masks[other] & masks[name]).any()]
        if twins := [other for other in apart if controls.same_size(areas[name], areas[other])]:
            place = hidden[twins[0]]
            case.controls[name] = [Control(case.hides[other], other) for other in twins]
        elif apart:
            order = [masks[apart[position]] for position in rng.permutation(len(apart))]
            place = controls.from_other_regions(areas[name], order, view & ~masks[name], rng)
            under = max(apart, key=lambda other: np.count_nonzero(masks[other] & place))
            case.controls[name] = [Control(hide(place), under)]
        else:
            place = controls.moved_off(hidden[name], masks[name], view, rng)
            case.controls[name] = [Control(hide(place), None)]
        sites.apart[name] = [other for other in apart if other in swapped]
        if name in swapped and not sites.apart[name]:
            sites.elsewhere[name] = Stencil.of(place, masks[name])
    return sites


def _coarse(mask: np.ndarray, factor: int) -> np.ndarray:
    """A cell is inside if any of its pixels is, so that hiding leaves no rim."""
    if factor == 1:
        return mask
    return np.asarray(Image.fromarray(mask).convert("L").reduce(factor)) > 0


def _add_swaps(sites: dict[Case, _Sites], targets: Targets, folds: np.ndarray) -> None:
    """The donor is the latest image before it in the sample that differs there, else the next.

    The sample's order is random, so that is a random donor. It is still decoded, and a larger
    budget keeps it. Both levels of each swapped concept get measured, since it is of the sample.
    """
    for name, columns in targets.columns.items():
        cases = [case for case in sites if name in sites[case].own]
        rows = np.array([case.row for case in cases], dtype=int)
        truth = targets.truth[np.ix_(rows, columns)]
        for position, (case, own) in enumerate(zip(cases, truth, strict=True)):
            differs = (np.abs(truth - own) == 1).any(axis=1) & (folds[rows] == folds[case.row])
            if not differs.any():
                continue
            earlier = np.flatnonzero(differs[:position])
            donor = cases[earlier[-1] if len(earlier) else differs.argmax()]
            source = donor.images[0], sites[donor].own[name]
            edit = case.add(Swapped(case.images[0], sites[case].own[name], *source))
            case.swaps[name] = Swap(edit, donor.row)
            if name in sites[case].elsewhere:
                edit = case.add(Swapped(case.images[0], sites[case].elsewhere[name], *source))
                case.swap_controls[name] = [Swap(edit, donor.row)]
    for case, found in sites.items():
        for name, apart in found.apart.items():
            others = [case.swaps[other] for other in apart if other in case.swaps]
            case.swap_controls.setdefault(name, others)


def _moved(case: Case) -> list[str]:
    return [name for name, found in case.controls.items() if found[0].region is None]


def _add_decoys(sites: dict[Case, _Sites], folds: np.ndarray) -> None:
    """Lesions lie in some places more than others, and a model may only watch those places."""
    cases = list(sites)
    for position, case in enumerate(cases):
        hosts = [*cases[:position][::-1], *cases[position + 1 :]]
        hosts = [host for host in hosts if folds[host.row] == folds[case.row]]
        for name in _moved(case):
            hidden = case.images[case.hides[name]]
            assert isinstance(hidden, Hidden)
            place = hidden.where.mask(_THUMBNAIL)
            if host := next((h for h in hosts if not (sites[h].marked & place).any()), None):
                edit = host.add(Hidden(host.images[0], hidden.where, sites[host].colour))
                case.decoys[name] = host, edit
