"""What all figures share: their style, their margins, and how names are shown."""

import io
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, cycle
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbmlab.errors import listing, warn
from cbmlab.report.fonts import use_installed_fonts

# Okabe and Ito's colours, and two more. Markers differ too, so colour never stands alone.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#888888",
    "#882255",
)
_MARKERS = "os^Dv<>PX"
_LONGEST_NAME = 36
_INCHES_PER_CHARACTER = 0.062
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "cbmlab",
    "savefig.dpi": 150,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Drawing:
    name: str  # safe as a file name
    figure: Figure

    def as_bytes(self, kind: str) -> bytes:
        file = io.BytesIO()
        undated = {"CreationDate": None} if kind == "pdf" else {"Date": None}
        with house_style():
            missing = use_installed_fonts(self.figure)
            self.figure.savefig(file, format=kind, metadata=undated)
        if missing and kind != "svg":
            warn(
                f"No installed font has {listing(missing)}, so {kind.upper()} figures show boxes "
                "for them. Install one, such as Noto, or use SVG."
            )
        return file.getvalue()


@contextmanager
def house_style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(
    width: float, height: float, *, left: float, bottom: float, right: float, top: float = 0.15
) -> tuple[Figure, Axes]:
    """Axes with margins in inches. Automatic layout would draw everything twice."""
    across, up = left + width + right, bottom + height + top
    figure = Figure((across, up))
    return figure, figure.add_axes((left / across, bottom / up, width / across, height / up))


def legend_beside(axes: Axes, *handles_and_labels: Any) -> None:
    axes.legend(*handles_and_labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def looks(models: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each model's colour and marker, which stay the same from figure to figure."""
    return {
        model: {"color": colour, "marker": marker, "markersize": 4}
        for model, colour, marker in zip(models, cycle(COLOURS), cycle(_MARKERS))
    }


def draw_band(axes: Axes, x: Any, low: Any, high: Any, colour: str) -> None:
    axes.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)


def room_for(names: Iterable[str]) -> float:
    return _INCHES_PER_CHARACTER * max(sum(_widths(short(name))) for name in names)


def short(name: str, longest: int = _LONGEST_NAME) -> str:
    """Cut in the middle: a group's concepts differ at the end."""
    name = "".join(c if c.isprintable() else " " for c in name)
    widths = _widths(name)
    if sum(widths) <= longest:
        return name
    half = longest // 2
    start = sum(width < half for width in accumulate(widths))
    end = sum(width <= half for width in accumulate(reversed(widths)))
    return f"{name[:start]}…{name[-end:]}"


def _widths(text: str) -> list[int]:
    """In Latin letters. Chinese, Japanese and Korean characters take the room of two."""
    return [2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text]
