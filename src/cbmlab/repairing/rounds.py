"""A repair's folder: its record of answers, and a sheet and a page for each round."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.errors import InputError, collecting_warnings, counted, listing, warn
from cbmlab.repairing.answers import Answers, Conflict, headers_of, questions_of, read_answers
from cbmlab.report.labelling_page import Question, render_labelling_page
from cbmlab.storage import (
    RESULTS_FORMAT,
    keeping_previous,
    read_versioned_json,
    write_bytes,
    write_json,
)
from cbmlab.tables.table import table_bytes, write_table
from cbmlab.tables.text_files import read_file


def read_record(folder: Path, data: Dataset, simulated: bool) -> Answers:
    """The answers of earlier rounds. A simulation starts afresh, and never among real answers."""
    record, state = folder / "labels.csv", folder / "repair.json"
    was_simulated = state.exists() and read_versioned_json(state, RESULTS_FORMAT).get(
        "simulated", False
    )
    if (record.exists() or _sheets(folder)) and simulated != was_simulated:
        held = "a simulation" if was_simulated else "an expert's rounds"
        raise InputError(f"{folder} holds {held}. Choose another --out.")
    if simulated or not record.exists():
        none = np.empty((0, len(data.vocabulary)))
        return Answers.certain(record.name, np.empty(0, dtype=int), none)
    return read_answers(record, data, is_record=True)


def write_record(
    folder: Path,
    data: Dataset,
    answers: Answers,
    conflicts: Sequence[Conflict],
    files: Sequence[Path],
    simulated: bool,
) -> None:
    """Every file that was given, and every earlier record, is kept as it was."""
    write_json(folder / "repair.json", {"format": RESULTS_FORMAT, "simulated": simulated})
    for file in files:
        digest = hashlib.sha256(content := read_file(file)).hexdigest()[:8]
        write_bytes(folder / "answers" / f"{file.stem}-{digest}{file.suffix}", content)
    if len(answers.rows):
        with keeping_previous(folder / "labels.csv"):
            write_table(folder / "labels.csv", answers.as_table(data))
    if conflicts or (files and (folder / "conflicts.csv").exists()):
        columns = [field.name for field in fields(Conflict)]
        write_table(folder / "conflicts.csv", pd.DataFrame(map(asdict, conflicts), columns=columns))


def warn_of_unread_sheets(folder: Path, data: Dataset, answers: Answers) -> None:
    for sheet in _sheets(folder):
        try:
            with collecting_warnings():
                unread = np.setdiff1d(read_answers(sheet, data).rows, answers.rows)
        except InputError:
            continue  # of other data, or half edited; --labels will say what is wrong with it
        if len(unread):
            warn(f"{sheet} has answers that aren't in use. Give it with --labels.")


def write_round(
    folder: Path, data: Dataset, rows: np.ndarray, answers: Answers
) -> tuple[Path, Path]:
    """The sheet and the page. An earlier sheet is written over only by its exact copy."""
    ids = [data.ids[row] for row in rows]
    headers = headers_of(data.vocabulary)
    blank = table_bytes({"image": ids} | dict.fromkeys(headers, ""))
    sheets = _sheets(folder)
    is_again = bool(sheets) and sheets[-1].read_bytes() == blank
    home = sheets[-1].parent if is_again else next_round(folder)
    write_bytes(home / "sheet.csv", blank)

    questions = [
        Question(name, members, data.vocabulary.take(members))
        for name, members in questions_of(data.vocabulary).items()
    ]
    asked = listing(map(_asked, questions), 12)
    say(f"Each image gets {counted(len(questions), 'question')}: {asked}.")
    images = {name: data.images[row] for name, row in zip(ids, rows, strict=True)}
    labelled = [(data.images[r], v) for r, v in zip(answers.rows, answers.values, strict=True)]
    page = render_labelling_page(home.name, images, headers, questions, labelled)
    write_bytes(home / "labelling.html", page.encode())
    return home / "sheet.csv", home / "labelling.html"


def _asked(question: Question) -> str:
    choices = len(question.columns)
    return f"{question.title} ({f'one of {choices}' if choices > 1 else 'yes or no'})"


def next_round(folder: Path) -> Path:
    numbers = (int(sheet.parent.name.removeprefix("round-")) for sheet in _sheets(folder))
    return folder / f"round-{max(numbers, default=0) + 1}"


def _sheets(folder: Path) -> list[Path]:
    found = (p for p in folder.glob("round-*/sheet.csv") if p.parent.name[6:].isdecimal())
    return sorted(found, key=lambda path: int(path.parent.name[6:]))
