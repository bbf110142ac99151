"""The ways into an audit: arrays, score tables, and earlier audits."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbmlab.auditing.evaluate import evaluate, needs_matching
from cbmlab.auditing.next_steps import Remedies
from cbmlab.auditing.references import MEANINGS
from cbmlab.auditing.result import Audit
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import check_seed
from cbmlab.errors import InputError, warn
from cbmlab.metrics.registry import choose_metrics
from cbmlab.metrics.reuse import shared_work
from cbmlab.readers.audit_arguments import make_score_table
from cbmlab.readers.audit_files import read_score_table


def audit(
    scores: Any,
    truth: Any,
    labels: Any = None,
    *,
    predictions: Any = None,
    split: Any = None,
    names: Any = None,
    groups: Any = None,
    subjects: Any = None,
    scale: str | None = None,
    probabilities: Any = None,
    weights: Any = None,
    bias: Any = None,
    head: Any = None,
    classes: Any = None,
    embeddings: Any = None,
    images: Any = None,
    metrics: Any = None,
    references: bool = True,
    seed: int = 0,
) -> Audit:
    """Find out which of a model's concepts can be trusted.

    Tables may be NumPy arrays, pandas or polars frames, or tensors on any device. Named columns
    are matched by name.

    Parameters
    ----------
    scores : (n, k): what the model's head reads. (n, k, d) vectors get no verdicts
    truth : (n, k) of 0, 1, or NaN for unknown. A column of words or codes stands for the scores
        named `column: value`
    labels : (n,) true classes, as strings or integers; None audits the concepts alone
    predictions : (n,) the model's classes, for F1(Y)
    split : (n,) "train", "val" or "test"; without it, all rows are test rows
    names : (k,) the concepts' names, where the tables have none
    groups : each concept's exclusive group, or a mapping of groups to their concepts
    subjects : (n,) rows with the same value stay together in every split and resample
    scale : "logits", "probabilities", "hard" or "cosines"; inferred if not given
    probabilities : (n, classes), for the label's AUC
    weights : (classes, k) of a linear head, shown beside each concept
    bias : (classes,) of that head. With it, the audit can rerun the head, as with `head`
    head : a function or torch module from (n, k) scores, or else from the embeddings, to
        (n, classes) logits; for the model's own named F1, intervention curves and ANEC
    classes : the order of the unnamed columns of the logits and of `probabilities`; else sorted
    embeddings : (n, k, d), which a concept embedding model's head reads; for LEAK, OIS and CAS
    images : (n,) paths or PIL images, to show each concept's worst mistakes
    metrics : names or callables, in place of LEAK, DIS and OIS; the name "default" keeps those
    references : whether to add the rows perfect, leak-free, class-only and random
    seed : for every split, shuffle and resample
    """
    table = make_score_table(
        scores,
        truth,
        labels,
        predictions=predictions,
        split=split,
        names=names,
        groups=groups,
        subjects=subjects,
        scale=scale,
        probabilities=probabilities,
        weights=weights,
        bias=bias,
        head=head,
        classes=classes,
        embeddings=embeddings,
        images=images,
    )
    result = audit_tables({"model": table}, metrics=metrics, references=references, seed=seed)
    for caution in result._models["model"][0].cautions:
        warn(caution)
    return result


def audit_tables(
    tables: Mapping[str, ScoreTable], *, metrics: Any = None, references: bool = True, seed: int = 0
) -> Audit:
    """Several models under one seed, doing once the work that depends on the truth alone."""
    chosen, seed = choose_metrics(metrics), check_seed(seed)
    check_model_names(tables)
    for table in tables.values():
        needs_matching(table, chosen)
    with shared_work():
        return Audit({name: [evaluate(t, chosen, references, seed)] for name, t in tables.items()})


def audit_files(
    paths: Sequence[Path],
    truth: Path | None,
    *,
    concepts: Path | None,
    scale: str | None,
    image_root: Path | None,
    images: bool,
    metrics: Any,
    references: bool,
    seed: int,
    out: Path,
) -> Audit:
    chosen, tables = choose_metrics(metrics), {}
    all_truth = any(metric.key == "matching" for metric in chosen)
    for name, path in zip(_names_of(paths), paths, strict=True):
        table = read_score_table(
            path, truth, scale=scale, image_root=image_root, all_truth=all_truth, concepts=concepts
        )
        try:
            needs_matching(table, chosen)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        tables[name] = table if images else replace(table, images=None)
    result = audit_tables(tables, metrics=metrics, references=references, seed=seed)
    files = dict(zip(tables, paths, strict=True))
    return replace(
        result,
        _origin={"tables": files, "truth": truth},
        _remedies={name: Remedies(str(path), str(out)) for name, path in files.items()},
    )


def compare(audits: Mapping[str, Audit | Sequence[Audit]]) -> Audit:
    """One table and report for several models. A list holds one model's seeds.

    >>> compare({"ours": [first_seed, second_seed], "theirs": baseline})  # doctest: +SKIP
    """
    if not isinstance(audits, Mapping) or not audits:
        raise InputError(
            'compare takes names and audits, such as {"ours": audit, "theirs": audit}.'
        )
    models, remedies = {}, {}
    for name, given in audits.items():
        seeds = given if isinstance(given, Sequence) else [given]
        if not seeds or not all(isinstance(s, Audit) and len(s._models) == 1 for s in seeds):
            raise InputError(f"'{name}' must be the audit of one model, or a list of such audits.")
        models[str(name)] = [found for s in seeds for each in s._models.values() for found in each]
        remedies[str(name)] = next(iter(seeds[0]._remedies.values()), Remedies())
    check_model_names(models)
    return Audit(models, "Comparison of concept audits", _remedies=remedies)


def check_model_names(models: Iterable[str]) -> None:
    for name in models:
        if name.split(" (")[0] in MEANINGS:
            raise InputError(f"'{name}' is the name of a reference row. Call the model otherwise.")


def _names_of(paths: Sequence[Path]) -> list[str]:
    """File names; where those repeat, as in `cbm/scores.csv`, as much of the path as differs."""
    if len(paths) == 1:
        return ["model"]
    full = [path.resolve() for path in paths]
    if len(set(full)) < len(full):
        raise InputError(f"{next(p for p in full if full.count(p) > 1)} is given twice.")
    shared = Path(os.path.commonpath(full))
    for naming in (lambda p: p.stem, lambda p: p.parent.name, lambda p: p.name):
        if len(names := {naming(path): None for path in full}) == len(full):
            return [f"{name} scores" if name in MEANINGS else name for name in names]
    return [path.relative_to(shared).as_posix() for path in full]
