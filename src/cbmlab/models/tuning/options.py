"""What a user may state about a tuning. Whatever is left out is chosen from the data."""

from typing import Literal

from pydantic import Field

from cbmlab.options import Options

VIEW_COUNTS = {"none": 1, "mirror": 2, "all": 8}


class TuningOptions(Options):
    steps: int | None = Field(
        default=None, ge=1, description="Of tuning; else more for more labelled images."
    )
    image_size: int | None = Field(
        default=None, ge=16, description="Of the pictures that it reads, in pixels; else chosen."
    )
    magnification: float | None = Field(
        default=None,
        ge=1,
        le=4,
        description="Of a whole image's centre, whose edges are squeezed; else chosen, 1 or 2.",
    )
    flips: Literal["none", "mirror", "all"] | None = Field(
        default=None,
        description="'none', 'mirror', or 'all' flips and quarter turns; else those that suit.",
    )
    point_side: float = Field(
        default=0.3,
        gt=0,
        le=1,
        description="Of the square read around a point, as a share of the image's shorter side.",
    )
    lr: float | None = Field(
        default=None,
        gt=0,
        description="The backbone's highest learning rate; else 1e-5, or 2e-4 for texts.",
    )
    batch_size: int | None = Field(
        default=None, ge=1, description="Of each step; else 8 pictures, or 32 texts."
    )
