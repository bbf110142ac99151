"""`Locality`: the test's result as users hold it, and the folder that it is saved as."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cbmlab.auditing.locality import wording
from cbmlab.auditing.locality.presentation import locality_section
from cbmlab.auditing.locality.records import VERDICTS, LocalityResult
from cbmlab.auditing.wording.phrases import phrase
from cbmlab.console import wrapped
from cbmlab.errors import InputError, listing
from cbmlab.inputs import note_output
from cbmlab.paths import with_short_paths
from cbmlab.report.locality import draw_matrices
from cbmlab.report.page import Page, shown
from cbmlab.report.terminal import bullet
from cbmlab.storage import (
    RESULTS_FORMAT,
    PathLike,
    check_results_folder,
    read_if_intact,
    write_json,
    written_together,
)
from cbmlab.tables.table import write_table
from cbmlab.version import __version__

FORMAT = 1
_OWN_FILES = ("matrix.csv", "label.csv")


@dataclass(frozen=True, eq=False, repr=False)
class Locality:
    """Whether a model's concepts depend on their own regions. Made by `locality`.

    Printed, it gives its figures and findings.

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40, concepts=["red wall"])
    >>> result = cbmlab.locality(lambda images: [[0.5]] * len(images), data, budget=30)
    >>> result.value, result.reason
    (nan, 'The score is the same for every image: the model ignores the image.')
    """

    _result: LocalityResult
    _model: str

    @property
    def value(self) -> float:
        """The ratio over all concepts, from 0 to 100; NaN if there is none. 1 is not local."""
        return self._result.figure("locality")

    @property
    def reason(self) -> str | None:
        """Why `value` is NaN, if it is."""
        return self._result.reason

    @property
    def summary(self) -> pd.Series:
        """The figures over all concepts, under the names of the columns of `concepts`."""
        return pd.Series(self._result.figures)

    @property
    def concepts(self) -> pd.DataFrame:
        """A row for each concept: `region`, `locality`, `follows`, their intervals, a verdict."""
        return pd.DataFrame(self._result.concepts, copy=True)

    @property
    def matrix(self) -> pd.DataFrame:
        """Concepts by hidden regions: each score's mean change, in its standard deviations."""
        return pd.DataFrame(self._result.matrix, copy=True)

    @property
    def label(self) -> pd.DataFrame | None:
        """By hidden region, the effect on the predicted class. None for a function with no head."""
        return None if self._result.label is None else self._result.label.copy()

    def save(self, folder: PathLike, *, images: bool = True) -> Path:
        """Write the report, `summary.json` and the tables. Returns the report's path.

        `images` is whether the report shows examples. Raises `InputError` if that would overwrite
        files that aren't a locality test's.
        """
        folder = check_locality_folder(folder)
        result = self._result
        provenance = with_short_paths({"cbmlab": __version__, **result.provenance})
        findings = [phrase(finding, wording.SENTENCES) for finding in result.findings]
        section = locality_section({self._model: result if images else replace(result, images={})})
        assert section is not None
        summary = {
            "format": FORMAT,
            **result.figures,
            "verdict": result.verdict,
            "reason": result.reason,
            "findings": [*findings, *wording.sentences(result)],
            "provenance": provenance,
        }
        with written_together():
            page = {
                "report": {"title": f"Locality test of {self._model}"},
                "section": section,
                "part": section.parts[0],
                "matrix": shown(draw_matrices(section), folder).get("locality-1"),
            }
            Page("locality_page.html", page, provenance).save(folder / "report.html")
            write_json(folder / "summary.json", summary)
            write_table(folder / "concepts.csv", self.concepts.reset_index())
            write_table(folder / "matrix.csv", self.matrix.add_prefix("hidden:").reset_index())
            if result.label is not None:
                write_table(folder / "label.csv", result.label.reset_index())
        if result.label is None:
            (folder / "label.csv").unlink(missing_ok=True)  # an earlier test's
        return folder / "report.html"

    def __repr__(self) -> str:
        result = self._result
        groups = ((verdict, result.having(verdict)) for verdict in VERDICTS)
        bullets = [f"{len(names)} {kind}: {listing(names, 4)}." for kind, names in groups if names]
        bullets += wording.sentences(result)
        return "\n".join([wrapped(wording.headline(result)), *map(bullet, bullets)])


def check_locality_folder(folder: PathLike) -> Path:
    path = check_results_folder(folder)
    for name in _OWN_FILES:
        note_output(path / name)
    earlier = read_if_intact(path / "summary.json", max(FORMAT, RESULTS_FORMAT)) or {}
    if "locality" not in earlier:
        for name in ("summary.json", "report.html", *_OWN_FILES):
            if (path / name).exists():
                raise InputError(
                    f"{path / name} is not from a locality test, and would be overwritten. "
                    "Choose another folder."
                )
    return path
