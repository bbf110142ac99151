"""What the open-vocabulary detectors share: loading, and choosing a question's best boxes."""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from cbmlab.annotators.cached import Answer, CachedAnnotator, ImageQuestions
from cbmlab.annotators.prompts import PromptOptions
from cbmlab.data.annotations import overlaps
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    identity,
    load_image_processor,
    load_network,
    load_part,
)
from cbmlab.encoders.hardware import Hardware
from cbmlab.options import Role

_SAME_OBJECT_OVERLAP = 0.5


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

    @property
    def local_model(self) -> str | None:
        return self.model


class Detector(CachedAnnotator):
    """A concept's score is its best box's. Images go one by one, so none pads or sways another."""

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
    def detect(
        self, image: Image.Image, questions: Sequence[str]
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each question, with every box's score and its corners in pixels."""

    def answer(self, tasks: Iterable[ImageQuestions]) -> Generator[Answer, None, None]:
        import torch

        for task in tasks:
            with torch.inference_mode():
                found = self.detect(task.image.load(), task.questions)
                vectors = {
                    q: best_boxes(s, corners, self.boxes_each).ravel() for q, s, corners in found
                }
            yield Answer(task.row, vectors)

    def pixels(self, image: Image.Image) -> Any:
        inputs = self._image_processor([image], return_tensors="pt")
        return inputs.to(device=self.hardware.device, dtype=self.network.dtype)

    @cached_property
    def network(self) -> Any:
        return load_network("AutoModelForZeroShotObjectDetection", self.checkpoint, self.hardware)

    @cached_property
    def tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)

    @cached_property
    def config(self) -> Any:
        return load_part("AutoConfig", self.checkpoint)

    @cached_property
    def _image_processor(self) -> Any:
        return load_image_processor(self.checkpoint)


def corners_of(boxes: Any, image: Image.Image, frame: tuple[int, int]) -> np.ndarray:
    """From centres and sizes, as shares of `frame`, to corners within the image."""
    centres, sizes = np.split(boxes.float().cpu().numpy(), 2, axis=1)
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]) * (2 * frame)
    return corners.clip(0, 2 * image.size)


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
