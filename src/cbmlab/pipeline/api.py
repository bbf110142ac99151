"""`run`: from labelled images to trained models and a report on their concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit
from cbmlab.console import say
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.data.images import check_images
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import check_seed
from cbmlab.errors import InputError, listing, warn
from cbmlab.metrics.registry import check_affordable, choose_metrics
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.scoring import score_table
from cbmlab.models.training_data import learning_rows
from cbmlab.pipeline.bottleneck_comparison import compare_bottlenecks, comparison_section
from cbmlab.pipeline.remedies import as_flags, remedies_of_run
from cbmlab.pipeline.spec import ModelSpec, make_specs
from cbmlab.readers.annotations import read_annotations
from cbmlab.readers.audit_files import write_score_table
from cbmlab.readers.loading import load_dataset
from cbmlab.storage import PathLike, check_results_folder, written_together
from cbmlab.tables.table import write_table


def run(
    data: Dataset | PathLike,
    methods: str | Sequence[str],
    out: PathLike,
    *,
    annotations: Annotations | PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    bottleneck: str | None = None,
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
    annotations : in place of each method's annotator; the `cbm` methods still learn the truth
    model : the similarity model
    backbone : by default the similarity model, so that each image is encoded once
    bottleneck : "logits", "probabilities" or "hard": what the heads read; by default each
        method's own. The report then compares the three
    seed : changes training alone
    options : settings such as {"lam": 1e-3} for every method that has it, or {"cbm.lam": 1e-3}
    metrics : as for `audit`
    images : whether the report shows thumbnails
    """
    names = [methods] if isinstance(methods, str) else methods
    if not names:
        raise InputError("Name at least one method to train.")
    flags = {"similarity.model": model, "backbone": backbone, "bottleneck": bottleneck}
    options = {**(options or {}), **{key: flags[key] for key in flags if flags[key] is not None}}
    specs = make_specs({name: name for name in names}, options)
    inputs = (data, annotations, data_options.get("concepts"))
    folder, seed = check_results_folder(out, inputs), check_seed(seed)
    chosen = choose_metrics(metrics)
    data = loaded(data, data_options)
    check_affordable(chosen, data.truth)
    sources = {spec.name: spec.annotations or annotations for spec in specs}
    read = {source: given_annotations(source, data) for source in dict.fromkeys(sources.values())}
    given = {name: read[source] for name, source in sources.items()}
    encoders = {spec.name: spec.check(data, given[spec.name], device) for spec in specs}
    if untrained := set(data.classes) - set(data.labels[data.split == "train"]):
        warn(
            f"No train rows have the class {listing(sorted(untrained))}, so it is never predicted."
        )
    check_images(data.images)

    write_split(folder / "split.csv", data)
    taught = _annotated(specs, given, data, device)
    tables, models, comparisons = {}, {}, {}
    for spec in specs:
        if not spec.trains_backbone:
            encoders[spec.name].embed_images(data.images)  # test rows too, under one progress bar
        say(f"Training {spec.name}")
        trained = spec.train(data, taught[spec.name], seed, device)
        fitted = trained.model(spec.bottleneck)
        tables[spec.name] = save_model_and_scores(fitted, data, folder / spec.name, images)
        models[spec.name] = fitted
        if spec.bottleneck is not None:
            comparisons[spec.name] = compare_bottlenecks(trained, data, spec.bottleneck)

    say("Auditing")
    typed = [data.source, *as_flags({**data_options, "annotations": annotations, "seed": seed})]
    result = replace(
        audit_tables(tables, metrics=metrics),
        _title=f"Concept audit of {short_source(data)}",
        _origin=origin_of(data, data_options, seed, models),
        _sections=[comparison_section(comparisons)] if comparisons else [],
        _remedies={
            spec.name: remedies_of_run(spec, typed, folder / spec.name, folder) for spec in specs
        },
    )
    result.save(folder)
    return result


def _annotated(
    specs: Sequence[ModelSpec],
    given: Mapping[str, Annotations | None],
    data: Dataset,
    device: str | None,
) -> dict[str, Annotations | None]:
    """Each plan's annotations. Test rows are asked about only where that costs nothing more."""
    taught, answers = dict(given), {}
    for spec in specs:
        if taught[spec.name] is None and (annotator_spec := spec.annotator_spec) is not None:
            if annotator_spec.annotator not in answers:
                rows = data if annotator_spec.annotator == "similarity" else learning_rows(data)[0]
                answers[annotator_spec.annotator] = annotator_spec.ask(rows, device)
            taught[spec.name] = answers[annotator_spec.annotator]
    return taught


def short_source(data: Dataset) -> str:
    return str(Path(*Path(data.source).parts[-2:]))


def origin_of(
    data: Dataset, reading: Mapping[str, Any], seed: int, models: Mapping[str, ConceptModel]
) -> dict[str, Any]:
    hashes = {"source": data.source, "hash": data.digest(), "split_hash": content_hash(data.split)}
    return {
        "data": hashes | {key: reading[key] for key in ("limit", "split_seed") if key in reading},
        "seed": seed,
        "models": {name: {"backbone": m.backbone, **m.provenance} for name, m in models.items()},
        "libraries": {name: metadata.version(name) for name in ("torch", "transformers")},
    }


def given_annotations(source: Annotations | PathLike | None, data: Dataset) -> Annotations | None:
    """For the rows that a model learns from."""
    if source is None:
        return None
    annotations = source if isinstance(source, Annotations) else read_annotations(source)
    return annotations.for_dataset(learning_rows(data)[0])


def save_model_and_scores(
    model: ConceptModel, data: Dataset, folder: Path, with_images: bool
) -> ScoreTable:
    table = score_table(model, data, with_images)
    with written_together():
        model.save(folder / "model")
        write_score_table(folder / "scores.csv", table)
    return table


def write_split(path: Path, data: Dataset) -> None:
    write_table(path, {"image": data.ids, "label": data.labels, "split": data.split})


def loaded(data: Dataset | PathLike, options: Mapping[str, Any]) -> Dataset:
    if not isinstance(data, Dataset):
        data = load_dataset(data, **options)
    elif options:
        raise InputError(f"Give {listing(options)} to load_dataset: this data is already loaded.")
    say(data.describe())
    return data
