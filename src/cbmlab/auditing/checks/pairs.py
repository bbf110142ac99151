"""What edited pairs show: how far each score follows its own edits, and spills with the others'."""

from dataclasses import replace

import numpy as np

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, caution, note, problem
from cbmlab.auditing.following import Levels
from cbmlab.auditing.pairs.changes import Changes
from cbmlab.auditing.pairs.judging import (
    FOLLOWS_FROM,
    LEVEL,
    REFUTED_UNDER,
    TIMES_THE_CONTROL,
    Judgement,
    judge_pairs,
)
from cbmlab.auditing.pairs.matrix import edit_matrix
from cbmlab.auditing.ratios import Bootstrap
from cbmlab.auditing.records import CheckResult, Column, ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.wording.phrases import Sentence, Values, with_interval
from cbmlab.data.edits import FEWEST_ORIGINALS
from cbmlab.data.splits import codes_of
from cbmlab.errors import counted
from cbmlab.metrics.base import Result
from cbmlab.metrics.concept_tests.within_folds import standardised_within


def run(given: CheckInput) -> CheckResult:
    """Its findings about single concepts are left to `sight`, which has the other evidence."""
    model = given.model
    sample = model.sample
    if sample.table.edits is None or not given.is_whole or not sample.labelled_test.any():
        return CheckResult()
    edits = _changes(model)
    if not edits.own.any():
        is_vector = model.paired.ndim == 3
        return CheckResult(findings=[] if is_vector else [caution("no_pairs")])

    bootstrap = Bootstrap.over(len(edits.cases), edits.cases, sample.seed, sample.inflation)
    levels = Levels.of(edits.scores, edits.truth, bootstrap)
    towards = np.where(edits.own, edits.directions * edits.moves, 0)
    distances = np.where(edits.own, np.abs(edits.of(edits.truth)) / levels.steps, 0)
    strays = np.where(edits.foreign, np.abs(edits.moves), 0)
    shares = {
        "follows": levels.shares(edits.by_row(towards), edits.by_row(distances)),
        "spills": levels.shares(edits.by_row(strays), edits.by_row(edits.foreign)),
    }
    follows = shares["follows"][:, :-1]
    judged = judge_pairs(edits, sample, follows, bootstrap) if sample.table.has_labels else {}
    each = [judged.get(concept) for concept in range(len(model.names))]
    columns = given.by_concept(
        edits=edits.own.sum(axis=0),
        edited_originals=[edits.count(own) for own in edits.own.T],
    )
    matrix = edit_matrix(edits, model.names, levels.gaps[0], follows[0])
    result = CheckResult(tables={"edit_matrix": matrix})
    for key, found in shares.items():
        low, high = bootstrap.interval(found)
        columns[key] = found[0, :-1]
        columns[f"{key}_low"] = low[:-1]
        columns[f"{key}_high"] = high[:-1]
        if not np.isnan(low[-1]):
            result.figures[key] = Result(float(found[0, -1]), len(edits.rows))
            result.intervals[key] = float(low[-1]), float(high[-1])
    if len(result.figures) == len(shares):
        ends = {key: (float(shares[key][0, -1]), *result.intervals[key]) for key in shares}
        result.findings.append(note("edits", edits=len(edits.rows), **ends))
    columns = columns.assign(
        follows_control=[own.share if own else np.nan for own in each],
        follows_against=[_name_of(own, model) if own else "" for own in each],
        follows_p=[own.p_value if own else np.nan for own in each],
        edit_test=[own.outcome if own else "" for own in each],
    )
    return replace(result, columns=columns)


def _changes(model: ScoreSet) -> Changes:
    sample = model.sample
    table = sample.table
    cases = sample.subjects(sample.test)
    assert table.edits is not None and cases is not None
    groups = dict(zip(table.truth_names, table.groups or (), strict=False))
    own_groups = [groups.get(name) or place for place, name in enumerate(model.names)]
    folds = np.zeros_like(cases) if sample.folds is None else sample.folds
    return Changes(
        standardised_within(model.test_scores, folds),
        model.truth[sample.test],
        table.edits.take(sample.test).originals,
        cases,
        codes_of(np.array(own_groups, dtype=object)),
    )


def _name_of(found: Judgement, model: ScoreSet) -> str:
    control = found.control
    if control.rival is not None:
        return f"edits of {model.names[control.rival]}"
    return control.name + ("" if control.is_matched else ", unmatched")


