"""A chat model in this process, which sees images or reads texts."""

import copy
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property, partial
from itertools import cycle, groupby, takewhile
from types import SimpleNamespace
from typing import Any

import numpy as np

from cbmlab.annotators.cached import ImageQuestions
from cbmlab.annotators.chat.reasoning import decoded, with_reasoning_closed
from cbmlab.annotators.chat.replies import (
    FOLLOW_UP,
    LEAST_MASS,
    ParsedReply,
    about_text,
    read_reply,
    word_of,
)
from cbmlab.data.texts import loaded
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    identity,
    load_image_processor,
    load_part,
    shared_network,
)
from cbmlab.encoders.hardware import Halving, Hardware
from cbmlab.errors import InputError, warn
from cbmlab.futures import ahead, in_batches

_QUESTIONS_AT_ONCE = 32


class LocalChat:
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, max_tokens: int) -> None:
        self.checkpoint, self.hardware, self.max_tokens = checkpoint, hardware, max_tokens
        self.recipe = {
            "revision": checkpoint.revision,
            "precision": hardware.precision,
            "max_tokens": max_tokens,
        }
        self.provenance = {**self.recipe, **identity(checkpoint, hardware)}
        self._in_parts = Halving()
        self._may_share = True

    def ask(
        self, tasks: Iterable[ImageQuestions]
    ) -> Generator[tuple[int, dict[str, ParsedReply]], None, None]:
        for task, image in ahead(lambda task: (task, loaded(task.image)), tasks):
            readings = {}
            asked = [about_text(image, q) if isinstance(image, str) else q for q in task.questions]
            masses = self.masses(image, asked)
            for question, whole, (yes, no) in zip(task.questions, asked, masses, strict=True):
                is_clear = yes + no >= LEAST_MASS
                readings[question] = (
                    ParsedReply(yes / (yes + no)) if is_clear else self._press(image, whole)
                )
            yield task.row, readings

    def masses(self, image: Any, questions: Sequence[str]) -> np.ndarray:
        """(questions, 2): the probabilities that the reply opens with yes, and with no.

        The image, and the words that all questions start with, go through the network once.
        """
        import torch

        prompts = [self.prompt([question]) for question in questions]
        tokens = self.processor.tokenizer(prompts, add_special_tokens=False).input_ids
        alike_so_far = takewhile(lambda ids: len(set(ids)) == 1, zip(*tokens, strict=False))
        shared = min(len(list(alike_so_far)), min(map(len, tokens)) - 1)
        tails = [ids[shared:] for ids in tokens]
        inputs = self.inputs(image, prompts[0])
        length = inputs["input_ids"].shape[1]
        cut = length - len(tails[0])
        is_image_last = inputs["input_ids"][0, cut:].tolist() != tails[0]
        if is_image_last or not self._may_share:
            return np.vstack([self.full_pass(image, prompt) for prompt in prompts])

        masses = np.empty((len(questions), 2))
        by_token = {
            key for key, value in inputs.items() if getattr(value, "shape", None) == (1, length)
        }
        opening = {
            key: value[:, :cut] if key in by_token else value for key, value in inputs.items()
        }
        with torch.inference_mode():
            output = self.network(**opening, use_cache=True, logits_to_keep=1)
            if (seen := getattr(output, "cache", None)) is None:
                warn("With transformers 5.27 or later, questions share work and go much faster.")
            if seen is None or not _can_be_repeated(seen):
                self._may_share = False
                return self.masses(image, questions)
            # Tails of one length need no padding, and so no masks or position numbers.
            by_length = sorted(range(len(tails)), key=lambda index: len(tails[index]))
            for _, alike in groupby(by_length, key=lambda index: len(tails[index])):
                for batch in in_batches(alike, _QUESTIONS_AT_ONCE):
                    ids = torch.tensor([tails[i] for i in batch], device=self.hardware.device)
                    parts = self._in_parts(partial(self._continued, seen, ids), len(batch))
                    masses[batch] = np.vstack(list(parts))
        return masses

    def _continued(self, seen: Any, ids: Any, rows: slice) -> np.ndarray:
        cache = copy.deepcopy(seen)
        cache.batch_repeat_interleave(len(ids[rows]))
        return self._yes_and_no(self.network(input_ids=ids[rows], cache=cache, logits_to_keep=1))

    def full_pass(self, image: Any, prompt: str) -> np.ndarray:
        """(1, 2), as `masses` gives them, with nothing shared."""
        import torch

        with torch.inference_mode():
            return self._yes_and_no(self.network(**self.inputs(image, prompt), logits_to_keep=1))

    def prompt(self, turns: Sequence[str]) -> str:
        """The user's and the model's turns in alternation, after the image."""
        return with_reasoning_closed(self._templated(turns))

    @property
    def thinks_first(self) -> bool:
        """Whether its chat template opens the reasoning."""
        return self.prompt([FOLLOW_UP]) != self._templated([FOLLOW_UP])

    def _templated(self, turns: Sequence[str]) -> str:
        messages: list[dict[str, Any]] = [
            {
                "role": "assistant" if index % 2 else "user",
                "content": [{"type": "text", "text": text}],
            }
            for index, text in enumerate(turns)
        ]
        messages[0]["content"].insert(0, {"type": "image"})
        return self.processor.apply_chat_template(messages, add_generation_prompt=True)

    def inputs(self, image: Any, prompt: str) -> Any:
        start = self.processor.tokenizer.bos_token
        inputs = self.processor(
            text=[prompt],
            images=[[image]],
            add_special_tokens=not (start and prompt.startswith(start)),
            return_tensors="pt",
        )
        return inputs.to(device=self.hardware.device, dtype=self.network.dtype)

    def _press(self, image: Any, question: str) -> ParsedReply:
        """Let the model say its piece and, if that holds no answer, follow up once."""
        inputs = self.inputs(image, self.prompt([question]))
        ids = self.network.generate(**inputs, max_new_tokens=self.max_tokens, do_sample=False)
        new = ids[0, inputs["input_ids"].shape[1] :]
        reply = decoded(self.processor.tokenizer, new)
        reading = read_reply(reply, is_cut=len(new) >= self.max_tokens)
        if reading.cause is None:
            return reading
        ((yes, no),) = self.full_pass(image, self.prompt([question, reply.strip(), FOLLOW_UP]))
        return ParsedReply(yes / (yes + no)) if yes + no >= LEAST_MASS else reading

    def _yes_and_no(self, output: Any) -> np.ndarray:
        chances = output.logits[:, -1].float().softmax(dim=-1).cpu().numpy()
        return np.column_stack([chances[:, ids].sum(axis=1) for ids in self._answer_tokens])

    @cached_property
    def _answer_tokens(self) -> list[list[int]]:
        words = {
            index: word_of(token) for token, index in self.processor.tokenizer.get_vocab().items()
        }
        return [
            sorted(i for i, word in words.items() if word == answer) for answer in ("yes", "no")
        ]

    @cached_property
    def network(self) -> Any:
        return shared_network("AutoModelForImageTextToText", self.checkpoint, self.hardware)

    @cached_property
    def processor(self) -> Any:
        processor = load_part("AutoProcessor", self.checkpoint)
        processor.image_processor = load_image_processor(self.checkpoint)
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = False  # tiles cost 27 times as much
        return processor


