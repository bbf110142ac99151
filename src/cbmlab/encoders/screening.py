"""Whether a network's features are worth computing, tried on two pictures before the long work."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.errors import InputError, is_out_of_device_memory

_MOST_JITTER = 0.05  # between two passes of one picture, as a share of the gap between pictures


def screen(
    output_for: Callable[[Sequence[Image.Image]], Any],
    pool: Callable[[Any], Any],
    checkpoint: Checkpoint,
) -> None:
    """`output_for` runs the network on a batch, and `pool` makes features of its output."""
    ramp = Image.linear_gradient("L")
    first = Image.merge("RGB", (ramp, ramp.rotate(90), Image.radial_gradient("L")))
    second = Image.new("RGB", first.size, "darkgreen")
    try:
        output = output_for([first, first, second])
        fault = _fault_of(output, pool)
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and is_out_of_device_memory(error):
            return  # the work itself can halve its batches
        fault = f"it cannot read an image alone ({str(error).strip().splitlines()[0]})"
    if fault:
        raise InputError(
            f"'{checkpoint.name}' is a {checkpoint.model_type} model that cbmlab cannot use: "
            f"{fault}. Choose another, or compute its features yourself and give --features."
        )


def pooled(output: Any, by_mean: bool = False) -> Any:
    """The network's own pooled output; else its first token, or the mean of them all."""
    if (own := getattr(output, "pooler_output", None)) is not None:
        return own.flatten(1).float()
    tokens = output.last_hidden_state.float()
    return (tokens.mean(dim=1) if by_mean else tokens[:, 0]).flatten(1)


def _fault_of(output: Any, pool: Callable[[Any], Any]) -> str | None:
    if getattr(output, "pooler_output", None) is None and output.last_hidden_state.ndim != 3:
        return "it gives a map of features, and no summary of the image"
    features = pool(output).cpu().numpy()
    if not np.isfinite(features).all():
        return "its features are not finite, as may happen in float16"
    jitter, gap = np.linalg.norm(features[1:] - features[0], axis=1)
    if jitter > _MOST_JITTER * gap:
        return "it gives one image other features each time"
    if gap <= 1e-6 * np.linalg.norm(features[0]):
        return "it gives all images the same features"
    return None
