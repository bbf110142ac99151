"""One data set under repair: its next images to label, and its models before and after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit
from cbmlab.console import say
from cbmlab.data.annotations import Annotations, AnnotationsProvenance, AnnotatorTraits
from cbmlab.data.dataset import Dataset
from cbmlab.metrics.registry import choose_metrics
from cbmlab.models.training_data import learning_rows
from cbmlab.pipeline import steps
from cbmlab.pipeline.bottleneck_comparison import compare_bottlenecks, comparison_section
from cbmlab.pipeline.remedies import remedies_of_repair
from cbmlab.repairing import acquisition, sections
from cbmlab.repairing.acquisition import pick
from cbmlab.repairing.answers import Answers, Conflict
from cbmlab.repairing.correction import Correction
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.repairing.retraining import RepairOptions, Retrainer
from cbmlab.storage import written_together
from cbmlab.tables.table import write_table


@dataclass(frozen=True, eq=False)
class RepairState:
    setup: steps.Setup
    seed: int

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
        return replace(learning_rows(self.data)[0], truth=None)

    def next_rows(
        self, unavailable: np.ndarray, asked: np.ndarray, budget: int, with_sample: bool
    ) -> np.ndarray:
        """Rows outside two masks: those that cannot be answered, and those that were."""
        own = self._rows
        sample = acquisition.sample_rows(
            self.data, unavailable | asked, budget if with_sample else 0
        )
        free = ~(unavailable | asked)[own]
        count = budget - len(sample)
        picks = pick(self._space, free, asked[own], count, self.options.picking, self.seed)
        return acquisition.interleaved(own[picks], sample, budget, self.seed)

    def retrainer(self) -> Retrainer:
        given = self.setup.annotations()
        assert given is not None
        if (blank := np.isnan(given.scores[self._space.train]).all(axis=0)).any():
            given = replace(given, scores=np.where(blank, 0.0, given.scores))  # labels may fill it
        data = self.setup.training_data(given, self.seed)
        return Retrainer(data, self._space, self.options, self.setup.device)

    def retrain(
        self,
        retrainer: Retrainer,
        answers: Answers,
        conflicts: Sequence[Conflict],
        folder: Path,
        *,
        simulate: bool,
        images: bool,
        reading: Mapping[str, Any],
        arguments: Sequence[str],
    ) -> Audit:
        """Write the models, the corrected annotations and the report.

        `arguments` are the command's, for the report to offer again.
        """
        bottleneck = self.setup.spec.bottleneck or "logits"
        names = self.data.vocabulary.names
        answered = answers.spread_over(len(self.data))
        truth = self.data.truth_for(names)
        test = self.data.split == "test"
        # Test rows alone judge: the model chose the other labelled images, and learned from them.
        known = np.where(np.isnan(truth), answered, truth)
        judged = replace(self.data, truth=np.where(test[:, None], known, np.nan))
        labels = answered[self._rows]
        label_sets = {"before": labels * np.nan, "repaired": labels}
        label_sets |= {"expert": truth[self._rows]} if simulate else {}

        tables, models, corrections, comparisons = {}, {}, {}, {}
        for name, given in label_sets.items():
            say(f"Training {name}")
            corrections[name] = retrainer.corrected(given)
            labelled = int((~np.isnan(given)).any(axis=1).sum())
            trained = retrainer.trained(corrections[name], labelled)
            models[name] = trained.model(bottleneck)
            tables[name] = steps.save_model_and_scores(models[name], judged, folder / name, images)
            if name == "repaired":
                comparisons[name] = compare_bottlenecks(trained, judged, bottleneck)

        say("Auditing")
        result = audit_tables(tables, choose_metrics(None))
        audit = Audit(result)
        order = pd.Index(self._rows).get_indexer(answers.rows)
        curve = sections.learning_curve(retrainer, labels, order[order >= 0], judged.take(test))
        expert = audit.summary.loc["expert"] if simulate and bottleneck != "hard" else None
        sample = int(acquisition.labelled_rows(judged).sum())
        trust = pd.Series(corrections["repaired"].trust, names)
        added = [
            *([sections.conflict_section(conflicts)] if conflicts else ()),
            sections.curve_section(
                curve, expert, None if acquisition.has_test_truth(self.data) else sample
            ),
            comparison_section(comparisons),
            sections.work_section(audit.concepts, pd.DataFrame(labels, columns=names), trust),
        ]
        origin = steps.origin_of(judged, reading, self.seed, models) | {"simulated": simulate}
        title = f"{'Simulated repair' if simulate else 'Repair'} of {steps.short_source(self.data)}"
        budget = len(answers.rows) if simulate else None
        rounds_judge = not simulate and not acquisition.has_test_truth(self.data)
        remedies = {
            name: remedies_of_repair(arguments, name, folder, budget, rounds_judge)
            for name in models
        }
        audit = Audit(
            replace(result, title=title, origin=origin, sections=added, remedies=remedies)
        )
        with written_together():
            self._corrected_annotations(corrections["repaired"]).save(folder / "annotations.csv")
            write_table(folder / "curve.csv", curve)
            write_table(folder / "bottlenecks.csv", comparisons["repaired"])
            audit.save(folder)
        return audit

    def _corrected_annotations(self, correction: Correction) -> Annotations:
        """They are label-aware, since a train or val row's class went into its probabilities."""
        chances = expit(correction.extractor(self.setup.encoder.embed_images(self.data.images)))
        chances[self._rows] = correction.probabilities
        provenance: AnnotationsProvenance = {
            "annotator": "repair",
            "label_aware": True,
            "backbone": self.setup.encoder.provenance,
        }
        return Annotations(
            self.data.ids,
            self.data.vocabulary,
            chances,
            "probabilities",
            provenance,
            traits=AnnotatorTraits("repair", label_aware=True),
        )

    @cached_property
    def _rows(self) -> np.ndarray:
        """Where the rows of `learning` stand in the data."""
        return pd.Index(self.data.ids).get_indexer(self.learning.ids)

    @cached_property
    def _space(self) -> FeatureSpace:
        classes = np.unique(self.learning.labels, return_inverse=True)[1]
        features = self.setup.encoder.embed_images(self.learning.images)
        return FeatureSpace(features, classes, learning_rows(self.data)[1])
