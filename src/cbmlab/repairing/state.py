"""One data set under repair: its features, its next images to label, and how it is retrained."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import InputError
from cbmlab.locating.training import Marked, fit_locator, warn_of_poor_pointing
from cbmlab.models.local.part_readout import PartReadout, fit_part_readout
from cbmlab.models.training.data import learning_rows, with_measured
from cbmlab.pipeline import steps
from cbmlab.repairing import acquisition, judging
from cbmlab.repairing.answers import Answers
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.repairing.retraining import RepairOptions, Retrainer


@dataclass(frozen=True, eq=False)
class RepairState:
    setup: steps.Setup
    seed: int
    whole: Dataset  # with any measured values, which the setup's lacks since nobody is asked them

    @property
    def data(self) -> Dataset:
        return self.setup.data

    @property
    def options(self) -> RepairOptions:
        assert isinstance(self.setup.spec.options, RepairOptions)
        return self.setup.spec.options

    @cached_property
    def learning(self) -> Dataset:
        """The train and val rows, without their truth."""
        return replace(learning_rows(self.data)[0], truth=None, ratings=None)

    @cached_property
    def rows(self) -> np.ndarray:
        """Where the rows of `learning` stand in the data."""
        return pd.Index(self.data.ids).get_indexer(self.learning.ids)

    def next_round(
        self, answers: Answers, budget: int, standing: judging.Standing | None
    ) -> np.ndarray:
        """Images to learn from, mixed with test images to judge by."""
        asked = np.isin(np.arange(len(self.data)), answers.rows)
        count = judging.sample_size(self.data, budget, standing, self.options.judging)
        done = asked | acquisition.labelled_rows(self.data)
        picks = self.picks(~asked, asked, budget - len(judging.sample_rows(self.data, done, count)))
        if not judging.has_test_truth(self.data):  # what the train rows cannot use
            count = budget - len(picks)
        sample = judging.sample_rows(self.data, done, count)
        return acquisition.interleaved(picks, sample, budget, self.seed)

    def simulated_answers(self, budget: int) -> Answers:
        has_truth = acquisition.labelled_rows(self.data)
        picks = self.picks(has_truth, np.zeros(len(self.data), dtype=bool), budget)
        rows = acquisition.interleaved(picks, picks[:0], budget, self.seed)
        return Answers.certain("DATA", rows, self.data.truth_for(self.data.vocabulary.names)[rows])

    def picks(self, free: np.ndarray, asked: np.ndarray, count: int) -> np.ndarray:
        """Train and val rows in the mask `free`, the most useful first."""
        own = self.rows
        how = self.options.picking
        return own[acquisition.pick(self._space, free[own], asked[own], count, how, self.seed)]

    def features_of(self, rows: Dataset) -> np.ndarray:
        """What the models' extractors read."""
        encoder = self.setup.encoder
        if self._readout is None:
            return encoder.embed(rows.inputs)
        assert isinstance(encoder, PatchEncoder)
        return self._readout(encoder, rows.images)

    def retrainer(self, labels: np.ndarray) -> Retrainer:
        """A number's range grows to hold the (n, k) `labels`."""
        given = self.setup.annotations()
        assert given is not None
        if (blank := np.isnan(given.scores[self._space.train]).all(axis=0)).any():
            given = replace(given, scores=np.where(blank, 0.0, given.scores))  # labels may fill it
        data = self.setup.training_data(given, self.seed)
        data = with_measured(data, learning_rows(self.whole)[0])
        data = replace(data, vocabulary=data.vocabulary.widened_to(labels))
        return Retrainer(data, self._space, self._readout, self.options, self.setup.compute)

    @cached_property
    def _space(self) -> FeatureSpace:
        classes = np.unique(self.learning.labels, return_inverse=True)[1]
        sites = None if self._readout is None else self._readout.columns
        features = self.features_of(self.learning)
        return FeatureSpace(features, classes, learning_rows(self.data)[1], sites)

    @cached_property
    def _readout(self) -> PartReadout | None:
        encoder = self.setup.encoder
        marked = Marked.of(self.learning)
        if self.options.local and (marked is None or not isinstance(encoder, PatchEncoder)):
            raise InputError(
                "local=true reads each concept at its region, so it needs a backbone with patches, "
                "and train images that are marked. Give marks with --regions."
            )
        if not isinstance(encoder, PatchEncoder):
            return None
        locator = None
        if marked is not None:
            locator = fit_locator(encoder, marked)
            warn_of_poor_pointing(locator)
        return fit_part_readout(encoder, self.learning.images, locator)
