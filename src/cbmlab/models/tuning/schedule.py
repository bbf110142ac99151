"""`Schedule`: every picture of a tuning, drawn beforehand so that it can resume at any step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.models.tuning.sites import Site

# Times the square root of the number of labelled pairs of an image and a site.
_PICTURES = 200
_MOST_EPOCHS = 24
_JITTER = (0.03, 0.03, 0.12, 0.2)  # the most, as `take_pictures` reads it


@dataclass(frozen=True, eq=False)
class Schedule:
    """Arrays are (steps, batch size)."""

    places: np.ndarray  # among the sites
    rows: np.ndarray
    views: np.ndarray
    jitter: np.ndarray  # with a last axis of 4

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, step: int) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """For each site in a step: its place, and the rows, views and jitter of its pictures."""
        for place in np.unique(self.places[step]):
            own = self.places[step] == place
            yield int(place), self.rows[step, own], self.views[step, own], self.jitter[step, own]


def draw_schedule(
    sites: Sequence[Site], labels: np.ndarray, steps: int | None, batch_size: int, seed: int
) -> Schedule:
    """Each site goes through its labelled rows in epochs. One with more concepts gets more."""
    rng = np.random.default_rng(seed)
    labelled = [np.flatnonzero(~np.isnan(labels[:, s.columns]).all(axis=1)) for s in sites]
    pairs = sum(map(len, labelled))
    usual = min(_PICTURES * np.sqrt(pairs), _MOST_EPOCHS * pairs)
    shape = steps or int(np.ceil(usual / batch_size)), batch_size
    shares = np.sqrt([len(s.columns) * bool(len(r)) for s, r in zip(sites, labelled, strict=True)])
    places = rng.choice(len(sites), shape, p=shares / shares.sum())
    rows = np.empty(shape, dtype=int)
    for place in np.unique(places):
        count = np.sum(places == place)
        epochs = [rng.permutation(labelled[place]) for _ in range(0, count, len(labelled[place]))]
        rows[places == place] = np.concatenate(epochs)[:count]
    views = rng.integers(np.array([site.views for site in sites])[places])
    return Schedule(places, rows, views, rng.uniform(-1, 1, (*shape, 4)) * _JITTER)
