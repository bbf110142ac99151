"""`tune`: from a method's training data to a tuned network."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import astuple, replace
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.cache_folder import Kind
from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import DECODING_VERSION
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.locating.locator import Locator
from cbmlab.models.method import TrainingData
from cbmlab.models.tuning.descent import cached_tuning, descend
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.objective import Objective
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.models.tuning.planning import Probe, plan_sites
from cbmlab.models.tuning.reader import Reader
from cbmlab.models.tuning.schedule import Schedule, draw_schedule
from cbmlab.models.tuning.sites import (
    CutOuts,
    Pictures,
    Site,
    each_cut_out,
    find_boxes,
    take_pictures,
)

if TYPE_CHECKING:
    from torch import Tensor

VERSION = 2  # raise it when the same data and options would tune another network
_RATE, _BATCH = 1e-5, 8
_MOST_VIEWS = 4
_CUT_OUT_BYTES = 2**30  # held at once
_SAMPLED_IMAGES = 48  # whose features centre and scale the layer's inputs
_LEARNING_OVER_READING = 3  # in time, for one picture
# The layer's highest learning rates. A view's own weights start from those that all views share.
_LAYER_RATES = {"weight": 1e-3, "bias": 1e-3, "of_views": 2e-4, "of_geometry": 0.05}


def tune(
    data: TrainingData, locator: Locator | None, options: TuningOptions, encodes_all: bool = False
) -> TunedNetwork:
    """On the train rows' labels. The result is cached, so a run that is started again skips it.

    `encodes_all` tells the forecast that the frozen backbone has yet to read every image too.
    """
    encoder = data.encoder
    assert isinstance(encoder, PatchEncoder)
    encoder.embed(data.inputs[:1])  # which refuses a backbone whose features are random
    reader = cache(lambda: Reader(encoder))
    probe = Probe(data, encoder, locator, reader)
    sites = plan_sites(data, probe, options)
    labels = np.where(data.train[:, None], data.concepts, np.nan)
    schedule = draw_schedule(sites, labels, options.steps, options.batch_size or _BATCH, data.seed)
    rate = options.lr or _RATE
    objectives = []
    choices = np.empty(len(data.vocabulary), dtype=np.int64)
    may_be_none: list[bool] = []
    for site in sites:
        own = data.vocabulary.take(site.columns).choices
        for number, members in enumerate(own, len(may_be_none)):
            choices[np.array(site.columns)[members]] = number
        amounts = np.flatnonzero(data.vocabulary.is_ordered[list(site.columns)])
        objectives.append(Objective(labels[:, site.columns], own, data.classes, amounts))
        may_be_none += objectives[-1].may_be_none
    network = TunedNetwork(
        sites, locator, _most_views(sites, encoder), choices, np.array(may_be_none), {}, {}
    )

    store = encoder.cache(Kind.NETWORKS, input="tuning", version=VERSION, decoding=DECODING_VERSION)
    plan = replace(network, most_views=1).digest  # scoring changes no weight
    about = [plan, rate, data.inputs.digests(), labels, data.classes, choices]
    key = content_hash(*about, *astuple(schedule))

    def tuned(unfinished: str) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        bias = np.empty(len(choices))
        for site, objective in zip(sites, objectives, strict=True):
            bias[list(site.columns)] = objective.bias
        reader().start_layer([probe.features(site, count=_SAMPLED_IMAGES) for site in sites], bias)
        data.workload.forecast(
            lambda: _seconds(reader(), network, schedule, data, encoder, encodes_all)
        )
        pictures_of = _feeder(network, schedule, data, encoder)
        tower = dict(reader().tower.named_parameters())
        groups = [{"params": list(tower.values()), "lr": rate}]
        groups += [
            {"params": [reader().layer[name].requires_grad_()], "lr": peak}
            for name, peak in _LAYER_RATES.items()
        ]

        def losses(steps: range) -> Iterator["Tensor"]:
            for step, pictures in zip(steps, pictures_of(steps), strict=True):
                yield _loss(reader(), sites, objectives, schedule, step, pictures)

        descend(groups, losses, len(schedule), store, unfinished)
        return tower, reader().layer

    weights, layer = cached_tuning(store, key, tuned)
    data.workload.count_fit()
    return replace(network, weights=weights, layer=layer)


def _loss(
    reader: Reader,
    sites: Sequence[Site],
    objectives: Sequence[Objective],
    schedule: Schedule,
    step: int,
    pictures: Sequence[Pictures],
) -> "Tensor":
    loss: Any = 0
    batches = zip(schedule.batches(step), pictures, reader.of_each(pictures), strict=True)
    for (place, rows, *_), own, features in batches:
        logits = reader.logits(reader.standardised(features, place), own, sites[place])
        loss += objectives[place](logits, rows)
    return loss


def _most_views(sites: Sequence[Site], encoder: PatchEncoder) -> int:
    """Together they cost at most two passes at the backbone's own size."""
    affordable = 2 * (encoder.grid * encoder.patch_size) ** 2 // sum(s.size**2 for s in sites)
    return int(np.clip(affordable, 1, _MOST_VIEWS))


