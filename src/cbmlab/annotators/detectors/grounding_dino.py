"""Grounding DINO, which reads many phrases in one prompt and scores each token of it."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from cbmlab.annotators.detectors.base import Detector, DetectorOptions, Found, Frame, corners_of
from cbmlab.annotators.prompts import spoken
from cbmlab.data.dataset import content_hash
from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.hardware import Hardware
from cbmlab.errors import InputError


class GroundingDino(Detector):
    """Neighbours in a prompt change a phrase's score, so a question names its whole prompt."""

    def __init__(
        self, options: DetectorOptions, checkpoint: Checkpoint, hardware: Hardware
    ) -> None:
        super().__init__(options, checkpoint, hardware)
        self._places: dict[str, tuple[str, int, int]] = {}  # prompt, and the phrase's characters

    def usual_template(self, label_aware: bool) -> str:
        return "{concept}"  # the class is a phrase of its own

    def questions(self, prompts: Sequence[str], label: str | None) -> Sequence[str]:
        opening = "" if label is None else f"{_phrase(spoken(label))}. "
        questions = {}
        for phrases in self._chunks(list(dict.fromkeys(map(_phrase, prompts))), opening):
            prompt = opening + " ".join(f"{phrase}." for phrase in phrases)
            start = len(opening)
            for phrase in phrases:
                questions[phrase] = f"{content_hash(prompt)} {start}"
                self._places[questions[phrase]] = prompt, start, start + len(phrase)
                start += len(phrase) + 2
        return [questions[_phrase(prompt)] for prompt in prompts]

    def detect(self, frames: Sequence[Frame]) -> list[dict[str, Found]]:
        from torch.nn.functional import logsigmoid

        asked: dict[str, dict[int, list[str]]] = {}  # by prompt, and then by frame
        for place, frame in enumerate(frames):
            for question in frame.task.questions:
                prompt = self._places[question][0]
                asked.setdefault(prompt, {}).setdefault(place, []).append(question)
        found: list[dict[str, Found]] = [{} for _ in frames]
        for prompt, by_frame in asked.items():
            prompts = [prompt] * len(by_frame)
            tokens = self.tokenizer(prompts, return_offsets_mapping=True, return_tensors="pt")
            firsts, lasts = tokens.pop("offset_mapping")[0].numpy().T
            pixels = self.stacked([frames[place] for place in by_frame])
            output = self.network(**pixels, **tokens.to(self.hardware.device))
            log_chances = logsigmoid(output.logits[:, :, : len(firsts)].float()).cpu().numpy()
            for place, own, boxes in zip(by_frame, log_chances, output.pred_boxes, strict=True):
                corners = corners_of(boxes, frames[place].size, frames[place].size)
                for question in by_frame[place]:
                    _, start, end = self._places[question]
                    span = (firsts >= start) & (lasts <= end) & (lasts > firsts)
                    # The geometric mean over the phrase's own tokens, as in VLG-CBM.
                    found[place][question] = np.exp(own[:, span].mean(axis=1)), corners
        return found

    def _chunks(self, phrases: Sequence[str], opening: str) -> Iterator[list[str]]:
        """As many phrases as fit the model's length, and `concepts_per_prompt`."""
        room = self.config.max_text_len - len(self.tokenizer(opening).input_ids)
        chunk: list[str] = []
        used = 0
        for phrase in phrases:
            length = len(self.tokenizer.tokenize(phrase)) + 1  # with its full stop
            if not 1 < length <= room:
                raise InputError(
                    f"The prompt '{phrase}' has {length - 1} tokens, and '{self.checkpoint.name}' "
                    f"needs from 1 to {room - 1}. Reword it."
                )
            if used + length > room or len(chunk) == self.options.concepts_per_prompt:
                yield chunk
                chunk, used = [], 0
            chunk.append(phrase)
            used += length
        if chunk:
            yield chunk


def _phrase(text: str) -> str:
    """Lower case, without the two marks at which the model splits phrases."""
    return " ".join(re.sub(r"[.?]", " ", text.lower()).split())
