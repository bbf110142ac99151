"""What to do about a model's findings, with the command that does it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cbmlab.auditing.measuring import NO_TEST_ROWS, NO_TRUTH
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.verdicts import FAILED, FEW_TEST_ROWS, RELIABLE_FROM, SOUND, UNSETTLED
from cbmlab.console import command_line
from cbmlab.errors import counted
from cbmlab.metrics.f1_c import THRESHOLDS
from cbmlab.report.content import Step


@dataclass(frozen=True)
class Remedies:
    """The commands that suit one model. The defaults are for a model of the user's own."""

    scores: str | None = None  # its audit table, unless the audit was given arrays
    out: str = "audit"
    repair: str | None = None  # None if expert labels taught it, or may have
    retrain: str | None = None  # for one that they did teach: with a tuned backbone
    harden: str | None = None
    debias: str | None = None  # for one that expert labels taught, unless it is debiased already
    next_round: str | None = None  # of a repair whose rounds also label test images
    lacks_test_images: bool = False  # with which such a round could settle anything
    predict: str | None = None
    cross_validate: str | None = None
    signed: str | None = None  # trains it again with signs=true
    localise: str | None = None  # trains a model that reads each concept at its region
    audit_flags: Sequence[str] = ()
    audit_arguments: Sequence[str] = ()  # that a call must keep, or its verdicts would change
    is_ours: bool = False

    def audit(self, flags: str, arguments: str, ending: str) -> str:
        """Another audit: the command with these `flags`, or else a call with these `arguments`."""
        if self.scores is None:
            return f"cbmlab.audit({', '.join([arguments, *self.audit_arguments])})"
        words = ["cbmlab", "audit", self.scores, *flags.split(), *self.audit_flags]
        words += ["--out", f"{self.out}-{ending}"]
        return command_line(words)


def steps_for(audit: ModelAudit, remedies: Remedies) -> list[Step]:
    """The most pressing comes first: the one that concerns the most concepts."""
    if not audit.has_verdicts:
        return [_for_want_of_verdicts(audit, remedies)]
    steps = sorted(_steps(audit, remedies), key=lambda counted_step: -counted_step[0])
    return [step for _, step in steps]


def _steps(audit: ModelAudit, remedies: Remedies) -> Iterator[tuple[int, Step]]:
    if _wants_folds(audit) and (remedies.cross_validate or not remedies.is_ours):
        yield len(audit.concepts) + 1, _cross_validate(audit, remedies)
    if audit.concepts_with("contrary_weights"):
        advice = "Before anyone reads its explanations, rule out weights that run against the data"
        yield 0, Step(f"{advice}{':' if remedies.signed else '.'}", remedies.signed)
    if failed := audit.count(*FAILED):
        yield failed, _mend(failed, remedies)
    leaky = audit.count("leaky")
    leaks = leaky or (audit.class_excess.is_found and audit.count(*SOUND))
    if leaks:
        yield leaks, _harden(leaky, audit, remedies)
    if unsettled := audit.count(*UNSETTLED):
        yield unsettled, _label_more(unsettled, audit, remedies)
    if inverted := audit.count("inverted"):
        text = f"Check the wording or the sign of the {counted(inverted, 'inverted concept')}."
        yield 0, Step(text)
    not_local = len(audit.concepts_with("not_local"))
    if not_local:
        yield 0, _dont_point(not_local, remedies)
    if audit.count(*SOUND) == len(audit.concepts) and not leaks and not not_local:
        yield 0, _move_on(remedies)


def _wants_folds(audit: ModelAudit) -> bool:
    """Whether verdicts hang on a small test set, while other rows have labels too."""
    is_small = audit.design.test_rows < min(FEW_TEST_ROWS, audit.design.labelled_rows / 1.5)
    is_inconclusive = (audit.concepts["verdict"] == "unreliable") & (
        audit.concepts["auc_high"] >= RELIABLE_FROM
    )
    return bool(is_small and (audit.count(*UNSETTLED) or is_inconclusive.any()))


def _cross_validate(audit: ModelAudit, remedies: Remedies) -> Step:
    need = (
        f"{counted(audit.design.test_rows, 'test image')} are too few to settle every verdict. "
        f"Cross-validation judges all {audit.design.labelled_rows:,}"
    )
    if remedies.cross_validate:
        return Step(f"{need}:", remedies.cross_validate)
    where = "in a column 'fold'" if remedies.scores else "as folds="
    return Step(f"{need}: audit your out-of-fold scores, with each row's fold {where}.")