class LocalTextChat(LocalChat):
    """The text opens each question, so that it too goes through the network once."""

    def _templated(self, turns: Sequence[str]) -> str:
        roles = cycle(("user", "assistant"))
        messages = [{"role": r, "content": text} for text, r in zip(turns, roles, strict=False)]
        tokenizer = self.processor.tokenizer
        if not tokenizer.chat_template:
            raise InputError(f"'{self.checkpoint.name}' has no chat template. Use a chat model.")
        return str(
            tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        )

    def inputs(self, image: Any, prompt: str) -> Any:
        inputs = self.processor.tokenizer([prompt], add_special_tokens=False, return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        if length > (most := getattr(self.network.config, "max_position_embeddings", length)):
            raise InputError(
                f"The text '{image[:40]}...' makes a prompt of {length:,} tokens, and "
                f"'{self.checkpoint.name}' reads {most:,}. Shorten it, or use another model."
            )
        return inputs.to(self.hardware.device)

    @cached_property
    def network(self) -> Any:
        return shared_network("AutoModelForCausalLM", self.checkpoint, self.hardware)

    @cached_property
    def processor(self) -> Any:
        return SimpleNamespace(tokenizer=load_part("AutoTokenizer", self.checkpoint))


def _can_be_repeated(cache: Any) -> bool:
    """Not that of a recurrent layer, as Qwen3.5 has."""
    return not any("LinearAttention" in type(layer).__name__ for layer in cache.layers)
