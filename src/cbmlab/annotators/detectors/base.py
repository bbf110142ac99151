"""What the open-vocabulary detectors share: loading, and choosing a question's best boxes."""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from cbmlab.annotators.cached import Answer, CachedAnnotator, ImageQuestions
from cbmlab.annotators.prompts import PromptOptions
from cbmlab.data.annotations import overlaps
from cbmlab.data.images.refs import Size
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    identity,
    load_image_processor,
    load_part,
    shared_network,
)
from cbmlab.encoders.hardware import Halving, Hardware
from cbmlab.encoders.preparation import batch_on, processed
from cbmlab.futures import ahead, in_batches
from cbmlab.options import Role

_SAME_OBJECT_OVERLAP = 0.5
_COST_IN_EMBEDDINGS = 4  # detectors read larger images, and so take smaller batches


class DetectorOptions(PromptOptions):
    model: Annotated[str, Role.MODEL] = Field(
        default="google/owlvit-base-patch32", description="OWL-ViT, OWLv2 or Grounding DINO."
    )
    boxes: int = Field(
        default=3, ge=1, description="How many to keep for each concept, whatever their scores."
    )
    concepts_per_prompt: int | None = Field(
        default=None, ge=1, description="For Grounding DINO; by default all that fit."
    )


class Frame(NamedTuple):
    """An image, ready for the network."""

    task: ImageQuestions
    size: Size
    inputs: Any


Found = tuple[np.ndarray, np.ndarray]  # every box's score, and its corners in pixels


class Detector(CachedAnnotator):
    """A concept's score is its best box's. No image is padded, so none sways another."""

    def __init__(
        self, options: DetectorOptions, checkpoint: Checkpoint, hardware: Hardware
    ) -> None:
        self.options, self.checkpoint, self.hardware = options, checkpoint, hardware
        self.templates, self.boxes_each = options.templates, options.boxes

    @property
    def provenance(self) -> dict[str, Any]:
        kind = {"architecture": self.checkpoint.model_type}
        return self.options.model_dump() | kind | identity(self.checkpoint, self.hardware)

    @property
    def recipe(self) -> dict[str, Any]:
        return {key: self.provenance[key] for key in ("revision", "precision", "boxes")}

    @abstractmethod
    def detect(self, frames: Sequence[Frame]) -> list[dict[str, Found]]:
        """For each frame, by question. The frames' pixels are of one size."""

    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        _ = self._image_processor  # loaded before threads ask for it
        in_parts = Halving()
        size = max(1, self.hardware.batch_size // _COST_IN_EMBEDDINGS)
        for batch in in_batches(ahead(self._frame, tasks), size):
            by_shape: dict[object, list[Frame]] = {}
            for frame in batch:
                by_shape.setdefault(frame.inputs["pixel_values"].shape, []).append(frame)
            for alike in by_shape.values():
                for answers in in_parts(partial(self._answers, alike), len(alike)):
                    yield from answers

    def stacked(self, frames: Sequence[Frame]) -> Any:
        return batch_on(
            [frame.inputs for frame in frames], self.hardware.device, self.network.dtype
        )

    def _frame(self, task: ImageQuestions) -> Frame:
        image = task.image.load()
        return Frame(task, image.size, processed(self._image_processor, image))

    def _answers(self, frames: Sequence[Frame], rows: slice) -> list[Answer]:
        import torch

        with torch.inference_mode():
            found = self.detect(frames[rows])
        return [
            Answer(f.task.row, {q: best_boxes(*own[q], self.boxes_each).ravel() for q in own})
            for f, own in zip(frames[rows], found, strict=True)
        ]

    @cached_property
    def network(self) -> Any:
        return shared_network("AutoModelForZeroShotObjectDetection", self.checkpoint, self.hardware)

    @cached_property
    def tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)

    @cached_property
    def config(self) -> Any:
        return load_part("AutoConfig", self.checkpoint)

    @cached_property
    def _image_processor(self) -> Any:
        return load_image_processor(self.checkpoint)


def corners_of(boxes: Any, size: Size, canvas: Size) -> np.ndarray:
    """From centres and sizes, as shares of `canvas`, to corners within the image."""
    centres, sizes = np.split(boxes.float().cpu().numpy(), 2, axis=1)
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]) * (2 * canvas)
    return corners.clip(0, 2 * size)


def best_boxes(scores: np.ndarray, corners: np.ndarray, count: int) -> np.ndarray:
    """(count, 5), by non-maximum suppression, padded with NaN."""
    chosen = np.full((count, 5), np.nan)
    left = np.ones(len(scores), dtype=bool)
    for rank in range(count):
        if left.any():
            best = np.where(left, scores, -np.inf).argmax()
            chosen[rank] = scores[best], *corners[best]
            left &= overlaps(corners, corners[best]) <= _SAME_OBJECT_OVERLAP
            left[best] = False
    return chosen
