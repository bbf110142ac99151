"""OWL-ViT and OWLv2. Queries don't affect each other, so each is encoded once for all images."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.annotators.detectors.base import Detector, corners_of
from cbmlab.encoders.encoder import check_lengths

_QUERIES_AT_ONCE = 256


class Owl(Detector):
    def usual_template(self, label_aware: bool) -> str:
        return "{label} with {concept}" if label_aware else "{concept}"

    def check(self, questions: Sequence[str]) -> None:
        check_lengths(questions, self.tokenizer, self._text_length, self.checkpoint)

    def detect(
        self, image: Image.Image, questions: Sequence[str]
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        grid = self.network.image_embedder(self.pixels(image)["pixel_values"])[0]
        patches = grid.flatten(1, 2)
        # OWLv2 pads the bottom and the right to a square; OWL-ViT squashes.
        side = max(image.size)
        frame = (side, side) if self.checkpoint.model_type == "owlv2" else image.size
        corners = corners_of(self.network.box_predictor(patches, grid)[0], image, frame)
        for start in range(0, len(questions), _QUERIES_AT_ONCE):
            some = questions[start : start + _QUERIES_AT_ONCE]
            logits = self.network.class_predictor(patches, self._embedded(some)[None])[0][0]
            for question, scores in zip(
                some, logits.float().sigmoid().T.cpu().numpy(), strict=True
            ):
                yield question, scores, corners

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