def _feeder(
    network: TunedNetwork, schedule: Schedule, data: TrainingData, encoder: PatchEncoder
) -> Callable[[range], Iterator[list[Pictures]]]:
    """From some steps to each one's pictures, site by site."""
    sites = network.sites
    used = np.unique(schedule.rows)
    boxes = np.empty((len(data.inputs), len(sites), 4))
    boxes[used] = find_boxes(sites, network.locator, encoder, data.inputs.take(used))
    most_held = _CUT_OUT_BYTES // sum(3 * site.cut_out_size**2 for site in sites)

    def pictures_of(steps: range) -> Iterator[list[Pictures]]:
        needs = [list(dict.fromkeys(schedule.rows[step].tolist())) for step in steps]
        kept = set(islice(dict.fromkeys(chain(*needs)), most_held))
        loaded = list(_not_yet_held(chain(*needs), kept))
        held: dict[int, CutOuts] = {}
        with closing(each_cut_out(data.inputs.take(loaded), sites, boxes[loaded])) as coming:
            for step, needed in zip(steps, needs, strict=True):
                found = {row: held.get(row) or next(coming) for row in needed}
                held |= {row: found[row] for row in kept.intersection(needed)}
                yield [pictures(found, *batch) for batch in schedule.batches(step)]

    def pictures(
        found: Mapping[int, CutOuts],
        place: int,
        rows: np.ndarray,
        views: np.ndarray,
        jitter: np.ndarray,
    ) -> Pictures:
        pixels = [found[row].pixels[place] for row in rows.tolist()]
        return take_pictures(sites[place], pixels, boxes[rows, place], views, data.device, jitter)

    return pictures_of


def _not_yet_held(rows: Iterable[int], kept: set[int]) -> Iterator[int]:
    """One that is `kept` is loaded at its first use, and any other at each."""
    held = set()
    for row in rows:
        if row not in held:
            yield row
        if row in kept:
            held.add(row)


def _seconds(
    reader: Reader,
    network: TunedNetwork,
    schedule: Schedule,
    data: TrainingData,
    encoder: PatchEncoder,
    encodes_all: bool,
) -> float:
    """To tune, and to read the command's images. Time goes by the number of pixels."""
    areas = np.array([site.size**2 for site in network.sites])
    views = np.minimum([site.views for site in network.sites], network.most_views)
    images = max(data.workload.images, len(data.inputs))
    read = images * (areas @ views)
    if encodes_all:  # once, for all the fits
        read += images * (encoder.grid * encoder.patch_size) ** 2 / data.workload.fits
    pixels = areas[schedule.places].sum() + read / _LEARNING_OVER_READING
    return pixels * _seconds_a_pixel(reader, network.sites, schedule.rows.shape[1])


def _seconds_a_pixel(reader: Reader, sites: Sequence[Site], count: int) -> float:
    size = max(site.size for site in sites)
    blank = reader.tensor(np.zeros((count, 3, size, size)))
    times = []
    for _ in range(2):  # the first pass sets the device up
        start = time.perf_counter()
        total = reader.features(blank).sum()
        total.backward()
        total.item()  # waits for the device
        times.append(time.perf_counter() - start)
    return min(times) / (count * size**2)
