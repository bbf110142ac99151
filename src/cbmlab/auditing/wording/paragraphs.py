"""Drafts of a paper's methods and results, from what an audit recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from cbmlab.auditing.checks.labels import diagnostic_estimates, say_rates
from cbmlab.auditing.checks.registry import findings_of, methods_of, told, worded
from cbmlab.auditing.findings import Severity
from cbmlab.auditing.locality import wording
from cbmlab.auditing.means import against_black_box, difference
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.summary import Models
from cbmlab.auditing.verdicts import VERDICTS
from cbmlab.auditing.wording.phrases import signed, with_interval
from cbmlab.data.score_tables import BYPASSED, LABEL_AWARE
from cbmlab.data.splits import VALIDATION_SHARES
from cbmlab.errors import counted, joined, listing
from cbmlab.metrics.intervals import FOLD_INFLATION
from cbmlab.version import __version__

_MOST_CLASSES_NAMED = 6
_REPORTED = (
    "ceiling",
    "image_adds",
    "beside_a_reader",
    "corrections_harmless",
    BYPASSED,
    LABEL_AWARE,
)


def paragraphs(models: Models, origin: Mapping[str, Any]) -> dict[str, str]:
    """Only where one account fits all the models: one seed each, on the same rows."""
    audits = {name: seeds[0] for name, seeds in models.items() if len(seeds) == 1}
    designs = {(a.design.labels_hash, a.design.split_hash) for a in audits.values()}
    if len(audits) < len(models) or len(designs) > 1:
        return {}
    first = next(iter(audits.values()))
    fullest = max(audits.values(), key=lambda audit: len(methods_of(audit)))
    methods = [
        *_design(first, "evaluation" in origin),
        *_training(audits, origin),
        *methods_of(fullest),
        *_statistics(first),
    ]
    results = [" ".join(_results(name, audit)) for name, audit in audits.items()]
    return {"Methods": " ".join(methods), "Results": "\n".join(results)}


def _design(audit: ModelAudit, is_ours: bool) -> Iterator[str]:
    design = audit.design
    classes = ""
    if "classes" in audit.tables:
        sizes = audit.tables["classes"].query("n > 0")["n"]
        each = ", ".join(f"{n:,} {name}" for name, n in sizes.items())
        classes = f" ({each if len(sizes) <= _MOST_CLASSES_NAMED else f'{len(sizes):,} classes'})"
    noun = "distinct case" if design.has_copies else "subject"
    subjects = f" of {counted(design.subjects, noun)}" if design.subjects else ""
    judged = f"{counted(design.test_rows, 'image')}{subjects}{classes}"
    if not (folds := design.folds):
        unjudged = design.unjudged_rows
        others = design.rows - design.test_rows - unjudged
        trained = f" The other {others:,} served for training and validation." if others else ""
        yield f"We evaluated on {judged}.{trained}"
        if unjudged:
            yield (
                f"We left out {counted(unjudged, 'more test image')}, for having a subject or a "
                "copy among those."
            )
        return
    kind = "stratified " if is_ours else ""
    together = f", keeping each {noun}'s images in one fold" if is_ours and subjects else ""
    yield (
        f"We evaluated on {judged} by {kind}{len(folds)}-fold cross-validation{together}, and "
        "pooled the out-of-fold predictions."
    )


def _training(audits: Mapping[str, ModelAudit], origin: Mapping[str, Any]) -> Iterator[str]:
    made = {n: m for n, m in origin.get("models", {}).items() if "supervision" in m and n in audits}
    for name, about in made.items():
        audit = audits[name]
        signs = ""
        if about["options"].get("signs"):
            signs = (
                ", with each weight held to the sign of the concept's association with the class"
            )
        yield (
            f"The concept bottleneck model {name} learned "
            f"{counted(audit.design.scores, 'concept')} from {_teacher(about)}, on features "
            f"of {audit.row.backbone}, and the class from those{signs}."
        )
        if "pointing" in about:
            yield _locating(about["pointing"])
    if made and all(about.get("temperature", 1) != 1 for about in made.values()):
        share = f" ({VALIDATION_SHARES[0]:.0%} of them)" if audit.design.folds else ""
        yield (
            f"Validation images, held out from the training images{share}, served for any early "
            "stopping, and set a temperature that calibrated the class probabilities."
        )
    if window := origin.get("data", {}).get("window"):
        yield f"Pixel values from {window[0]:g} to {window[1]:g} were shown as black to white."
    evaluation = origin.get("evaluation", {})
    if evaluation.get("sensitivity"):
        yield (
            f"The threshold for {evaluation['positive']} was chosen within the training images, "
            f"for a sensitivity of {evaluation['sensitivity']:g}."
        )
    elif made and audit.design.target == "class":
        yield "The likeliest class was predicted."
    if any(BLACK_BOX in audit.references for audit in audits.values()):
        yield (
            "The black-box reference was a penalised regression on the same features, with its "
            "penalty tuned within the training images."
        )


def _locating(pointing: Mapping[str, Mapping[str, int]]) -> str:
    """Under folds the counts are the saved model's, and each fold's own are fewer."""
    most = max(counts["marks"] for counts in pointing.values())
    return (
        "It read each concept that has a region from the image patches there, as found by a "
        f"locator that learned from the marks on at most {counted(most, 'training image')} for "
        "each region."
    )


def _teacher(about: Mapping[str, Any]) -> str:
    teacher = about["supervision"]
    if isinstance(teacher, str):
        return "the true concept labels" if teacher == "truth" else "the images alone"
    told = ", which was told each image's class" if about["label_aware"] else ""
    return f"the scores of {teacher.get('model', 'an annotating model')}{told}"


def _statistics(audit: ModelAudit) -> Iterator[str]:
    design = audit.design
    has_folds = bool(design.folds)
    units = "subjects" if design.subjects else "images"
    if design.has_copies:
        units = "cases, in which copies of an image count once"
    rates = ", and for proportions by Wilson's method" if design.positive else ""
    widened = f", with variances multiplied by {FOLD_INFLATION} since folds share training images"
    yield f"Intervals are 95%, from a bootstrap over {units}{rates}{widened * has_folds}."
    yield f"We used cbmlab {__version__}."


def _results(name: str, audit: ModelAudit) -> Iterator[str]:
    row = audit.row
    subject = "The model" if name == "model" else f"The model {name}"
    has_f1 = not np.isnan(row.value("f1_y"))
    if has_f1:
        yield (
            f"{subject} had a macro F1 of {with_interval(*row.estimate('f1_y'))} and an accuracy "
            f"of {with_interval(*row.estimate('accuracy_y'))}."
        )
    elif np.isnan(row.value("mae_y")):
        yield f"{subject} was judged on its concepts alone."
    else:
        yield f"{subject} had a mean absolute error of {with_interval(*row.estimate('mae_y'))}."
    if positive := has_f1 and audit.design.positive:
        yield _counts(audit)
        yield f"For {positive} it had {say_rates(diagnostic_estimates(row))}."
    has_auc = not np.isnan(row.value("auc_y"))
    names = {"auc_y": "AUC", "f1_y": "F1", "mae_y": "an error of"}
    compared = {key: label for key, label in names.items() if not np.isnan(row.value(key))}
    for pair in against_black_box([audit]):
        figures = (
            f"{label} {with_interval(*pair[1].estimate(key))}, and the paired difference was "
            f"{signed(*astuple(difference([pair], key)))}"
            for key, label in compared.items()
        )
        yield f"The black box had {'; it had '.join(figures)}."
    if positive and has_auc:
        details = row.results["auc_y"].details
        yield (
            f"The model's log loss was {details['log_loss']:.2f}, against "
            f"{details['base_rate_log_loss']:.2f} for the base rate."
        )
    if audit.has_verdicts:
        yield _concepts(audit)
    if (excess := audit.class_excess).is_found:
        yield (
            f"Its {audit.read_by_head} explained {excess.size:.0%} of the class beyond the true "
            f"concepts (p = {excess.p_value:.3f})."
        )
    if contrary := audit.concepts_with("contrary_weights"):
        yield f"Its weights on {listing(contrary, 10)} ran against the data."
    if audit.locality and not np.isnan(row.value("locality")):
        yield wording.for_a_paper(audit.locality)
    findings = findings_of([audit])
    yield from (worded(found) for found in findings if found.code in _REPORTED)
    yield from told(findings, Severity.ALERT)
    if any(found.code == "subgroups_alike" for found in audit.findings):
        yield "No gap between subgroups was beyond chance."


def _counts(audit: ModelAudit) -> str:
    judged = audit.tables["classes"].query("n > 0")
    right = (judged["recall"] * judged["n"]).round()
    is_positive = judged.index == audit.design.positive
    found, cases = right[is_positive].sum(), judged["n"][is_positive].sum()
    cleared, others = right.sum() - found, judged["n"].sum() - cases
    threshold = audit.design.threshold
    median = "median " if audit.design.folds else ""
    opening = "It" if threshold is None else f"At a {median}threshold of {threshold:.2f}, it"
    return (
        f"{opening} found {found:,.0f} of the {cases:,} {audit.design.positive} images, and "
        f"named {cleared:,.0f} of the other {others:,} rightly."
    )


def _concepts(audit: ModelAudit) -> str:
    within = audit.row.value("within_class_auc")
    in_class = "" if np.isnan(within) else f", and {within:.2f} among images of one class"
    kept = audit.concepts.index[audit.concepts["verdict"] == "keep"]
    named = f" Those to keep were {listing(kept, 10)}." if len(kept) else ""
    counts = [f"{audit.count(v)} '{v}'" for v in VERDICTS if audit.count(v) or v == "keep"]
    return (
        f"The mean concept AUC was {with_interval(*audit.row.estimate('auc_c'))}{in_class}. The "
        f"verdicts on its {counted(len(audit.concepts), 'concept')} were {joined(counts)}.{named}"
    )