def ground_of(name: str, outcome: str) -> Finding:
    """The finding for a value of the column `edit_test`."""
    kind, code = {
        "passed": (note, "follows_edits"),
        "unclear": (caution, "edits_unclear"),
        "doubted": (caution, "edits_unclear"),
        "refuted": (problem, "fails_edits"),
    }[outcome]
    return kind(code, [name])


_READINGS = {
    "label": "the label",
    "prediction": "the predicted label",
    "scores": "what the other scores read",
    "concepts": "the concepts that were edited with it",
}


def _follows(v: Values) -> str:
    return (
        f"It follows {counted(v.edits, 'edit')} of it by "
        f"{with_interval(v.follows, v.follows_low, v.follows_high)} of the gap between absent and "
        "present"
    )


def _against(v: Values) -> str:
    """The rest of that sentence, for a concept that didn't pass."""
    if v.follows_against.startswith("edits of "):
        rival = v.follows_against.removeprefix("edits of ")
        return f", but edits of '{rival}' move it by {v.follows_control:.2f} too."
    reading, _, unmatched = v.follows_against.partition(", ")
    if reading not in _READINGS:
        return "."
    blind = f"reading {_READINGS[reading]} would give {v.follows_control:.2f}"
    if unmatched:
        return f", but {blind}, and too few other edits move that as much to rule it out."
    return f", but going by the other edits, {blind}."


def _unclear(v: Values) -> str:
    if TIMES_THE_CONTROL * v.follows_control >= v.follows > 0:
        needed = f" It must follow {TIMES_THE_CONTROL} times as far as that."
        return _follows(v) + _against(v) + needed
    if v.follows < FOLLOWS_FROM:
        return f"{_follows(v)}, where {FOLLOWS_FROM} is needed."
    return (
        f"{_follows(v)}, against {v.follows_control:.2f} for a score that is blind to it. "
        f"{counted(v.edited_originals, 'original')} cannot show that it is {TIMES_THE_CONTROL} "
        "times that: edit more."
    )


def _method(audit: ModelAudit) -> str | None:
    if audit.column("follows_p").isna().all():
        return None
    return (
        "On edited pairs, 'follows' was a score's mean move towards the new true value, as a share "
        "of the gap between its absent and present levels. Its controls were the moves expected of "
        "a score that read the true label, the predicted label, the other scores or the other true "
        "concepts, scaled by how far the score went with each under edits of other concepts; and "
        f"the largest clear move under another concept's edits. With {FEWEST_ORIGINALS} originals "
        f"or more, a concept was also seen if it followed by at least {FOLLOWS_FROM}, and by over "
        f"{TIMES_THE_CONTROL} times every control (bootstrap by original, one-sided p of at most "
        f"{LEVEL} after Holm's correction). Against no move, or a control that was scaled with "
        "the edited concepts as instruments, it failed as 'unseen' if the interval of its lead lay "
        f"under {REFUTED_UNDER}, and was 'unproven' if it did not reach {TIMES_THE_CONTROL} times "
        "that control."
    )


_SENTENCES: dict[str, Sentence] = {
    "edits": "Over {edits:counted edit}, the edited concept's score follows by {follows:estimate} "
    "of the gap between absent and present, and the others move by {spills:estimate}.",
    "no_pairs": "No test row is an edit of another with a different true concept, so the edits "
    "show nothing. Keep each original in the table, and label both rows of a pair.",
    "follows_edits": lambda v: (
        f"It is accurate (AUC {v.auc:.2f}). {_follows(v)}, against {v.follows_control:.2f} for a "
        "score that is blind to it. No leak of the class that matters was found."
    ),
    "edits_unclear": _unclear,
    "fails_edits": lambda v: (
        f"Its AUC of {v.auc:.2f} is not its own doing. {_follows(v)}{_against(v)}"
    ),
}
_FIGURES = (
    Column(
        "follows",
        "Follows",
        "higher",
        "How far a score moves towards the new truth when its concept is edited, as a share of the "
        "gap between its absent and present levels.",
    ),
    Column(
        "spills", "Spills", "lower", "How far it moves, either way, when only others are edited."
    ),
)
CHECK = Check(run, _SENTENCES, _FIGURES, method=_method)