def _mend(failed: int, remedies: Remedies) -> Step:
    them = "it" if failed == 1 else "them"
    warning = f"Don't explain predictions with the {counted(failed, 'concept')} that failed."
    if remedies.repair:
        return Step(
            f"{warning} An expert's labels on a few images can mend {them}:", remedies.repair
        )
    if remedies.is_ours:
        if remedies.retrain:
            return Step(
                f"{warning} Tuning a backbone on its labels may mend {them}:", remedies.retrain
            )
        return Step(f"{warning} More labelled train images may mend {them}.")
    return Step(
        f"{warning} To build a model that learns {them} from a few expert labels, list your images "
        "in data.csv and the concepts in concepts.csv, and run:",
        "cbmlab repair data.csv --concepts concepts.csv --budget 50 --out repair",
    )


def _dont_point(not_local: int, remedies: Remedies) -> Step:
    subject = "its score is" if not_local == 1 else "their scores are"
    warning = (
        f"Don't present the {counted(not_local, 'concept')} marked 'not local' as seen at a place: "
        f"{subject} read from the rest of the image too."
    )
    if remedies.localise is None:
        return Step(warning)
    advice = "Marks on 5 to 30 train images can teach a model where to look:"
    return Step(f"{warning} {advice}", remedies.localise)


def _harden(leaky: int, audit: ModelAudit, remedies: Remedies) -> Step:
    what = f"the {counted(leaky, 'leaky score')}" if leaky else f"its {audit.read_by_head}"
    if audit.row.scale == "hard":
        return Step(
            f"Treat {what} as partly a guess from the class: even as a plain yes or no, the "
            "mistakes follow the class."
        )
    if remedies.debias:
        advice = "Retrain it with the class's part taken out of each score:"
        return Step(f"The model can read the class off {what}. {advice}", remedies.debias)
    advice = (
        f"The model can read the class off {what}. Retrain it to read each concept as a plain yes "
        "or no, which passes on much less"
    )
    if remedies.harden:
        return Step(f"{advice}:", remedies.harden)
    if remedies.is_ours:
        return Step(f"{advice}.")
    if remedies.scores:
        table = Path(remedies.scores)
        remedies = replace(remedies, scores=str(table.with_stem(f"{table.stem}-hard")))
    where = f" Save those 0/1 scores as {remedies.scores}, and" if remedies.scores else " Then"
    threshold = THRESHOLDS.get(audit.row.scale, "threshold")
    return Step(
        f"{advice} (for cbmlab's own models, --bottleneck hard).{where} audit again:",
        remedies.audit("--scale hard", f"scores > {threshold}, truth, labels", ending="hard"),
    )


def _label_more(unsettled: int, audit: ModelAudit, remedies: Remedies) -> Step:
    if not audit.design.has_labels:
        where = f" to {remedies.scores}, as the column 'label'" if remedies.scores else ""
        return Step(
            f"Add each image's class{where}, and audit again:",
            remedies.audit("", "scores, truth, labels", ending="labelled"),
        )
    if remedies.next_round:
        return Step(
            "Another round would settle more verdicts, since some of its images go to judge:",
            remedies.next_round,
        )
    if remedies.lacks_test_images:
        return Step(
            f"Further rounds are unlikely to settle the {counted(unsettled, 'concept')} that "
            "cannot be judged, since DATA has too few test images left. Add images to it."
        )
    return _with_new_labels(
        f"To settle the {counted(unsettled, 'concept')} that cannot be judged, label more test "
        "images one by one; each concept's reason says how many, and of which classes.",
        remedies,
    )


def _with_new_labels(need: str, remedies: Remedies) -> Step:
    where = "labels.csv (an image column, and one for each concept)" if remedies.scores else "truth"
    return Step(
        f"{need} Put all the labels in {where}, and audit again:",
        remedies.audit("--truth labels.csv", "scores, truth, labels", ending="labelled"),
    )


def _move_on(remedies: Remedies) -> Step:
    if remedies.predict:
        return Step("Every concept passed. See how it explains an image:", remedies.predict)
    metrics = ["default", "nis", "ctl", "icl"]
    flags = " ".join(f"--metric {name}" for name in metrics)
    return Step(
        "Every concept passed. For a paper, add the other measures of leakage:",
        remedies.audit(flags, f"scores, truth, labels, {metrics=}", ending="full"),
    )


def _for_want_of_verdicts(audit: ModelAudit, remedies: Remedies) -> Step:
    reason = audit.row.results["auc_c"].note
    if reason == NO_TRUTH and remedies.repair:
        return Step(
            "The audit needs true concept labels. This picks images for an expert to label, both "
            "to judge the concepts and to mend them:",
            remedies.repair,
        )
    if reason == NO_TRUTH:
        return _with_new_labels("The audit needs true concepts for some 200 test images.", remedies)
    if reason == NO_TEST_ROWS:
        return Step("Mark some rows 'test' in the split, or leave the split out.")
    return Step(f"A verdict {reason or 'needs a score for each concept'}.")
