"""`Explanation`: why a model gave one image its label."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.verdicts import FAILED, UNSETTLED
from cbmlab.data.images.refs import ImageRef
from cbmlab.data.inputs import Inputs
from cbmlab.errors import InputError, counted, listing
from cbmlab.models.cbm import ForwardPass
from cbmlab.models.local.reading_places import ReadingPlaces
from cbmlab.models.method import TRUTH
from cbmlab.models.record import ModelRecord
from cbmlab.report.explanation import Line, Place, Slide, as_plain_text, chance
from cbmlab.storage import PathLike, check_output_file, write_bytes

_SHOWN = 11
GUESSING = (
    "It learned from a model's guesses, not from true concepts. So a finding may be wrong however "
    "sure it is, and correcting one can make the label worse. `cbmlab repair` mends that."
)
_PICTURE_TYPES = (".png", ".svg", ".pdf")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why a model gave one image its label. Made by `ConceptModel.explain`.

    Printed or drawn, it has a line for each exclusive group or lone concept.

    Attributes
    ----------
    label : the predicted class
    probabilities : by class
    value : the predicted grade or number, if the label is one; else None. The evidence is then in
        its units, `log_odds` is the value before any clipping, and `baseline` a typical image's
    rival : the likeliest other class
    log_odds : of the label against the rival: `baseline`, each concept's `evidence`, any residual
    baseline : those log odds for an image whose scores are all typical
    unfamiliar : whether the image is unlike the training images, so that nothing here holds
    concepts : a row for each, the largest contribution first: probability, typical (that of
        a typical image), present, verdict, reason, evidence, score, weight, contribution,
        intervened
    logit : the label's own, which is `contributions.sum() + bias + residual`
    bias : the part of it that needs no concept
    residual : the part that bypasses the concepts, as ph-cbm's residual or a plugin's network may

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> why = cbmlab.train(data, "cbm", epochs=5).explain(data.images[0])
    >>> bool(np.isclose(why.baseline + why.concepts["evidence"].sum(), why.log_odds))
    True
    """

    label: str
    probabilities: Mapping[str, float]
    logit: float
    bias: float
    residual: float
    concepts: pd.DataFrame
    rival: str
    log_odds: float
    baseline: float
    unfamiliar: bool
    _preview: ImageRef | str | None
    _groups: Mapping[str, Sequence[str]]
    _notes: Sequence[str]
    _places: Mapping[str, Place] = field(default_factory=dict)  # by concept
    _positive: str | None = None
    value: float | None = None
    _amounts: Mapping[str, float] = field(default_factory=dict)  # their typical values

    @property
    def contributions(self) -> pd.Series:
        """(k,) what each concept adds to the logit, the largest first."""
        return self.concepts["contribution"]

    @property
    def places(self) -> pd.DataFrame:
        """By concept, the `region`, `x` and `y` where a local model read it. Only regions that are
        visible, and whose pointing has been checked against marks, have rows.
        """
        rows = [(name, p.name, p.x, p.y) for name, p in self._places.items()]
        return pd.DataFrame(rows, columns=["concept", "region", "x", "y"]).set_index("concept")

    def to_dict(self) -> dict[str, Any]:
        """Returns it in JSON's types."""
        return {
            "label": self.label,
            **({} if self.value is None else {"value": self.value}),
            "probability": self.probabilities[self.label],
            "probabilities": dict(self.probabilities),
            "unfamiliar": self.unfamiliar,
            "concept_probabilities": self.concepts["probability"].dropna().to_dict(),
            "verdicts": self.concepts["verdict"].dropna().to_dict(),
            "reasons": self.concepts["reason"].dropna().to_dict(),
            "rival": self.rival,
            "log_odds": self.log_odds,
            "baseline": self.baseline,
            "evidence": self.concepts["evidence"].to_dict(),
            "logit": self.logit,
            "bias": self.bias,
            "residual": self.residual,
            "contributions": self.contributions.to_dict(),
            "scores": self.concepts["score"].to_dict(),
            "intervened": list(self.concepts.index[self.concepts["intervened"]]),
            **({"places": self.places.to_dict("index")} if self._places else {}),
        }

    def save(self, picture: PathLike) -> None:
        """Draw the image beside its findings, as a 16:9 PNG, SVG or PDF."""
        path = check_picture_file(picture)
        write_bytes(path, self._picture(path.suffix.lower()[1:]))

    def __repr__(self) -> str:
        text = as_plain_text(self._slide())
        return f"{self._preview!r}\n{text}" if isinstance(self._preview, str) else text

    def _repr_png_(self) -> bytes | None:
        return self._picture("png") if isinstance(self._preview, ImageRef) else None

    def _picture(self, kind: str) -> bytes:
        if not isinstance(self._preview, ImageRef):
            raise InputError("That needs the images, and this model reads none. Print it instead.")
        from cbmlab.report.slide_drawing import draw_slide

        return draw_slide(self._slide(), self._preview.load()).as_bytes(kind)

    def _slide(self) -> Slide:
        findings = sorted(self._findings(), key=lambda line: -abs(line.evidence))
        lines = [line for place, line in enumerate(findings) if place < _SHOWN or line.is_set]
        if rest := [line for line in findings[_SHOWN:] if not line.is_set]:
            lines.append(Line(counted(len(rest), "other finding"), sum(r.evidence for r in rest)))
        bypass = self.log_odds - self.baseline - self.concepts["evidence"].sum()
        if round(bypass, 2):
            lines.append(Line("the residual, which bypasses the concepts", bypass))
        noun = "text" if isinstance(self._preview, str) else "image"
        lines.append(Line(f"a typical {noun}", self.baseline))
        sides = self.label, self.rival
        if self.value is not None:
            sides = "higher", "lower"
        elif self.rival == self._positive:  # so that a side means the same on every slide
            sides = self.rival, self.label
            lines = [replace(line, evidence=-line.evidence) for line in lines]
        by_name = {place.name: place for place in self._places.values()}
        shown = [by_name[name] for name in dict.fromkeys(line.place for line in lines) if name]
        return Slide(
            self.label,
            sides,
            self.probabilities,
            lines,
            self.unfamiliar,
            self._notes,
            shown,
            self.value,
            noun,
        )

    def _findings(self) -> Iterator[Line]:
        for group, names in self._groups.items():
            members = self.concepts.loc[list(names)]
            line = _line(members, members["present"].idxmax())
            if not members["present"].any():
                of_none, typical = 1 - members[["probability", "typical"]].sum(skipna=False)
                name = f"{group}: none of these"
                line = Line(name, line.evidence, of_none, typical, is_set=line.is_set)
            yield self._placed(line, names)
        grouped = [name for names in self._groups.values() for name in names]
        for name, is_present in self.concepts["present"].drop(grouped).items():
            line = self._placed(_line(self.concepts.loc[[name]], name), [name])
            if name in self._amounts:
                text = f"{name}: {self.concepts.at[name, 'score']:.3g}"
                yield replace(line, text=text, typical_amount=self._amounts[name])
                continue
            yield line if is_present else _of_absence(line)

    def _placed(self, line: Line, names: Sequence[str]) -> Line:
        """What was set by hand was read nowhere, and a group may have members in several places."""
        first, *others = {self._places.get(name) for name in names}
        return line if first is None or others or line.is_set else replace(line, place=first.name)


