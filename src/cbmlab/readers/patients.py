"""The patients of DICOM files, as the subjects of DATA that names none."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.dicom import patient_of
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.splits import make_split
from cbmlab.errors import InputError, counted


def with_patients(data: Dataset) -> Dataset:
    """They are numbered, so that no id of a header goes any further."""
    if data.subjects is not None:
        return data
    files = [
        image if isinstance(image, ImageFile) and image.is_dicom else None for image in data.images
    ]
    patients = [file and patient_of(file.path) for file in files]
    if not any(patients):
        return data
    codes = pd.factorize(np.array([p or row for row, p in enumerate(patients)], dtype=object))[0]
    if len(data) > 1 and not codes.any():
        raise InputError(
            f"All the files of {data.source} have one PatientID, so none could be held out. Add a "
            "column 'subject'; or if each is another patient's, --recipe subject=."
        )
    subjects = np.array([f"patient {code + 1}" for code in codes], dtype=object)
    reading = f"the files' {counted(codes.max() + 1, 'patient')}: each one's images stay together"
    data = replace(data, subjects=subjects, readings=(*data.readings, reading))
    if data.drawn_split is None:
        return data
    split = make_split(data.labels, data.cases, data.split_seed)
    return replace(data, split=split, drawn_split=split)
