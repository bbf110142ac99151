"""The steps from data to a saved model, which `train`, `run`, `repair` and `study` all take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.console import say
from cbmlab.data.annotations import Annotations, check_made_without
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.data.images.deep import window_of
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.protocol import Encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.inputs import note_input
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.kinds import FEATURISERS
from cbmlab.models.method import TrainingData
from cbmlab.models.training.data import check_trainable, learning_rows, make_training_data
from cbmlab.models.training.fitting import Trained, fit_method
from cbmlab.models.training.workload import Workload
from cbmlab.paths import ELIDED, short_path
from cbmlab.pipeline.spec import SIMILARITY_MODEL, ModelSpec
from cbmlab.readers.loading import load_dataset
from cbmlab.readers.scores.annotations import read_annotations
from cbmlab.readers.scores.audit_files import COPY_OF, originals
from cbmlab.storage import PathLike
from cbmlab.tables.table import write_table


def load(data: Dataset | PathLike, options: Mapping[str, Any]) -> Dataset:
    if not isinstance(data, Dataset):
        data = load_dataset(data, **options)
    elif options:
        raise InputError(f"Give {listing(options)} to load_dataset: this data is already loaded.")
    note_input(Path(data.source))  # which a program may have loaded before the command
    say(data.describe())
    return data


def open_annotations(source: Annotations | PathLike | None) -> Annotations | None:
    return source if source is None or isinstance(source, Annotations) else read_annotations(source)


def given_annotations(source: Annotations | PathLike | None, data: Dataset) -> Annotations | None:
    """For the rows that a model learns from."""
    annotations = open_annotations(source)
    return annotations and annotations.for_dataset(learning_rows(data)[0])


@dataclass(frozen=True, eq=False)
class Setup:
    """One model, checked and ready. While it is held, its backbone's weights load once."""

    spec: ModelSpec  # resolved
    data: Dataset
    given: Annotations | None
    encoder: Encoder
    compute: Compute
    workload: Workload = field(default_factory=Workload)

    def annotations(self) -> Annotations | None:
        """What the method learns from, unless that is the truth. Test rows are never annotated."""
        if self.spec.annotator is not None:
            return self.spec.annotator.ask(learning_rows(self.data)[0], self.compute)
        return self.given if self.spec.reads_annotations else None

    def training_data(self, annotations: Annotations | None, seed: int) -> TrainingData:
        rows, is_train = learning_rows(self.data)
        knows_truth = not self.spec.reads_annotations
        with_features = not self.spec.method.tunes
        data = make_training_data(
            rows, is_train, self.encoder, annotations, knows_truth, seed, with_features
        )
        return replace(data, workload=self.workload)

    def fit(self, annotations: Annotations | None, seed: int) -> Trained:
        data = self.training_data(annotations, seed)
        return fit_method(self.spec.method, self.spec.options, data, self.compute)


def set_up(spec: ModelSpec, data: Dataset, given: Annotations | None, compute: Compute) -> Setup:
    """Refuse whatever can be refused before any long work."""
    check_trainable(data, spec.method, spec.options, has_annotations=given is not None)
    if data.has_amounts and spec.bottleneck is not None:
        raise InputError("A head reads grades and numbers as they are. Leave out --bottleneck.")
    if given is not None and spec.reads_annotations:
        check_made_without(given, data, data.judged)
    spec = spec.resolved_for(data, given)
    if spec.annotator is not None:
        spec.annotator.check(data, compute)
    encoder = FEATURISERS[data.inputs.kind].new_encoder(data.inputs, spec.wanted_backbone, compute)
    return Setup(spec, data, given, encoder, compute)


def warn_of_unused(setups: Sequence[Setup]) -> None:
    """No flag is ignored in silence."""
    specs = [setup.spec for setup in setups]
    asked = {spec.annotator.kind.name for spec in specs if spec.annotator is not None}
    of_annotators = [key for key in specs[0].given if "." in key]
    used = {key for key in of_annotators if key.partition(".")[0] in asked}
    models = [spec.backbone for spec in specs]
    models += [spec.annotator.options.local_model for spec in specs if spec.annotator]
    if specs[0].similarity_model in models:
        used.add(SIMILARITY_MODEL)
    # A bare option reaches every annotator that has it, and one that uses it is enough.
    in_use = {(key.partition(".")[2], repr(specs[0].given.get(key))) for key in used}
    unused = [
        key
        for key in of_annotators
        if (key.partition(".")[2], repr(specs[0].given[key])) not in in_use
    ]
    if unused:
        warn(f"No method here asks the annotator of {listing(unused)}, so that has no effect.")
    taught = [setup for setup in setups if setup.given is not None]
    if taught and not any(setup.spec.reads_annotations for setup in taught):
        names = listing(setup.spec.name for setup in taught)
        warn(f"The annotations are not learned from: the true concepts teach {names}.")


def write_split(path: Path, data: Dataset, folds: np.ndarray | None = None) -> None:
    columns = {"image": data.ids, "label": data.labels, "split": data.split}
    if data.copies is not None:
        columns[COPY_OF] = originals(data.ids, data.copies)
    write_table(path, columns if folds is None else {**columns, "fold": folds})


def short_source(data: Dataset) -> str:
    return str(Path(*Path(short_path(data.source).removeprefix(ELIDED)).parts[-2:]))


def origin_of(
    data: Dataset, reading: Mapping[str, Any], seed: int, models: Mapping[str, ConceptModel]
) -> dict[str, Any]:
    """What a report records of how its models were made."""
    about: dict[str, Any] = {"source": data.source, "hash": data.digest()}
    about["split_hash"] = content_hash(data.split)
    about |= {key: reading[key] for key in ("limit", "split_seed") if key in reading}
    if window := window_of(data.images):
        about["window"] = list(window)
    return {
        "data": about,
        "seed": seed,
        "models": {name: {"backbone": m.backbone, **m.provenance} for name, m in models.items()},
        "libraries": {name: metadata.version(name) for name in ("torch", "transformers")},
    }
