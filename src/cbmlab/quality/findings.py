"""The audit in plain sentences: what to believe, what to do, and what to bear in mind."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cbmlab.errors import counted, listing
from cbmlab.quality.measuring import NO_TEST_ROWS, NO_TRUTH
from cbmlab.quality.records import ModelAudit, Row
from cbmlab.quality.summary import Models, references_of
from cbmlab.report.content import Finding

# Smaller differences from a reference row are within what another shuffle would give.
_REAL_LEAK, _REAL_IMPURITY, _REAL_ENTANGLEMENT = 0.05, 0.03, 0.1
_FEW_TEST_ROWS = 200


def finding(row: Row, audits: Sequence[ModelAudit]) -> Finding:
    concepts, references = audits[0].concepts, references_of(audits)
    judged = concepts["verdict"].notna().all() and row.results["auc_c"].note is None
    counts = concepts["verdict"].value_counts().to_dict() if judged else {}
    if not judged:
        headline = "Its concepts have no verdicts."
    elif counts.get("too few labels") == len(concepts):
        headline = "There are too few labels to judge any of its concepts."
    else:
        kept = f"{counts.get('keep', 0)} of its {counted(len(concepts), 'concept')}"
        kept += " (first seed)" * (len(audits) > 1)
        untested = concepts["decided_by_class"][concepts["verdict"] == "keep"]
        if len(untested) and untested.all():
            headline = f"{kept} are accurate, but on this data that may be the class alone."
        else:
            headline = f"Believe {kept}."
    return Finding(
        model=row.name,
        headline=headline,
        verdict_counts=counts,
        evidence=[*_label(row), *_accuracy(row, references), *_purity(row, references)],
        actions=list(_actions(concepts, row.scale) if judged else _what_is_missing(row)),
    )


def cautions(models: Models) -> list[str]:
    """Each said once: with the models' names only where it doesn't hold for all."""
    holders: dict[str, dict[str, None]] = {}
    for name, audits in models.items():
        for caution in (caution for audit in audits for caution in audit.cautions):
            holders.setdefault(caution, {})[name] = None
    said = [
        caution if len(names) == len(models) else f"{', '.join(names)}: {caution}"
        for caution, names in holders.items()
    ]
    fewest = min(audits[0].row.results["auc_c"].n or np.inf for audits in models.values())
    if fewest < _FEW_TEST_ROWS:
        said.append(f"Only {fewest} test rows have true concepts, so mind the intervals.")
    return said + list(_differences(models))


def _differences(models: Models) -> Iterator[str]:
    first = {name: audits[0] for name, audits in models.items()}

    def differing(values: Mapping[str, object]) -> str:
        known = {name: value for name, value in values.items() if value is not None}
        return "; ".join(f"{n}: {v}" for n, v in known.items()) * (len(set(known.values())) > 1)

    if backbones := differing({name: audit.row.backbone for name, audit in first.items()}):
        yield f"The backbones differ, which alone can explain a gap between models ({backbones})."
    if sizes := differing({name: audit.provenance["scores"] for name, audit in first.items()}):
        yield f"The numbers of scores differ, and DIS, LEAK and OIS depend on that size ({sizes})."
    if differing(
        {n: (a.provenance["labels_hash"], a.provenance["split_hash"]) for n, a in first.items()}
    ):
        yield "The models' tables differ in their rows, labels or split, so gaps may be the data's."
    unbounded = {"cosines": "logits"}
    if differing({name: unbounded.get(a.row.scale, a.row.scale) for name, a in first.items()}):
        scales = differing({name: audit.row.scale for name, audit in first.items()})
        yield f"The scales differ, and LEAK is lower for probabilities and hard scores ({scales})."

    aucs = pd.DataFrame({name: audit.concepts["auc"] for name, audit in first.items()})
    lacking = {name: aucs.index.difference(audit.concepts.index) for name, audit in first.items()}
    for name, concepts in lacking.items():
        if len(concepts) and not first[name].provenance["dropped"]:
            yield f"{name} lacks concepts that others have: {listing(concepts, 10)}."
    if any(map(len, lacking.values())) and len(shared := aucs.dropna()):
        means = "; ".join(f"{name}: {auc:.2f}" for name, auc in shared.mean().items())
        yield f"AUC(C) on the {counted(len(shared), 'concept')} that all share: {means}."


def _label(row: Row) -> Iterator[str]:
    f1 = row.results["f1_y"]
    if not np.isnan(f1.value):
        yield (
            f"It predicts the label with F1 {f1.value:.2f}; always naming the commonest class "
            f"scores {f1.details['f1_majority']:.2f}."
        )


def _accuracy(row: Row, references: Mapping[str, Row]) -> Iterator[str]:
    auc, within = row.value("auc_c"), row.value("within_class_auc")
    if np.isnan(auc):
        return
    sentence = f"Its concepts have a mean AUC of {auc:.2f}"
    if "class-only" in references and not np.isnan(
        by_class := references["class-only"].value("auc_c")
    ):
        sentence += f"; knowing the class alone earns {by_class:.2f}"
    yield f"{sentence}."
    if not np.isnan(within):
        meaning = ", so it hardly sees the concepts themselves" * (within < 0.6)
        yield f"Among images of one class the AUC is {within:.2f}{meaning}."


def _purity(row: Row, references: Mapping[str, Row]) -> Iterator[str]:
    if "leak-free" not in references:
        return
    honest = references["leak-free"]

    def against(key: str) -> str:
        return f"{key.upper()} {row.value(key):.2f}, leak-free {honest.value(key):.2f}"

    excess = {key: row.value(key) - honest.value(key) for key in ("leak", "dis", "ois")}
    if excess["leak"] > _REAL_LEAK:
        yield f"Its scores say more about the class than the true concepts do ({against('leak')})."
    elif not np.isnan(excess["leak"]):
        yield f"As a whole, its scores leak no more than honest ones would ({against('leak')})."
    mixed = [
        against(key)
        for key, is_real in (
            ("dis", -excess["dis"] > _REAL_ENTANGLEMENT),
            ("ois", excess["ois"] > _REAL_IMPURITY),
        )
        if is_real
    ]
    if mixed:
        yield f"Its scores also mix concepts with one another ({'; '.join(mixed)})."


def _actions(concepts: pd.DataFrame, scale: str) -> Iterator[str]:
    def named(verdict: str, worst_by: str, ascending: bool = True) -> str:
        chosen = concepts[concepts["verdict"] == verdict]
        return listing(chosen.sort_values(worst_by, ascending=ascending, kind="stable").index, 3)

    if inverted := named("inverted", "auc"):
        yield f"Check the wording or the sign of {inverted}, for running backwards."
    if unreliable := named("unreliable", "auc"):
        yield f"Don't explain predictions with {unreliable}. Expert labels may mend that."
    if leaky := named("leaky", "leak_size", ascending=False):
        harder = " A head that reads 0 or 1, not the raw score, gets less of that."
        yield f"Read {leaky} as partly the class itself.{harder * (scale != 'hard')}"
    if unjudged := named("too few labels", "positives"):
        yield f"Label more test images to judge {unjudged}."
    if (concepts["verdict"] == "keep").all():
        yield "No single concept needs attention."


def _what_is_missing(row: Row) -> Iterator[str]:
    reason = row.results["auc_c"].note
    if reason == NO_TRUTH:
        yield (
            "To say more, the audit needs true concept labels. Give the table a 0/1 column for "
            "each concept, filled in on some 200 test images; the rest may stay blank."
        )
    elif reason == NO_TEST_ROWS:
        yield "Mark some rows 'test' in the split, or leave the split out."
    else:
        yield f"A verdict {reason or 'needs a score for each concept'}."