def _of_absence(line: Line) -> Line:
    text = f"not {line.text}"
    return replace(line, text=text, probability=1 - line.probability, typical=1 - line.typical)


def _line(members: pd.DataFrame, name: str) -> Line:
    is_set = bool(members["intervened"].all())
    verdict = "" if is_set else members["verdict"].dropna().get(name, "")
    return Line(
        text=name,
        evidence=members["evidence"].sum(),
        probability=members.at[name, "probability"],
        typical=members.at[name, "typical"],
        verdict=verdict,
        is_set=is_set,
        has_failed=verdict in FAILED,
        is_unsettled=verdict in UNSETTLED,
    )


def explanation_of(
    model: ModelRecord,
    inputs: Inputs[Any],
    found: ForwardPass,
    row: int,
    where: ReadingPlaces | None,
    uncorrected: ForwardPass,
) -> Explanation:
    cbm = model._cbm
    names = model.vocabulary.names
    features = found.features[row]
    scores = found.scores[row]
    logits = found.logits[row]
    label = int(found.predictions[row])
    rival = next(int(other) for other in np.argsort(-logits, kind="stable") if other != label)
    middles = cbm.intervention_values.mean(axis=0)
    typical = middles if cbm.calibration is None else cbm.calibration.typical
    unset = np.full((1, len(names)), np.nan)

    def lead(values: np.ndarray) -> tuple[np.ndarray, float]:
        """What each concept, and the bias, add to the label's logit beyond the rival's."""
        if model._target.is_ordered:
            weights, bias = in_label_units(model)
            return weights * values, bias
        ours, theirs = (cbm.terms(features, values, c) for c in (label, rival))
        return ours.contributions - theirs.contributions, ours.bias - theirs.bias

    is_amount = model.vocabulary.is_ordered
    of_image, bias = lead(scores)
    of_typical, _ = lead(typical)
    terms = cbm.terms(features, scores, label)
    groups = {group: of for group, of in model.vocabulary.groups.items() if len(of) > 1}
    table = pd.DataFrame(
        {
            "score": scores,
            "present": _present(found.presence[row], scores - middles, groups),
            "weight": terms.weights,
            "contribution": terms.contributions,
            "intervened": found.intervened[row],
            "probability": np.where(is_amount, np.nan, found.presence[row]),
            "typical": np.where(is_amount, np.nan, model._probabilities(typical[None], unset)[0]),
            "verdict": [model.verdicts.get(name) for name in names],
            "reason": [model.reasons.get(name) for name in names],
            "evidence": of_image - of_typical,
        },
        pd.Index(names, name="concept"),
    )
    notes = list(_notes(model, inputs.take([row])))
    if groups:
        notes.append("A group shows its likeliest value, and the evidence of all its values.")
    if found.intervened[row].any():
        earlier = uncorrected.predictions[row]
        certainty = chance(uncorrected.probabilities[row, earlier])
        said = f"{model.classes[earlier]} ({certainty})"
        if uncorrected.values is not None:
            said = f"{uncorrected.values[row]:.3g}"
        notes.insert(0, f"Before the correction it said {said}.")
    places = {}
    if where is not None:
        read = model.vocabulary.read.names
        places = {name: p for name, p in zip(read, where.of_concepts, strict=True) if p}
        notes += where.notes
    second_of_two = model.classes[1] if len(model.classes) == 2 else None
    return Explanation(
        label=model.classes[label],
        probabilities=dict(zip(model.classes, found.probabilities[row].tolist(), strict=True)),
        logit=float(logits[label]),
        bias=float(terms.bias),
        residual=float(terms.residual),
        concepts=table.sort_values("contribution", key=abs, ascending=False, kind="stable"),
        rival=model.classes[rival],
        log_odds=float(
            bias + of_image.sum() if found.values is not None else logits[label] - logits[rival]
        ),
        baseline=float(bias + of_typical.sum()),
        unfamiliar=bool(found.unfamiliar[row]),
        _preview=inputs.preview(row),
        _groups={group: [names[j] for j in members] for group, members in groups.items()},
        _notes=notes,
        _places=places,
        _positive=cbm.threshold.positive if cbm.threshold else second_of_two,
        value=None if found.values is None else float(found.values[row]),
        _amounts={names[j]: typical[j] for j in np.flatnonzero(is_amount).tolist()},
    )


