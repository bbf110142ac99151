"""Telling a model's answer from the reasoning that it writes first."""

import re
from typing import Any

_NAME = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_START = re.compile(rf"[<◁]{_NAME}[>▷]|\[THINK\]")
_END = re.compile(rf"[<◁]/{_NAME}[>▷]|\[/THINK\]")


def end_of_reasoning(text: str) -> int:
    """Where the last closing tag ends, or 0. The opening tag is often in the prompt."""
    return max((tag.end() for tag in _END.finditer(text)), default=0)


def without_reasoning(text: str) -> str:
    """What follows the last closing tag; nothing, if the reasoning never ends."""
    rest = text[end_of_reasoning(text) :]
    return "" if _START.search(rest) else rest.strip()


def has_untagged_start(text: str) -> bool:
    """Whether the text holds reasoning that only its closing tag gives away."""
    return len(_END.findall(text)) > len(_START.findall(text))


def with_reasoning_closed(prompt: str) -> str:
    """Some chat templates open the reasoning. With it closed, the next token starts the answer."""
    return f"{prompt}\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt


def decoded(tokenizer: Any, ids: Any) -> str:
    """Without special tokens, but for the tags of reasoning."""
    dropped = {
        index
        for index, token in tokenizer.added_tokens_decoder.items()
        if token.special and not (_START.match(token.content) or _END.match(token.content))
    }
    return tokenizer.decode([index for index in ids.tolist() if index not in dropped])
