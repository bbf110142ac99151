"""The report as an HTML file that needs no network, and the file of its private parts."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from cbmlab.data.images.refs import ImageRef
from cbmlab.errors import InputError, counted, warn
from cbmlab.paths import short_paths_in, with_short_paths
from cbmlab.report import figures
from cbmlab.report.canvas import Drawing, looks
from cbmlab.report.concept_figure import VERDICT_LOOKS, draw_concepts
from cbmlab.report.content import Report
from cbmlab.report.locality import draw_matrices
from cbmlab.report.privacy import PrivateParts
from cbmlab.storage import beside, to_json, write_bytes

_THUMBNAIL_SIDES = (128, 448)
_PIXELS_OF_ALL_THUMBNAILS = 30_000_000  # about 5 MB of JPEG


@dataclass(frozen=True, eq=False)
class Page:
    """A report of any kind, ready to render."""

    template: str
    values: Mapping[str, Any]
    provenance: Mapping[str, Any]
    public_names: Iterable[str] = ()

    def save(self, path: Path) -> None:
        script = beside(path, "private.js")
        private = PrivateParts(self.public_names)
        write_bytes(path, self._rendered(private, script.name).encode())
        if private.parts or script.exists():  # an earlier report's pictures don't stay
            write_bytes(script, private.script().encode())

    def whole(self) -> str:
        """With its private parts inside, for a notebook."""
        return self._rendered(PrivateParts(self.public_names), None)

    def _rendered(self, private: PrivateParts, script: str | None) -> str:
        provenance = to_json(with_short_paths(self.provenance))
        template = _report_environment().get_template(self.template)
        return template.render(self.values, provenance=provenance, private=private, script=script)


def write_report(report: Report, drawings: Iterable[Drawing], folder: Path) -> dict[str, str]:
    """Write the page and its figures, and return the figures as `shown` does."""
    pictures = shown(drawings, folder)
    _page(report, pictures).save(folder / "report.html")
    return pictures


def render_page(report: Report, drawings: Iterable[Drawing]) -> str:
    return _page(report, shown(d for d in drawings if d.name != "concepts")).whole()


def shown(drawings: Iterable[Drawing], folder: Path | None = None) -> dict[str, str]:
    """Each drawing's data URL, by name. Given a folder, it is saved there too, as SVG and PDF."""
    urls = {}
    for drawing in drawings:
        urls[drawing.name] = _data_url(picture := drawing.as_bytes("svg"), "svg+xml")
        if folder is not None:
            write_bytes(folder / "figures" / f"{drawing.name}.svg", picture)
            write_bytes(folder / "figures" / f"{drawing.name}.pdf", drawing.as_bytes("pdf"))
    return urls


def render_template(name: str, **values: Any) -> str:
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbmlab.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["verdict_looks"] = VERDICT_LOOKS
    environment.tests["known"] = pd.notna
    environment.filters["figure"] = lambda x: f"{x:.2f}" if pd.notna(x) else "\N{EN DASH}"
    environment.filters["jpeg_url"] = jpeg_url
    return environment


@cache
def _report_environment() -> jinja2.Environment:
    """Any sentence may name a file. `| e` lets a text through as it is."""

    def shortened(value: Any) -> Any:
        is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
        return short_paths_in(value) if is_plain_text else value

    return _environment().overlay(finalize=shortened, cache_size=50)


def jpeg_url(image: Image.Image, quality: int = 80) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return _data_url(file.getvalue(), "jpeg")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def drawings_of(report: Report) -> Iterator[Drawing]:
    styles = looks(finding.model for finding in report.findings)
    if judged := {f.model: f.concepts for f in report.findings if f.concepts}:
        yield draw_concepts(judged, report.concepts)
    yield from (section.drawing for section in report.sections if section.drawing)
    if report.locality:
        yield from draw_matrices(report.locality)
    if report.tables["gaps"]:
        yield figures.draw_gaps(report.tables["gaps"], styles)
    for number, (model, table) in enumerate(report.tables["importance"].items(), start=1):
        yield figures.draw_importance(model, table, number)
    if curves := report.tables["interventions"]:
        yield figures.draw_interventions(curves, styles)
    if paths := report.tables["sparsity"]:
        yield figures.draw_sparsity(paths, styles)


def _page(report: Report, pictures: Mapping[str, str]) -> Page:
    heat_maps = [url for name, url in pictures.items() if name.startswith("importance")]
    values = {
        "report": report,
        "pictures": pictures,
        "heat_maps": list(zip(report.tables["importance"], heat_maps, strict=True)),
        "thumbnails": _thumbnails(report),
        "texts": {key: own for key, own in report.images.items() if isinstance(own, str)},
    }
    return Page("report.html", values, report.provenance, report.public_names)


def _thumbnails(report: Report) -> dict[str, str]:
    """By id, so that an image which several concepts get wrong is stored once."""
    ids = (m.id for own in report.mistakes.values() for each in own.values() for m in each)
    shown = {key: report.images[key] for key in ids if key in report.images}
    images = {key: own for key, own in shown.items() if not isinstance(own, str)}
    side = int(np.clip(np.sqrt(_PIXELS_OF_ALL_THUMBNAILS / max(1, len(images))), *_THUMBNAIL_SIDES))
    with ThreadPoolExecutor() as pool:
        urls = pool.map(partial(_thumbnail, side=side), images.values())
        made = dict(zip(images, urls, strict=True))
    if failed := [url for url in made.values() if isinstance(url, InputError)]:
        warn(f"No thumbnail for {counted(len(failed), 'unreadable image')}. {failed[0]}")
    return {name: url for name, url in made.items() if isinstance(url, str)}


def _thumbnail(reference: ImageRef, side: int) -> str | InputError:
    try:
        image = reference.load()
    except InputError as error:
        return error
    image.thumbnail((side, side))
    return jpeg_url(image)
