"""Asking a language model what can be seen of each class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cbmlab.annotators.chat.client import Refused, Server, Unavailable
from cbmlab.annotators.chat.reasoning import decoded, with_reasoning_closed, without_reasoning
from cbmlab.annotators.prompts import spoken
from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind
from cbmlab.console import say
from cbmlab.data.dataset import content_hash
from cbmlab.encoders.checkpoints import find_checkpoint, identity, load_network, load_part
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, warn

Messages = list[dict[str, str]]

# Label-free CBM's three kinds of question, each with two worked examples.
_QUESTIONS = {
    "List the visible features that help most to recognise this in a picture: {}": {
        "zebra": [
            "black and white stripes",
            "a short upright mane",
            "a tufted tail",
            "dark muzzle",
        ],
        "violin": ["a curved wooden body", "four strings", "a scroll at the top", "f-shaped holes"],
    },
    "List what is often seen around this in a picture: {}": {
        "zebra": ["dry grass", "acacia trees", "a water hole"],
        "violin": ["a bow", "a music stand", "a hard case"],
    },
    "List broader categories for this: {}": {
        "zebra": ["hoofed mammal", "grazing animal"],
        "violin": ["string instrument", "wooden object"],
    },
}
_TEMPERATURE = 0.7
_READING = 2  # in the cache's recipe since cut replies are left out of it


@dataclass(frozen=True)
class Exchange:
    label: str
    messages: Messages
    seed: int
    reply: str

    @property
    def items(self) -> list[str]:
        """The listed phrases, without bullets, emphasis, or the explanation after a colon."""
        text = without_reasoning(self.reply)
        bullets = re.findall(r"(?m)^\s*(?:[-*•]|\d+[.)])\s+(.+)$", text)
        lines = bullets or [
            part
            for line in text.splitlines()
            if not line.rstrip().endswith(":")
            for part in line.split(",")
        ]
        phrases = (
            re.split(r":|\s[-\u2013\u2014]\s|\(|\|", re.sub(r'[*_`"]', "", line))[0]
            for line in lines
        )
        return [
            " ".join(phrase.lower().strip(" .,;").split())
            for phrase in phrases
            if re.search(r"[^\W\d]", phrase)
        ]


class LocalWriter:
    def __init__(self, model: str, compute: Compute) -> None:
        self.hardware = compute.hardware()
        self.checkpoint = find_checkpoint(model)
        self.identity: Mapping[str, Any] = identity(self.checkpoint, self.hardware)
        self.recipe = self.identity

    def write(self, messages: Messages, seed: int, max_tokens: int) -> str:
        import torch

        if not self._tokenizer.chat_template:
            raise InputError(
                f"'{self.checkpoint.name}' has no chat template. Use an instruct model."
            )
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        inputs = self._tokenizer(
            with_reasoning_closed(prompt), add_special_tokens=False, return_tensors="pt"
        ).to(self.hardware.device)
        network = self._network
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            ids = network.generate(
                **inputs, max_new_tokens=max_tokens, do_sample=True, temperature=_TEMPERATURE
            )
        new = ids[0, inputs["input_ids"].shape[1] :]
        text = decoded(self._tokenizer, new)
        return text if len(new) < max_tokens else text.rpartition("\n")[0]  # the last line is cut

    @cached_property
    def _network(self) -> Any:
        return load_network("AutoModelForCausalLM", self.checkpoint, self.hardware)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_part("AutoTokenizer", self.checkpoint)


class ServerWriter:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.identity: Mapping[str, Any] = server.identity
        self.recipe: Mapping[str, Any] = server.recipe

    def write(self, messages: Messages, seed: int, max_tokens: int) -> str:
        try:
            reply = self.server.complete(
                messages, temperature=_TEMPERATURE, seed=seed, max_tokens=max_tokens
            )
        except (Unavailable, Refused) as error:
            raise InputError(f"Stopped, because {error}. Finished replies are kept.") from None
        self.server.warn_of_changes()
        return "" if reply.is_cut else reply.text  # it may be reasoning, with no tag to say so


def generate(
    writer: LocalWriter | ServerWriter,
    classes: Sequence[str],
    domain: str | None,
    *,
    samples: int,
    max_tokens: int,
    seed: int,
) -> list[Exchange]:
    """Every question about every class, `samples` times. Replies are cached as they come."""
    asked = {}
    for label in classes:
        subject = spoken(label) + (f" ({domain})" if domain else "")
        for question, examples in _QUESTIONS.items():
            messages = _conversation(question, examples, subject)
            for sample in range(samples):
                key = content_hash(label, messages, seed, sample)
                asked[key] = label, messages, int(key[:7], 16)
    recipe = {"input": "brainstorm", "max_tokens": max_tokens, **writer.recipe}
    cache = VectorCache({**recipe, "reading": _READING}, Kind.ANSWERS)
    keys = list(asked)
    if (earlier := VectorCache(recipe, Kind.ANSWERS)).path.exists():
        replies = earlier.read_bytes(set(keys) - cache.read_bytes(keys).keys()).items()
        cache.write_bytes({k: r for k, r in replies if _is_whole_list(r.decode(), max_tokens)})

    def announce(missing: list[int]) -> None:
        say(f"This job needs {len(keys):,} queries: {len(keys) - len(missing):,} cached.")

    def write(places: list[int]) -> list[bytes]:
        replies = (writer.write(*asked[keys[place]][1:], max_tokens) for place in places)
        return [reply.encode() if without_reasoning(reply) else b"" for reply in replies]

    found = dict(cache.stream_bytes(keys, write, before=announce, task="Asking for concepts"))
    if 0 < (empty := sum(not reply for reply in found.values())) < len(keys):
        warn(f"{empty} of {len(keys)} replies were empty or cut off. Try a larger max_tokens.")
    return [Exchange(*asked[key], found[place].decode()) for place, key in enumerate(keys)]


def _is_whole_list(reply: str, max_tokens: int) -> bool:
    """Whether a reply is a list like the examples', and too short to have been cut."""
    lines = without_reasoning(reply).splitlines()
    is_list = bool(lines) and all(line.startswith("- ") for line in lines)
    return is_list and len(reply) < 2 * max_tokens  # a token has about four characters


def _conversation(question: str, examples: Mapping[str, list[str]], subject: str) -> Messages:
    messages = []
    for example, items in examples.items():
        messages.append({"role": "user", "content": question.format(example)})
        messages.append({"role": "assistant", "content": "\n".join(f"- {item}" for item in items)})
    return [*messages, {"role": "user", "content": question.format(subject)}]
