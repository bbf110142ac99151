"""Predict with the model.onnx beside this file. It needs onnxruntime, NumPy and Pillow.

python predict.py IMAGE... [--set NAME=VALUE]    prints a CSV, with a row for each image
python predict.py --check                        runs the test vectors

A model of texts takes each in quotes, in place of an image, and also needs the package tokenizers.
"""

import argparse
import csv
import io
import itertools
import json
import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence

HERE = Path(__file__).resolve().parent
TOLERANCE = 0.001


class Model:
    def __init__(self, onnx: Path | bytes = HERE / "model.onnx") -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        threads = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0  # 0 is all cores
        self.session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.about = json.loads(metadata["cbmlab"])
        self.input = self.session.get_inputs()[0]
        if self.input.name == "tokens":
            from tokenizers import Tokenizer

            self.tokenizer = Tokenizer.from_str(metadata["tokenizer"])

    def __call__(self, given: np.ndarray, corrections: np.ndarray) -> dict[str, Any]:
        """The outputs by name, for one image's pixels, one text or one row of features."""
        if self.input.name == "tokens":
            given = self.tokens(str(given))
        names = [output.name for output in self.session.get_outputs()]
        found = self.session.run(names, {self.input.name: given, "corrections": corrections})
        return dict(zip(names, found, strict=True))

    def tokens(self, text: str) -> np.ndarray:
        """A row for each piece that the network can read at once, padded with -1."""
        text = self.about["prompt"] + text.strip()
        first = self.tokenizer.encode(text.lower() if self.about["lower_case"] else text)
        pieces = [piece.ids for piece in (first, *first.overflowing)]
        return np.array([ids + [-1] * (len(first) - len(ids)) for ids in pieces], dtype=np.int64)

    def corrections(self, settings: list[str]) -> np.ndarray:
        """From NAME=VALUE: a value for each concept, or NaN to leave it alone."""
        concepts = self.about["concepts"]
        columns = {_key(concept["name"]): column for column, concept in enumerate(concepts)}
        values = np.full(len(concepts), np.nan)
        for name, value in dict(setting.rpartition("=")[::2] for setting in settings).items():
            if members := self.about["groups"].get(_key(name)):
                if _key(value) not in members:
                    raise ValueError(f"Set '{name}' to one of {list(members)}, not to '{value}'.")
                values[members[_key(value)]] = 1
            elif (column := columns.get(_key(name))) is not None:
                values[column] = self._value(concepts[column], value)
            else:
                raise ValueError(f"Unknown concept '{name}'. --set takes NAME=VALUE.")
        for group, members in self.about["groups"].items():
            if (values[list(members.values())] == 1).sum() > 1:
                raise ValueError(f"Only one concept of the group '{group}' can be present.")
        for concept, value in zip(concepts, values, strict=True):
            if concept["kind"] == "measured" and np.isnan(value):
                raise ValueError(f'This model needs --set "{concept["name"]}=VALUE".')
        return values

    def rows(self, file: str, corrections: np.ndarray) -> list[dict[str, Any]]:
        """With the columns of `cbmlab predict --out`."""
        if self.input.name == "image":
            pixels, is_blank = read_image(file, self.about["window"])
            return [self._row(file, self(pixels, corrections), is_blank)]
        if self.input.name == "tokens":
            if not file.strip() or os.path.isfile(file):  # noqa: PTH113
                raise ValueError("give the text itself, in quotes")
            return [self._row(file, self(np.array(file), corrections))]
        features = np.atleast_2d(np.load(file)).astype(np.float32)
        fits = len(features) and features.shape[1:] == tuple(self.input.shape)
        if not (fits and np.isfinite(features).all()):
            raise ValueError(f"each row must hold {self.input.shape[0]} finite numbers")
        return [self._row(str(i), self(row, corrections)) for i, row in enumerate(features)]

    def gaps(self, vectors: Any) -> dict[str, float]:
        """Each output's largest gap from the test vectors: absolute, or above 1 relative."""
        gaps: dict[str, float] = {}
        for row, corrections in enumerate(vectors["corrections"]):
            for name, found in self(vectors[f"input_{vectors['input'][row]}"], corrections).items():
                expected = vectors[name][row].astype(float)
                gap = np.abs(found - expected) / np.abs(expected).clip(min=1)
                gaps[name] = max(gaps.get(name, 0.0), float(np.nan_to_num(gap, nan=np.inf).max()))
        return gaps

    def _value(self, concept: dict[str, Any], text: str) -> float:
        words = self.about["words"] if concept["kind"] == "yes/no" else {}
        try:
            value = float(words.get(_key(text), text))
        except ValueError:
            value = np.nan
        is_inside = concept["kind"] != "grade" or concept["low"] <= value <= concept["high"]
        if not (value in (0, 1) if words else np.isfinite(value) and is_inside):
            raise ValueError(f"Set '{concept['name']}' to {concept['values']}, not to '{text}'.")
        return value

    def _row(self, name: str, found: dict[str, Any], is_blank: bool = False) -> dict[str, Any]:
        classes = self.about["classes"]
        answer = float(found["prediction"])
        row = {
            "id": name,
            "prediction": classes[int(answer)] if self.about["target"] == "class" else answer,
            "meta:unfamiliar": bool(found["unfamiliar"] or is_blank),
        }
        row |= {f"prob:{c}": p for c, p in zip(classes, found["probabilities"], strict=True)}
        concepts = list(enumerate(self.about["concepts"]))
        plain = [(j, c) for j, c in concepts if c["kind"] == "yes/no"]
        row |= {f"present:{c['name']}": found["concepts"][j] for j, c in plain}
        return row | {f"score:{c['name']}": found["scores"][j] for j, c in concepts}