def in_label_units(model: ModelRecord) -> tuple[np.ndarray, float]:
    """The (k,) weights and the bias that give an ordered label's value."""
    k = len(model.vocabulary)
    peaks = model._target.peaks(model._cbm.head.logits(np.empty((k + 1, 0)), np.eye(k + 1, k)))
    return np.asarray(peaks[:-1] - peaks[-1]), float(peaks[-1])


def _present(
    chances: np.ndarray, leanings: np.ndarray, groups: Mapping[str, list[int]]
) -> np.ndarray:
    """At most one of a group. Without probabilities, a score past its middle counts."""
    is_calibrated = not np.isnan(chances).any()
    merits = chances if is_calibrated else leanings
    present = merits > (0.5 if is_calibrated else 0)
    for members in groups.values():
        best = members[merits[members].argmax()]
        of_none = 1 - chances[members].sum() if is_calibrated else 0
        present[members] = False
        present[best] = merits[best] > of_none
    return present


def _notes(model: ModelRecord, item: Inputs[Any]) -> Iterator[str]:
    cbm = model._cbm
    if model._contrary:
        yield f"Its weights on {listing(model._contrary, 3)} run against the data: use signs=true."
    if cbm.outliers is not None and cbm.outliers.split_of(item)[0] != "test":
        yield f"The model learned from this {item.noun}, so expect less on new ones."
    if cbm.threshold is not None:
        yield (
            f"It says {cbm.threshold.positive} from a probability of "
            f"{cbm.threshold.probability:.2f}, so as to find "
            f"{cbm.threshold.sensitivity:.0%} of such cases."
        )
    if cbm.calibration is None:
        yield "This model is not calibrated. Train it again for probabilities that can be trusted."
    elif model.discovered:
        yield "Its concepts are discovered units, whose names are guesses."
    elif is_guessing(model):
        yield GUESSING
    elif not cbm.calibration.is_from_truth.all():
        yield "Where no true labels were known, a finding's probability is that of a model's label."
    if not model.verdicts:
        yield "Its concepts have not been audited."


def is_guessing(model: ModelRecord) -> bool:
    """Whether no true concept taught its head."""
    return model.provenance["supervision"] != TRUTH and not model.provenance.get("labelled_images")


def check_picture_file(picture: PathLike) -> Path:
    path = check_output_file(picture)
    if path.suffix.lower() not in _PICTURE_TYPES:
        raise InputError(f"{path}: a picture's name must end in {', '.join(_PICTURE_TYPES)}.")
    return path
