"""pydicom's own sample files give its own pixels, or a clear refusal."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.images.windows import robust_window

pydicom = pytest.importorskip("pydicom")
pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def shown_by_pydicom(path):
    """Unscaled, and with higher for brighter."""
    file = pydicom.dcmread(path)
    values = file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return pydicom.pixels.apply_color_lut(values, file)
    if file.SamplesPerPixel > 1:
        return values
    values = pydicom.pixels.apply_modality_lut(values, file)
    if "WindowCenter" in file or "VOILUTSequence" in file:
        values = pydicom.pixels.apply_voi_lut(values, file)
    elif values.dtype != np.uint8:
        values = robust_window(values).levels(values)
    sign = -1.0 if file.PhotometricInterpretation == "MONOCHROME1" else 1.0
    return np.dstack([sign * values] * 3)


def test_every_sample_is_read_as_pydicom_reads_it_or_is_refused():
    read = 0
    for path in sorted(SAMPLES.glob("*.dcm")):
        if fault := ImageFile(path).fault:
            assert "cannot be read" in fault or "Save the slice" in fault, fault
            continue
        ours = np.asarray(ImageFile(path).load(), dtype=float).ravel()
        theirs = shown_by_pydicom(path).astype(float).ravel()
        slope, intercept = np.polyfit(theirs, ours, 1)
        assert slope > 0, path.name
        assert np.abs(slope * theirs + intercept - ours).max() < 1, path.name
        read += 1
    assert read >= 20
    assert "volume or a film of 15 frames" in ImageFile(SAMPLES / "rtdose.dcm").fault


def write(path, values, **header):
    file = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    file.set_pixel_data(values.astype(np.int16), header.pop("shown", "MONOCHROME2"), 16)
    file.update(header)
    file.save_as(path)
    return path


@pytest.mark.parametrize("shown", ["MONOCHROME2", "MONOCHROME1"])
def test_rescaling_and_the_window_follow_the_standard(tmp_path, shown):
    stored = np.array([[0, 400, 500, 600, 1000]])
    header = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 0.5, "WindowWidth": 401}
    path = write(tmp_path / "IM0001", stored, shown=shown, **header)
    expected = np.array([0, 0, 127.5, 255, 255])
    expected = 255 - expected if shown == "MONOCHROME1" else expected
    np.testing.assert_allclose(np.asarray(ImageFile(path).load())[0, :, 0], expected, atol=0.5)


def test_the_patient_is_the_subject_and_no_header_text_goes_further(tmp_path, tiny_clip):
    rng = np.random.default_rng(0)
    rows = []
    for row in range(60):
        secret = {"PatientID": f"Zebedee{row // 3}", "PatientName": "Zebedee^Z"}
        values = rng.normal(1000 + 200 * (row % 2), 90, (32, 32))
        write(tmp_path / f"{row}.dcm", values, WindowCenter=40, WindowWidth=400, **secret)
        rows.append({"image": f"{row}.dcm", "label": "ab"[row // 3 % 2], "dense": row % 2})
    pd.DataFrame(rows).to_csv(tmp_path / "data.csv", index=False)
    data = cbmlab.load_dataset(tmp_path / "data.csv")
    assert pd.Series(data.split).groupby(np.arange(60) // 3).nunique().max() == 1
    wide = cbmlab.load_dataset(tmp_path / "data.csv", window=(-1000, 1000))
    assert np.std(wide.images[0].load()) < np.std(data.images[0].load()) / 4

    cbmlab.run(data, "probe-cbm", tmp_path / "out", backbone=tiny_clip, metrics=[])
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(written) > 5
    assert not any(b"Zebedee" in path.read_bytes() for path in written)
