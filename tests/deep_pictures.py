"""Image files that are not plain 8-bit sRGB, some of which Pillow cannot write."""

import struct
import zlib

import numpy as np
import pandas as pd
from PIL import Image, ImageCms

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))


def write_scans(folder, convert=lambda units: units.astype(np.int32), count=24):
    """A DATA table of wide CT slices, in Hounsfield units unless `convert` changes them."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for row in range(count):
        units = np.full((32, 48), 40)
        units[4:28, 4:44] = -800
        units[12:18, 12:18] = -500 if row % 2 else -800
        units += rng.integers(-10, 10, units.shape)
        Image.fromarray(convert(units)).save(folder / f"{row}.tif")
    rows = np.arange(count)
    table = {
        "image": [f"{row}.tif" for row in rows],
        "label": np.where(rows % 2, "patch", "clear"),
        "split": np.select([rows < count - 10, rows < count - 6], ["train", "val"], "test"),
        "dense": np.where(rows % 8 == 0, 1, rows % 2),
    }
    pd.DataFrame(table).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def write_deep_png(path, values):
    """(height, width, channels) of 16 bits: grey and alpha, RGB, or RGBA."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in values.astype(">u2")))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def write_tiff(path, values, photometric, is_deflated=False, tags=()):
    """One strip of (height, width) or (height, width, 3) values, in their own byte order."""
    order = ">" if values.dtype.byteorder == ">" else "<"
    strip = zlib.compress(values.tobytes()) if is_deflated else values.tobytes()
    strip += b"\0" * (len(strip) % 2)
    entries = {
        256: values.shape[1],
        257: values.shape[0],
        258: 8 * values.itemsize,
        259: 8 if is_deflated else 1,
        262: photometric,
        273: 8,
        277: 3 if values.ndim == 3 else 1,
        278: values.shape[0],
        279: len(strip),
        339: 3 if values.dtype.kind == "f" else 1,
        **dict(tags),
    }
    directory = struct.pack(f"{order}H", len(entries))
    for tag, value in sorted(entries.items()):
        directory += struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0)
    start = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HI", 42, 8 + len(strip))
    path.write_bytes(start + strip + directory + bytes(4))
    return path


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def swapped_profile():
    """sRGB with red and blue changing places."""
    parts = srgb_profile().split(b"rXYZ")
    return b"bXYZ".join(part.replace(b"bXYZ", b"rXYZ") for part in parts)


def write_odd_images(folder):
    """One file of each kind that models of formats 1 to 5 read in a way of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    colours = np.dstack([RAMP, RAMP[:, ::-1], RAMP / 4])
    picture = Image.fromarray((255 * colours).astype(np.uint8))
    picture.save(folder / "plain.png")
    picture.save(folder / "profile.png", icc_profile=swapped_profile())
    picture.save(folder / "pages.tif", save_all=True, append_images=[picture.rotate(180)])
    Image.fromarray((1400 * RAMP - 1000).astype(np.int32)).save(folder / "negative.tif")
    Image.fromarray((200 * RAMP).astype(np.uint16)).save(folder / "dim.png")
    write_deep_png(folder / "colour.png", 4095 * colours)
    write_tiff(folder / "inverted.tif", (4095 * RAMP).astype("<u2"), photometric=0)
    return sorted(folder.iterdir())
