"""The picture of one prediction: the image, and what adds up to its label's logit."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from PIL import Image

from cbmlab.report.canvas import COLOURS, Drawing, house_style, short


def draw_contributions(
    image: Image.Image, title: str, terms: Sequence[tuple[str, float]]
) -> Drawing:
    names, values = zip(*terms, strict=True)
    image.thumbnail((448, 448))
    with house_style():
        figure = Figure((9, max(2.8, 1 + 0.26 * len(terms))), layout="constrained")
        figure.suptitle(short(title, 100), fontweight="bold")
        picture, axes = figure.subplots(1, 2, width_ratios=(2, 3))
        picture.imshow(image)
        picture.set_axis_off()
        bars = axes.barh(range(len(terms)), values, color=[COLOURS[int(v < 0)] for v in values])
        axes.bar_label(bars, fmt="%+.2f", padding=3)
        axes.set_yticks(range(len(terms)), [short(name, 48) for name in names])
        axes.invert_yaxis()
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.use_sticky_edges = False
        axes.margins(x=0.2, y=0.02)
        axes.set_xlabel(f"Contribution to the logit, {sum(values):+.2f}")
    return Drawing("contributions", figure)
