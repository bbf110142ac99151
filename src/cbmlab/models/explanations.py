"""`Explanation`: why a model gave one image its label."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.data.images import ImageRef
from cbmlab.errors import InputError, counted
from cbmlab.report.figures import draw_contributions
from cbmlab.storage import PathLike, check_output_file, write_bytes

_SHOWN = 10
_PICTURE_TYPES = (".png", ".svg", ".pdf")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why a model gave one image its label. Made by `ConceptModel.explain`.

    Attributes
    ----------
    label : the predicted class
    probabilities : by class
    logit : the label's, which is `contributions.sum() + bias + residual`
    bias : the part of it that needs no concept
    residual : the part that bypasses the concepts, as ph-cbm's residual or a plugin's network may
    concepts : a row for each, the largest contribution first: score, present, weight,
        contribution, intervened

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> why = cbmlab.train(data, "cbm", epochs=5).explain(data.images[0])
    >>> bool(np.isclose(why.contributions.sum() + why.bias + why.residual, why.logit))
    True
    """

    label: str
    probabilities: Mapping[str, float]
    logit: float
    bias: float
    residual: float
    concepts: pd.DataFrame
    _image: ImageRef

    @property
    def contributions(self) -> pd.Series:
        """(k,) what each concept adds to the logit, the largest first."""
        return self.concepts["contribution"]

    def to_dict(self) -> dict[str, Any]:
        """Returns it in JSON's types."""
        return {
            "label": self.label,
            "probability": self.probabilities[self.label],
            "logit": self.logit,
            "bias": self.bias,
            "residual": self.residual,
            "contributions": self.contributions.to_dict(),
            "scores": self.concepts["score"].to_dict(),
            "intervened": list(self.concepts.index[self.concepts["intervened"]]),
            "probabilities": dict(self.probabilities),
        }

    def save(self, picture: PathLike) -> None:
        """Draw the image beside its largest contributions, as PNG, SVG or PDF."""
        path = check_picture_file(picture)
        write_bytes(path, self._picture(path.suffix.lower()[1:]))

    def __repr__(self) -> str:
        lines = [f"{value:+10.2f}  {term}" for term, value in self._terms()]
        return "\n".join([self._title(), *lines, f"{self.logit:+10.2f}  = the logit"])

    def _repr_png_(self) -> bytes:
        return self._picture("png")

    def _picture(self, kind: str) -> bytes:
        return draw_contributions(self._image.load(), self._title(), self._terms()).as_bytes(kind)

    def _title(self) -> str:
        return f"{self.label} (probability {self.probabilities[self.label]:.2f})"

    def _terms(self) -> list[tuple[str, float]]:
        """The largest contributions, the concepts that were set, and the sum of the rest."""
        table = self.concepts
        largest = table.index.isin(table.index[:_SHOWN]) & (table["contribution"] != 0)
        shown = largest | table["intervened"]
        terms = [
            (f"{'not ' * (not c.present)}{c.Index}{' (set)' * c.intervened}", c.contribution)
            for c in table[shown].itertuples()
        ]
        if (rest := self.contributions[~shown]).any():
            terms.append((counted(len(rest), "other concept"), rest.sum()))
        if round(self.residual, 2):
            terms.append(("the residual, which bypasses the concepts", self.residual))
        return [*terms, ("the bias", self.bias)]


def check_picture_file(picture: PathLike) -> Path:
    path = check_output_file(picture)
    if path.suffix.lower() not in _PICTURE_TYPES:
        raise InputError(f"{path}: a picture's name must end in {', '.join(_PICTURE_TYPES)}.")
    return path
