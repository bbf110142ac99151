"""`run`: from labelled images to trained models and a report on their concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.annotators.annotating import annotate
from cbmlab.annotators.similarity import SimilarityOptions, similarity_model_of
from cbmlab.console import say
from cbmlab.data.annotations import Annotations, read_annotations
from cbmlab.data.audit_files import write_score_table
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.data.images import check_images
from cbmlab.data.loading import load_dataset
from cbmlab.data.score_tables import LABEL_AWARE, ScoreTable
from cbmlab.data.splits import check_seed
from cbmlab.data.tables import write_table
from cbmlab.encoders.encoder import open_encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.metrics.registry import choose_metrics
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.methods import find_method
from cbmlab.models.training import check_trainable, train
from cbmlab.options import Options
from cbmlab.pipeline.settings import share_out
from cbmlab.quality.auditing import audit_tables
from cbmlab.quality.audits import Audit
from cbmlab.storage import PathLike, check_output_folder


def run(
    data: Dataset | PathLike,
    methods: str | Sequence[str],
    out: PathLike,
    *,
    annotations: Annotations | PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
    metrics: Any = None,
    images: bool = True,
    **data_options: Any,
) -> Audit:
    """Annotate, train and audit each method, and write the models and one report to `out`.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads, with its options in `data_options`
    annotations : in place of the similarity annotator's; `cbm` still learns from the truth
    model : the similarity model
    backbone : by default the similarity model, so that each image is encoded once
    seed : changes training alone
    options : settings such as {"lam": 1e-3} for every method that has it, or {"cbm.lam": 1e-3}
    metrics : as for `audit`
    images : whether the report shows thumbnails
    """
    recipes = [
        find_method(m) for m in dict.fromkeys([methods] if isinstance(methods, str) else methods)
    ]
    if not recipes:
        raise InputError("Name at least one method to train.")
    owners: dict[str, type[Options]] = {recipe.name: recipe.options for recipe in recipes}
    chosen = {} if model is None else {"similarity.model": str(model)}
    settings = share_out({**(options or {}), **chosen}, owners | {"similarity": SimilarityOptions})
    folder, seed = check_output_folder(out), check_seed(seed)
    choose_metrics(metrics)
    data = _loaded(data, data_options)
    if annotations is not None and not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations)
    annotations = annotations and annotations.for_dataset(data)
    for recipe in recipes:
        check_trainable(data, recipe, has_annotations=annotations is not None)
    if untrained := set(data.classes) - set(data.labels[data.split == "train"]):
        warn(
            f"No train rows have the class {listing(sorted(untrained))}, so it is never predicted."
        )
    check_images(data.images)

    similarity_model = annotations and similarity_model_of(annotations)
    default = (
        similarity_model or SimilarityOptions.parse(settings["similarity"], "similarity").model
    )
    encoder = open_encoder(backbone or default, device)  # held, so that its weights load once
    if annotations is None and any(recipe.annotator for recipe in recipes):
        annotations = annotate(data, "similarity", device=device, **settings["similarity"])
    encoder.embed_images(data.images)

    write_table(
        folder / "split.csv", {"image": data.ids, "label": data.labels, "split": data.split}
    )
    tables, trained = {}, {}
    for name in owners:
        say(f"Training {name}")
        fitted = train(
            data,
            name,
            annotations=annotations,
            backbone=encoder.checkpoint.name,
            seed=seed,
            device=device,
            **settings[name],
        )
        fitted.save(folder / name / "model")
        tables[name] = score_table(fitted, data, with_images=images)
        write_score_table(folder / name / "scores.csv", tables[name])
        trained[name] = {"backbone": fitted.backbone, **fitted.provenance}

    say("Auditing")
    origin = {
        "data": {
            "source": data.source,
            "hash": data.digest(),
            "split_hash": content_hash(data.split),
        }
        | {key: value for key, value in data_options.items() if key in ("limit", "split_seed")},
        "seed": seed,
        "models": trained,
        "libraries": {name: metadata.version(name) for name in ("torch", "transformers")},
    }
    result = audit_tables(tables, metrics=metrics)
    result = replace(
        result, _title=f"Concept audit of {Path(*Path(data.source).parts[-2:])}", _origin=origin
    )
    result.save(folder)
    return result


def score_table(model: ConceptModel, data: Dataset, with_images: bool) -> ScoreTable:
    """The model's own bottleneck on every row, beside whatever truth the data has for it."""
    names = model.vocabulary.names
    mark = {LABEL_AWARE: np.full(len(data), "yes")} if model.provenance["label_aware"] else {}
    chances = pd.DataFrame(model.predict_proba(data), columns=list(model.classes))
    return ScoreTable(
        scores=model.concepts(data).to_numpy(),
        names=names,
        truth=data.truth_for(names),
        truth_names=names,
        labels=data.labels,
        scale=model.scale,
        predictions=chances.idxmax(axis=1).to_numpy(dtype=object),
        probabilities=chances.reindex(
            columns=list(dict.fromkeys(model.classes + data.classes)), fill_value=0.0
        ),
        split=data.split,
        subjects=data.subjects,
        groups=tuple(concept.group for concept in model.vocabulary),
        weights=model.weights.to_numpy(),
        ids=data.ids,
        images=data.images if with_images else None,
        meta={**data.meta, **mark},
        backbone=model.backbone["model"],
        dropped=tuple(model.provenance["dropped"]),
    )


def _loaded(data: Dataset | PathLike, options: Mapping[str, Any]) -> Dataset:
    if not isinstance(data, Dataset):
        data = load_dataset(data, **options)
    elif options:
        raise InputError(f"Give {listing(options)} to load_dataset: this data is already loaded.")
    say(data.describe())
    return data