def read_image(file: str, window: list[float] | None) -> tuple[np.ndarray, bool]:
    """The pixels that cbmlab would read; and whether they all lie outside the model's window."""
    content = Path(file).read_bytes()
    if content[128:132] == b"DICM":
        raise ValueError("DICOM is read only by cbmlab itself")
    try:
        image: Any = Image.open(io.BytesIO(content))
    except Image.UnidentifiedImageError:
        raise ValueError("not an image in a known format") from None
    if _has_pages(image):
        raise ValueError("it has several pages or frames. Save the one that you mean by itself")
    is_blank = False
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I") or image.mode == "F":
        if window is None:
            raise ValueError("it is deeper than 8 bits, and the model has no window for that")
        is_negative = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        low, high = window
        values = np.asarray(ImageOps.exif_transpose(image), dtype=np.float64)
        darkest = values.min(where=np.isfinite(values), initial=np.inf)
        brightest = values.max(where=np.isfinite(values), initial=-np.inf)
        is_blank = darkest < brightest and (brightest <= low or darkest >= high)
        shares = np.nan_to_num((values.clip(low, high) - low) / (high - low))
        levels = np.rint(255 * shares).astype(np.uint8)
        image = Image.fromarray(255 - levels if is_negative else levels)
    elif 16 in tags.get(ExifTags.Base.BitsPerSample, ()) or (
        image.format == "PNG" and content[24] == 16  # the header's bit depth
    ):
        raise ValueError("16-bit images with colour or alpha are read only by cbmlab itself")
    else:
        image = _in_srgb(ImageOps.exif_transpose(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB")), is_blank


def _has_pages(image: Any) -> bool:
    """A phone's depth map and a TIFF's thumbnails are no pages."""
    if image.format != "TIFF":
        return image.format != "MPO" and getattr(image, "is_animated", False)
    areas = [page.width * page.height for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return max(areas[1:], default=0) >= areas[0]


def _in_srgb(image: Any) -> Any:
    """A colour profile that is damaged, or within 3 levels of sRGB, is ignored."""
    profile = image.info.get("icc_profile")
    mode = {"LA": "L", "P": "RGB", "RGBA": "RGB"}.get(image.mode, image.mode)
    if not isinstance(profile, bytes) or mode not in ("L", "RGB", "CMYK"):
        return image
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return image
    colours = np.array(list(itertools.product(range(0, 256, 51), repeat=len(mode))), np.uint8)
    chart = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    if np.abs(np.asarray(transform.apply(chart), int) - chart.convert("RGB")).max() <= 3:
        return image
    converted = transform.apply(image.convert(mode))
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


def _key(name: str) -> str:
    """Case and spacing don't count in a name."""
    return re.sub(" ?: ?", ":", " ".join(unicodedata.normalize("NFC", name).split()).casefold())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "files", nargs="*", metavar="IMAGE", help="or a text, or a .npy of features"
    )
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--check", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.check == bool(arguments.files):
        parser.error("give either images or --check")
    model = Model()
    if arguments.check:
        gap = max(model.gaps(np.load(HERE / "test-vectors.npz")).values())
        print(f"{'Passed' if gap <= TOLERANCE else 'FAILED'}: the largest gap is {gap:.1e}.")
        sys.exit(gap > TOLERANCE)
    rows = []
    place = ""
    try:
        corrections = model.corrections(arguments.set)
        for file in arguments.files:
            place = f"{file}: "
            rows += model.rows(file, corrections)
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        parser.exit(2, f"Error: {place}{error}\n")
    if count := sum(row["meta:unfamiliar"] for row in rows):
        print(f"Warning: {count} of {len(rows)} are unlike the training data.", file=sys.stderr)
    table = io.StringIO()
    formula = re.compile(model.about["formula"])  # an apostrophe keeps it text in a spreadsheet
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        csv.writer(table, lineterminator="\n").writerow(
            f"'{c}" if isinstance(c, str) and formula.match(c) else c for c in cells
        )
    sys.stdout.buffer.write(table.getvalue().encode(errors="replace"))


if __name__ == "__main__":
    main()
