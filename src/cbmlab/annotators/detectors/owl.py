"""OWL-ViT and OWLv2. Queries don't affect each other, so each is encoded once for all images."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from cbmlab.annotators.detectors.base import Detector, Found, Frame, corners_of
from cbmlab.encoders.encoder import check_lengths
from cbmlab.futures import in_batches

_QUERIES_AT_ONCE = 256


class Owl(Detector):
    def check(self, questions: Sequence[str]) -> None:
        check_lengths(questions, self.tokenizer, self._text_length, self.checkpoint)

    def detect(self, frames: Sequence[Frame]) -> list[dict[str, Found]]:
        grid = self.network.image_embedder(self.stacked(frames)["pixel_values"])[0]
        patches = grid.flatten(1, 2)
        boxes = self.network.box_predictor(patches, grid)
        return [dict(self._found(*of_one)) for of_one in zip(frames, patches, boxes, strict=True)]

    def _found(self, frame: Frame, patches: Any, boxes: Any) -> Iterator[tuple[str, Found]]:
        # OWLv2 pads the bottom and the right to a square; OWL-ViT squashes.
        side = max(frame.size)
        canvas = (side, side) if self.checkpoint.model_type == "owlv2" else frame.size
        corners = corners_of(boxes, frame.size, canvas)
        for some in in_batches(frame.task.questions, _QUERIES_AT_ONCE):
            logits = self.network.class_predictor(patches[None], self._embedded(some)[None])[0][0]
            chances = logits.float().sigmoid().T.cpu().numpy()
            yield from ((q, (own, corners)) for q, own in zip(some, chances, strict=True))

    def _embedded(self, questions: Sequence[str]) -> Any:
        import torch

        if new := [question for question in questions if question not in self._queries]:
            tokens = self.tokenizer(
                new, padding="max_length", max_length=self._text_length, return_tensors="pt"
            ).to(self.hardware.device)
            towers = getattr(self.network, self.checkpoint.model_type)
            output = towers.get_text_features(tokens.input_ids, tokens.attention_mask)
            self._queries.update(zip(new, output.pooler_output, strict=True))
        return torch.stack([self._queries[question] for question in questions])

    @cached_property
    def _queries(self) -> dict[str, Any]:
        return {}

    @property
    def _text_length(self) -> int:
        return int(self.config.text_config.max_position_embeddings)
