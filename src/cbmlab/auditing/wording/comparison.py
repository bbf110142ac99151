"""What can be said of several models together: which to trust, and what may mislead."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.registry import findings_of, told
from cbmlab.auditing.findings import Finding, Severity
from cbmlab.auditing.records import Column, ModelAudit, Row
from cbmlab.auditing.summary import Models
from cbmlab.auditing.verdicts import RELIABLE_FROM, SOUND, UNSETTLED
from cbmlab.auditing.wording.assessment import what_it_sees
from cbmlab.data.score_tables import BYPASSED, LABEL_AWARE
from cbmlab.errors import counted, listing

_LEVEL_WITH = 0.9  # of the leader's concepts
UNEARNED_LEAK = (
    f"A LEAK is never marked best where AUC(C) is under {RELIABLE_FROM}: scores near chance get a "
    "low one whatever they carry."
)


def best_first(models: Models) -> list[str]:
    """By the concepts that are seen accurately. Where models are level in that, by whether an
    expert can correct them, and then by the concepts that don't leak either.
    """
    audits = {name: seeds[0] for name, seeds in models.items()}
    most = max(audit.count(*SOUND) for audit in audits.values())

    def merit(name: str) -> tuple[float, ...]:
        audit = audits[name]
        sound = audit.count(*SOUND)
        level = most if sound >= _LEVEL_WITH * most else sound
        is_flawed = audit.finding("corrections_harm", BYPASSED, LABEL_AWARE) is not None
        aucs = np.nan_to_num([audit.row.value(key) for key in ("within_class_auc", "auc_c")])
        return level, not is_flawed, audit.count("keep"), sound, *aucs

    return sorted(models, key=merit, reverse=True)


def compared(models: Models, leader: str) -> str | None:
    """One sentence; None for a single model, whose headline serves."""
    if len(models) == 1:
        return None
    best = models[leader][0]
    if not any(seeds[0].has_verdicts for seeds in models.values()):
        return "No model's concepts have verdicts, so none can be trusted yet."
    if best.count(*SOUND):
        return f"Use {leader}. It {what_it_sees(best)}."
    if 2 * best.count(*UNSETTLED) > len(best.concepts):
        return f"{leader} does best, but this data cannot show that it sees any concept."
    return f"Don't trust the explanations: even {leader} sees no concept accurately."


def place(row: Row, rivals: Sequence[Row], column: Column) -> int | None:
    """1 for the best of `rivals`, 2 for the next, by the figures as shown. Ties share a place."""
    if column.better is None or np.isnan(row.value(column.key)) or is_unearned(row, column):
        return None
    sign = 1 if column.better == "lower" else -1
    own = sign * round(row.value(column.key), 2)
    shown = {
        value
        for rival in rivals
        if not np.isnan(value := sign * round(rival.value(column.key), 2))
        and (value >= own or not is_unearned(rival, column))
    }
    return 1 + sorted(shown).index(own) if len(shown) > 1 else None


def is_unearned(row: Row, column: Column) -> bool:
    has_leak = column.key == "leak" and row.is_model and not np.isnan(row.value("leak"))
    return has_leak and row.value("auc_c") < RELIABLE_FROM


def once_each(sentences: Mapping[str, Sequence[str]]) -> list[str]:
    """From each model's own. A sentence gets the models' names only if it doesn't hold for all."""
    holders: dict[str, list[str]] = {}
    for name, own in sentences.items():
        for sentence in dict.fromkeys(own):
            holders.setdefault(sentence, []).append(name)
    return [
        sentence if len(names) == len(sentences) else f"{', '.join(names)}: {sentence}"
        for sentence, names in holders.items()
    ]


def cautions(models: Models) -> list[str]:
    said = once_each(
        {
            name: told([*findings_of(audits), *_of_later_seeds(audits)], Severity.CAUTION)
            for name, audits in models.items()
        }
    )
    return said + list(_differences({name: audits[0] for name, audits in models.items()}))


def _of_later_seeds(audits: Sequence[ModelAudit]) -> list[Finding]:
    return [found for audit in audits[1:] for found in audit.findings]


def _differing(values: Mapping[str, object]) -> str:
    known = {name: value for name, value in values.items() if value is not None}
    if len(set(known.values())) < 2:
        return ""
    return "; ".join(f"{name}: {value}" for name, value in known.items())


def unlike_rows(audits: Mapping[str, ModelAudit]) -> Iterator[str]:
    if _differing({n: (a.design.labels_hash, a.design.split_hash) for n, a in audits.items()}):
        yield "The models' tables differ in their rows, labels or split, so gaps may be the data's."


def _differences(audits: Mapping[str, ModelAudit]) -> Iterator[str]:
    if backbones := _differing({name: audit.row.backbone for name, audit in audits.items()}):
        yield f"The backbones differ, which alone can explain a gap between models ({backbones})."
    if sizes := _differing({name: audit.design.scores for name, audit in audits.items()}):
        yield f"The numbers of scores differ, and the paper's metrics depend on that ({sizes})."
    yield from unlike_rows(audits)
    scales = {name: audit.row.scale for name, audit in audits.items()}
    if _differing({name: scale.replace("cosines", "logits") for name, scale in scales.items()}):
        yield (
            "The scales differ, and probabilities and hard scores pass on less of a leak "
            f"({_differing(scales)})."
        )

    aucs = pd.DataFrame({name: audit.concepts["auc"] for name, audit in audits.items()})
    lacking = {name: aucs.index.difference(audit.concepts.index) for name, audit in audits.items()}
    for name, concepts in lacking.items():
        if len(concepts) and not audits[name].design.dropped:
            yield f"{name} lacks concepts that others have: {listing(concepts, 10)}."
    if any(map(len, lacking.values())) and len(shared := aucs.dropna()):
        means = "; ".join(f"{name}: {auc:.2f}" for name, auc in shared.mean().items())
        yield f"AUC(C) on the {counted(len(shared), 'concept')} that all share: {means}."
