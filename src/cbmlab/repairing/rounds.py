"""A repair's folder: its record of answers, and for each round what the expert gets."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.data.image_codes import image_code, in_order_of_codes
from cbmlab.data.images.refs import ImageRef
from cbmlab.data.inputs import Shown
from cbmlab.errors import InputError, collecting_warnings, counted, listing, warn
from cbmlab.inputs import is_input, note_own_record
from cbmlab.repairing.answers import Answers, headers_of, read_answers
from cbmlab.repairing.merging import Conflict
from cbmlab.report.expert_page import keeps_progress_under
from cbmlab.report.labelling_page import labelling_key, render_labelling_page
from cbmlab.report.questions import Question, questions_of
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
    advice = "Restore it; or if this folder holds an expert's rounds, and no simulation, delete it."
    was_simulated = False
    if state.exists():
        saved = read_versioned_json(state, RESULTS_FORMAT, {"simulated": bool}, advice)
        was_simulated = saved["simulated"]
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
        if not is_input(sheet):
            note_own_record(sheet)  # a blank one may be written again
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
    """The sheet and the page. Nothing in their folder tells an image's class or its file's name."""
    headers = headers_of(data.vocabulary)
    questions = questions_of(data.vocabulary)
    asked = listing(map(_asked, questions), 12)
    shown = data.inputs.previews
    say(f"Each {data.inputs.noun} gets {counted(len(questions), 'question')}: {asked}.")

    # A browser keeps answers by the image's place, so a round that is asked again keeps its order.
    for order in (rows, in_order_of_codes(data.ids, rows)):
        images = {data.ids[row]: shown[row] for row in order}
        if home := _round_that_asks(folder, images, headers, questions):
            break
    home = home or next_round(folder)

    codes = list(map(image_code, images))
    write_bytes(home / "sheet.csv", _blank_sheet(codes, headers))
    for code, image in zip(codes, images.values(), strict=True):
        if not isinstance(image, str):
            write_bytes(home / "images" / f"{code}.jpg", _as_jpeg(image))
    if not data.has_images:
        write_table(home / "texts.csv", {"image": codes, "text": list(images.values())})
    labelled = [(shown[r], v) for r, v in zip(answers.rows, answers.values, strict=True)]
    page = render_labelling_page(home.name, images, headers, questions, labelled)
    write_bytes(home / "labelling.html", page.encode())
    key = {"image": data.ids, "code": list(map(image_code, data.ids))}
    write_table(folder / "image-codes.csv", key)
    return home / "sheet.csv", home / "labelling.html"


def _round_that_asks(
    folder: Path, images: dict[str, Shown], headers: list[str], questions: list[Question]
) -> Path | None:
    """The last round, if writing it again loses no answer, on its sheet or in a browser."""
    sheets = _sheets(folder)
    if not sheets:
        return None
    home = sheets[-1].parent
    blanks = [_blank_sheet(list(names), headers) for names in (map(image_code, images), images)]
    key = labelling_key(images, headers, questions)
    is_same = keeps_progress_under(home / "labelling.html", key)
    return home if is_same and sheets[-1].read_bytes() in blanks else None


def _blank_sheet(names: list[str], headers: list[str]) -> bytes:
    return table_bytes({"image": names} | dict.fromkeys(headers, ""))


def _as_jpeg(image: ImageRef) -> bytes:
    """Its pixels alone. A file's format or its caption may tell the class."""
    file = io.BytesIO()
    image.load().save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()


def _asked(question: Question) -> str:
    if question.amount is not None:
        return f"{question.title} ({question.amount.values_in_words})"
    choices = len(question.columns)
    return f"{question.title} ({f'one of {choices}' if choices > 1 else 'yes or no'})"


def next_round(folder: Path) -> Path:
    numbers = (int(sheet.parent.name.removeprefix("round-")) for sheet in _sheets(folder))
    return folder / f"round-{max(numbers, default=0) + 1}"


def _sheets(folder: Path) -> list[Path]:
    found = (p for p in folder.glob("round-*/sheet.csv") if p.parent.name[6:].isdecimal())
    return sorted(found, key=lambda path: int(path.parent.name[6:]))
