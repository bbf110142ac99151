"""What to do about a model's findings, with the command that does it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cbmlab.auditing.findings import Finding
from cbmlab.auditing.measuring import NO_TEST_ROWS, NO_TRUTH
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.verdicts import FEW_TEST_ROWS, SOUND, UNSETTLED, decide
from cbmlab.console import command_line
from cbmlab.errors import counted
from cbmlab.metrics.f1_c import THRESHOLDS
from cbmlab.report.content import Step

# A step's urgency. Between these lie the shares of a model's decisions that a fault touches.
_AT_ONCE = 3
_FIRST = 2
_WORTH_USING = 0.35  # with no fault that is larger, the next step is to use the model
_LAST = 0
_MAY_BE_HARMLESS = 0.5  # how much an open verdict, or a leak that the head can do without, counts
# Grounds for an open verdict that more labelled images would not remove.
_BEYOND_LABELS = (
    "readers_cannot_agree",
    "follows_rival_more",
    "mixture_untestable",
    "edits_unclear",
)


@dataclass(frozen=True)
class Remedies:
    """The commands that suit one model; None where one could not run, or would bring nothing new.

    The defaults are for a model of the user's own.
    """

    scores: str | None = None  # its audit table, unless the audit was given arrays
    out: str = "audit"
    repair: str | None = None  # None if expert labels taught it, or may have
    retrain: str | None = None  # for one that they did teach: the default model
    harden: str | None = None
    debias: str | None = None  # for one that expert labels taught
    again: str | None = None  # the same run, once DATA has more labels
    larger: str | None = None  # the same run, on more of a sample's data
    pending: Step | None = None  # a repair's round that awaits its answers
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
        words = ["cbmlab", "audit", self.scores, *self.audit_flags, *flags.split()]
        words += ["--out", f"{self.out}-{ending}"]
        return command_line(words)


def steps_for(audit: ModelAudit, findings: Sequence[Finding], remedies: Remedies) -> list[Step]:
    """The most urgent comes first."""
    if remedies.pending:
        return [remedies.pending]
    if not audit.has_verdicts:
        return [_for_want_of_verdicts(audit, remedies)]
    by_code = {found.code: found for found in findings}
    steps = sorted(_steps(audit, by_code, remedies), key=lambda urgent: -urgent[0])
    return list(_once_each(steps))


def _once_each(steps: Sequence[tuple[float, Step]]) -> Iterator[Step]:
    """One command may answer several findings, and is offered for the most urgent."""
    offered = set()
    for _, step in steps:
        if step.command is None or step.command not in offered:
            offered.add(step.command)
            yield step


def _steps(
    audit: ModelAudit, found: Mapping[str, Finding], remedies: Remedies
) -> Iterator[tuple[float, Step]]:
    def weight(code: str) -> float:
        return found[code].number("weight")

    if "corrections_harm" in found and (step := _take_corrections(remedies)):
        yield _AT_ONCE, step
    if _wants_folds(audit) and (remedies.cross_validate or not remedies.is_ours):
        yield _FIRST, _cross_validate(audit, remedies)
    if failed := audit.count("unseen", "unreliable", "inverted"):
        yield weight("failed_concepts"), _mend(failed, remedies)
    if not_local := audit.count("not local"):
        yield weight("failed_concepts"), _localise(not_local, remedies)
    if "leaky_concepts" in found:
        is_needed = "head_uses_leak" in found or "accuracy_unnamed" in found
        yield (
            weight("leaky_concepts") * (1 if is_needed else _MAY_BE_HARMLESS),
            _harden(audit, remedies),
        )
    elif "class_leak" in found and audit.design.embeddings:
        yield _WORTH_USING, _harden(audit, remedies)
    if "unsettled_concepts" in found:
        yield weight("unsettled_concepts") * _MAY_BE_HARMLESS, _label_more(audit, remedies)
    if "beats_ceiling" in found or "low_ceiling" in found:
        yield _WORTH_USING if "beats_ceiling" in found else _LAST, _name_more(audit)
    if "contrary_weights" in found:
        advice = "Train it again with weights that cannot run against the data"
        yield _WORTH_USING, Step(f"{advice}{':' if remedies.signed else '.'}", remedies.signed)
    if inverted := audit.count("inverted"):
        text = f"Check the wording or the sign of the {counted(inverted, 'inverted concept')}."
        yield _LAST, Step(text)
    if remedies.predict and audit.count(*SOUND):
        yield _WORTH_USING, Step("Predict with it:", remedies.predict)
    elif audit.count("keep") == len(audit.concepts):
        yield _LAST, _measure_more(remedies)


def _take_corrections(remedies: Remedies) -> Step | None:
    if remedies.retrain:
        return Step("Train the default model, which takes corrections:", remedies.retrain)
    if remedies.repair:
        return Step("Teach it with a few expert labels, so that it takes them:", remedies.repair)
    if remedies.is_ours:
        return None
    return Step("Fit its head again, on probabilities of which a random share is set to the truth.")


def _name_more(audit: ModelAudit) -> Step:
    if "ambiguous" in audit.tables:
        return Step(
            "Add a concept that tells apart the cases which have the same concepts and different "
            "labels. The report lists them."
        )
    return Step("Ask an expert what else tells the classes apart, and add it as a concept.")


def _wants_folds(audit: ModelAudit) -> bool:
    """Whether verdicts hang on a small test set, while other rows have labels too."""
    is_small = audit.design.test_rows < min(FEW_TEST_ROWS, audit.design.labelled_rows / 1.5)
    return is_small and audit.count(*UNSETTLED) > 0


def _cross_validate(audit: ModelAudit, remedies: Remedies) -> Step:
    design = audit.design
    need = f"Judge by all {design.labelled_rows:,} labelled images, and not {design.test_rows:,}"
    if remedies.cross_validate:
        return Step(f"{need}:", remedies.cross_validate)
    where = "in a column 'fold'" if remedies.scores else "as folds="
    return Step(f"{need}: audit your out-of-fold scores, with each row's fold {where}.")


def _mend(failed: int, remedies: Remedies) -> Step:
    them = f"the {counted(failed, 'concept')} that failed"
    if remedies.repair:
        return Step(f"Mend {them} with an expert's labels on a few images:", remedies.repair)
    if remedies.retrain:
        return Step(f"The default model may mend {them}:", remedies.retrain)
    if remedies.is_ours:
        return _with_more_images(f"More labelled images may mend {them}.", remedies)
    return Step(
        f"To mend {them}, list your images in data.csv and the concepts in concepts.csv, and ask "
        "an expert for a few labels:",
        "cbmlab repair data.csv --concepts concepts.csv --budget 50 --out repair",
    )


def _localise(not_local: int, remedies: Remedies) -> Step:
    them = f"the {counted(not_local, 'concept')} marked 'not local'"
    if remedies.localise is None:
        return Step(f"Don't present {them} as seen at a place.")
    return Step(f"Teach a model where to read {them}, from the marks:", remedies.localise)


def _harden(audit: ModelAudit, remedies: Remedies) -> Step:
    if remedies.debias:
        return Step("Train it again, with the class taken out of each score:", remedies.debias)
    if audit.row.scale == "hard":
        return Step("Treat the leaky concepts as partly a guess from the class.")
    advice = "Train its head again on a plain yes or no for each concept, which leaks less"
    if remedies.harden:
        return Step(f"{advice}:", remedies.harden)
    if remedies.is_ours:
        return Step(f"{advice}.")
    if remedies.scores:
        table = Path(remedies.scores)
        remedies = replace(remedies, scores=str(table.with_stem(f"{table.stem}-hard")))
    where = f"Save those as {Path(remedies.scores).name}, and" if remedies.scores else "Then"
    threshold = THRESHOLDS.get(audit.row.scale, "threshold")
    return Step(
        f"{advice}. {where} audit again:",
        remedies.audit("--scale hard", f"scores > {threshold}, truth, labels", ending="hard"),
    )


def _label_more(audit: ModelAudit, remedies: Remedies) -> Step:
    if not audit.design.has_labels:
        where = f" to {remedies.scores}, as the column 'label'" if remedies.scores else ""
        return Step(
            f"Add each image's class{where}, and audit again:",
            remedies.audit("", "scores, truth, labels", ending="labelled"),
        )
    grounds = [ground.code for _, ground in decide(audit.findings).values()]
    count = audit.count(*UNSETTLED) - sum(code in _BEYOND_LABELS for code in grounds)
    if not count:
        return Step("More labels would settle no open verdict. The report gives each one's reason.")
    if remedies.next_round:
        return Step("Settle more verdicts with another round:", remedies.next_round)
    them = f"the {counted(count, 'open verdict')}"
    if count < audit.count(*UNSETTLED):
        them = f"{count} of the open verdicts"
    if remedies.lacks_test_images:
        return Step(f"DATA has too few test images left to settle {them}. Add images to it.")
    if audit.finding("class_decides_all"):
        return _with_new_labels(f"To settle {them}, label each test image for itself.", remedies)
    if unlabelled := audit.design.test_rows - audit.row.result("auc_c").n:
        need = f"To settle {them}, label the {counted(unlabelled, 'other test image')}."
        return _with_new_labels(need, remedies)
    return _with_more_images(f"Only new labelled images can settle {them}.", remedies)


def _with_more_images(need: str, remedies: Remedies) -> Step:
    if remedies.larger:
        return Step(f"{need} Use twice as many:", remedies.larger)
    if remedies.again:
        return Step(f"{need} Add them to your table, and run again:", remedies.again)
    if remedies.is_ours:
        return Step(need)
    return Step(
        f"{need} Add them, with their scores, and audit again:",
        remedies.audit("", "scores, truth, labels", ending="more"),
    )


def _with_new_labels(need: str, remedies: Remedies) -> Step:
    if remedies.again:
        return Step(f"{need} Fill them into your table, and run again:", remedies.again)
    where = "labels.csv (a column 'id', and one for each concept)" if remedies.scores else "truth"
    return Step(
        f"{need} Put all the labels in {where}, and audit again:",
        remedies.audit("--truth labels.csv", "scores, truth, labels", ending="labelled"),
    )


def _measure_more(remedies: Remedies) -> Step:
    metrics = ["default", "nis", "ctl", "icl"]
    flags = " ".join(f"--metric {name}" for name in metrics)
    return Step(
        "Every concept passed. For a paper, add the other measures of leakage:",
        remedies.audit(flags, f"scores, truth, labels, {metrics=}", ending="full"),
    )


def _for_want_of_verdicts(audit: ModelAudit, remedies: Remedies) -> Step:
    reason = audit.row.results["auc_c"].note
    if reason == NO_TRUTH and remedies.repair:
        return Step("Have an expert label a few images, to check and mend them:", remedies.repair)
    if reason == NO_TRUTH:
        return _with_new_labels("The audit needs true concepts for some 200 test images.", remedies)
    if reason == NO_TEST_ROWS:
        return Step("Mark some rows 'test' in the split, or leave the split out.")
    return Step(f"A verdict {reason or 'needs a score for each concept'}.")
