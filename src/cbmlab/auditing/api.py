"""The ways into an audit: arrays, score tables, and earlier audits."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbmlab.auditing.checks.registry import told
from cbmlab.auditing.evaluate import evaluate, needs_matching
from cbmlab.auditing.findings import Severity
from cbmlab.auditing.references import MEANINGS
from cbmlab.auditing.result import Audit, AuditResult
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import check_seed
from cbmlab.errors import InputError, errors_about, warn
from cbmlab.metrics.base import Metric
from cbmlab.metrics.registry import choose_metrics
from cbmlab.metrics.reuse import shared_work
from cbmlab.plugins import load_plugins
from cbmlab.readers.scores.audit_arguments import make_score_table
from cbmlab.readers.scores.audit_files import read_score_table

_HOW_TO_AUDIT = ("metrics", "references", "seed", "plugins", "verbose")
_WHICH_ROWS_JUDGE = (
    "split",
    "folds",
    "subjects",
    "edit_of",
    "by",
    "grades",
    "numbers",
    "measured",
    "target",
    "ratings",
)


def audit(
    scores: Any,
    truth: Any = None,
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
    folds: Any = None,
    positive: Any = None,
    by: Any = None,
    grades: Any = None,
    numbers: Any = None,
    measured: Any = None,
    target: str | None = None,
    ratings: Any = None,
    edit_of: Any = None,
    metrics: Any = None,
    references: bool = True,
    seed: int = 0,
    plugins: Any = None,
    verbose: bool = False,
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
    folds : (n,) for out-of-fold scores, each row's fold, in place of `split`
    positive : the class for sensitivity, specificity and predictive values
    by : (n,) each row's subgroup, or a frame of such columns. Measurements are cut into thirds
    grades, numbers : the concepts that are graded or continuous, by name or position
    measured : the columns, of truth or of scores, that the model is given and doesn't read
    target : "grade" or "number", if `labels` and `predictions` are such
    ratings : several readers' labels: a frame with `row` (a position), `rater` and a column for
        each concept. Their consensus stands in for a `truth` of None
    edit_of : (n,) the position of the row that each was edited from, or -1. The pairs then test
        each concept, which gains `follows` and `spills`
    metrics : names, `Metric`s or callables, in place of LEAK, DIS and OIS; "default" keeps those
    references : whether to add the rows perfect, leak-free, class-only and random
    seed : for every split, shuffle and resample
    plugins : files, modules or objects whose metrics can then be named
    verbose : whether the result prints every finding, and not one screen

    Returns
    -------
    Audit, whose row for the model is called "model"

    Raises
    ------
    InputError : for shapes, names or values that don't fit

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth, labels = rng.integers(2, size=(200, 3)), rng.integers(2, size=200)
    >>> result = cbmlab.audit(2 * truth + rng.normal(size=(200, 3)), truth, labels)
    >>> result.concepts["seen"].tolist()
    [True, True, True]
    """
    arguments = {name: value for name, value in locals().items() if name not in _HOW_TO_AUDIT}
    table = make_score_table(**arguments)
    chosen = choose_metrics(metrics, load_plugins(plugins))
    kept = [f"{name}={name}" for name in _WHICH_ROWS_JUDGE if arguments[name] is not None]
    result = audit_tables({"model": table}, chosen, references, seed)
    result = replace(result, remedies={"model": Remedies(audit_arguments=kept)})
    for caution in told(result.models["model"][0].findings, Severity.CAUTION):
        warn(caution)
    return Audit(result, verbose)


def audit_tables(
    tables: Mapping[str, ScoreTable],
    metrics: Sequence[Metric],
    references: bool = True,
    seed: int = 0,
) -> AuditResult:
    """Several models under one seed, doing once the work that depends on the truth alone."""
    seed = check_seed(seed)
    check_model_names(tables)
    for table in tables.values():
        needs_matching(table, metrics)
    with shared_work():
        models = {name: [evaluate(t, metrics, references, seed)] for name, t in tables.items()}
    return AuditResult(models)


def audit_files(
    paths: Sequence[Path],
    truth: Path | None,
    *,
    images: bool,
    metrics: Sequence[Metric],
    references: bool,
    seed: int,
    out: Path,
    positive: str | None,
    by: Sequence[str],
    verbose: bool = False,
    **reading: Any,
) -> Audit:
    """`reading` is for `read_score_table`."""
    tables = {}
    all_truth = any(metric.key == "matching" for metric in metrics)
    for name, path in zip(_names_of(paths), paths, strict=True):
        table = read_score_table(
            path, truth, all_truth=all_truth, positive=positive, by=by, **reading
        )
        with errors_about(path):
            needs_matching(table, metrics)
        tables[name] = table if images else replace(table, images=None)
    files = dict(zip(tables, paths, strict=True))
    flags = ["--positive", positive] if positive else []
    sources = {"--truth": truth, "--concepts": reading.get("concepts")}
    flags += [word for flag, path in sources.items() if path for word in (flag, str(path))]
    flags += [word for column in by for word in ("--by", column)]
    result = replace(
        audit_tables(tables, metrics, references, seed),
        origin={"tables": files, "truth": truth},
        remedies={
            name: Remedies(str(path), str(out), audit_flags=flags) for name, path in files.items()
        },
    )
    return Audit(result, verbose)


def compare(audits: Mapping[str, Audit | Sequence[Audit]]) -> Audit:
    """One table and report for several models.

    Parameters
    ----------
    audits : by a model's name, its audit; or a list of them, one for each seed

    Returns
    -------
    Audit, with a row for each model

    Raises
    ------
    InputError : if an audit holds several models, or a name is that of a reference row

    Examples
    --------
    >>> truth, labels = np.arange(80).reshape(40, 2) % 3 == 0, np.arange(40) % 2
    >>> right, wrong = (cbmlab.audit(scores, truth, labels) for scores in (truth, ~truth))
    >>> cbmlab.compare({"right": right, "wrong": [wrong, wrong]}).summary["auc_c"][:2].to_dict()
    {'right': 1.0, 'wrong': 0.0}
    """
    if not isinstance(audits, Mapping) or not audits:
        raise InputError(
            'compare takes names and audits, such as {"ours": audit, "theirs": audit}.'
        )
    models, remedies = {}, {}
    for name, given in audits.items():
        seeds = given if isinstance(given, Sequence) else [given]
        results = [seed._result for seed in seeds if isinstance(seed, Audit)]
        if not seeds or sum(len(result.models) == 1 for result in results) < len(seeds):
            raise InputError(f"'{name}' must be the audit of one model, or a list of such audits.")
        models[str(name)] = [audit for r in results for each in r.models.values() for audit in each]
        remedies[str(name)] = next(iter(results[0].remedies.values()), Remedies())
    check_model_names(models)
    return Audit(AuditResult(models, "Comparison of concept audits", remedies=remedies))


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
