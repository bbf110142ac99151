"""DICOM files, through pydicom. A header gives only the pixels and the patient."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.errors import InputError, MissingExtraError, refusing

SUFFIXES = frozenset({".dcm", ".dicom"})
# Keys of a deep image's `info`.
OWN_LEVELS = "own levels"  # its bytes through the window that its file states
IS_NEGATIVE = "is negative"
_PREAMBLE = 128


def has_dicom_prefix(path: Path) -> bool:
    """Scanners often write files without a suffix."""
    with path.open("rb") as file:
        return file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM"


def open_dicom(path: Path) -> Image.Image:
    """Grey values are in the modality's units, such as Hounsfield's."""
    pydicom = _pydicom()
    # pydicom raises errors of many kinds for a damaged file, or a compression that it lacks.
    with refusing(Exception, problem="its DICOM pixels cannot be read"):
        file = pydicom.dcmread(path)
        if (frames := int(file.get("NumberOfFrames") or 1)) > 1:
            raise InputError(
                f"it is a volume or a film of {frames} frames. Save the slice that shows the "
                "finding as a file of its own"
            )
        stored = file.pixel_array
        if file.PhotometricInterpretation == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(stored, file)[..., :3]
            return Image.fromarray(_as_bytes(colours, 0, np.iinfo(colours.dtype).max))
        if file.SamplesPerPixel > 1:
            return Image.fromarray(_as_bytes(stored, 0, 2**file.BitsStored - 1))
        return _grey(file, stored)


def patient_of(path: Path) -> str | None:
    """None if the file names none, or cannot be read."""
    pydicom = _pydicom()
    try:
        file = pydicom.dcmread(path, specific_tags=["PatientID"], stop_before_pixels=True)
    except (OSError, ValueError, pydicom.errors.InvalidDicomError):
        return None  # reported with the other unreadable images
    return str(file.get("PatientID") or "").strip() or None


def _grey(file: Any, stored: np.ndarray) -> Image.Image:
    pixels = _pydicom().pixels
    values = pixels.apply_modality_lut(stored, file)
    is_negative = file.PhotometricInterpretation == "MONOCHROME1"
    levels = None
    if table := file.get("VOILUTSequence"):
        top = 2 ** table[0].LUTDescriptor[2] - 1
        levels = _as_bytes(pixels.apply_voi_lut(values.round().astype(int), file), 0, top)
    elif file.get("WindowCenter") is not None and file.get("WindowWidth") is not None:
        ends = pixels.apply_voi_lut(np.array([-np.inf, np.inf]), file)
        levels = _as_bytes(pixels.apply_voi_lut(values, file), *ends)
    elif values is stored and stored.dtype == np.uint8:
        plain = _as_bytes(stored, 0, 2**file.BitsStored - 1)
        return Image.fromarray(255 - plain if is_negative else plain)
    image = Image.fromarray(values.astype(np.float32))
    image.info = {OWN_LEVELS: levels, IS_NEGATIVE: is_negative}
    return image


def _as_bytes(values: np.ndarray, black: float, white: float) -> np.ndarray:
    shares = (values.astype(float) - black) / (white - black)
    return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)


def _pydicom() -> Any:
    try:
        import pydicom.pixels
    except ImportError:
        raise MissingExtraError(
            "DICOM files need the 'dicom' extra. In a clone of cbmlab, run: "
            'pip install ".[dicom]"'
        ) from None
    return pydicom
