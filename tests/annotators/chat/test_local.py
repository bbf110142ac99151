from types import SimpleNamespace

import numpy as np
import transformers

from cbmlab.annotators.chat.local import LocalChat, _can_be_repeated
from cbmlab.annotators.chat.reasoning import decoded, without_reasoning
from tests.tiny_models import letter_tokenizer


def test_questions_share_an_attention_cache_and_not_a_recurrent_one():
    configs = transformers.LlamaConfig(), transformers.Qwen3_5TextConfig()
    caches = (transformers.DynamicCache(config=config) for config in configs)
    assert list(map(_can_be_repeated, caches)) == [True, False]


def test_reasoning_that_a_template_opens_is_closed_before_the_first_token_is_read():
    templates = {"assistant\n<think>\n": True, "assistant\n<think>\n\n</think>\n\n": False}
    for ending, thinks in templates.items():
        chat = LocalChat.__new__(LocalChat)
        chat.processor = SimpleNamespace(apply_chat_template=lambda *_, text=ending, **__: text)
        assert chat.thinks_first == thinks
        assert chat.prompt(["Is it red?"]) == "assistant\n<think>\n\n</think>\n\n"


def test_tags_of_reasoning_are_decoded_even_where_they_are_special_tokens():
    tokenizer, _ = letter_tokenizer(32)
    tokenizer.add_special_tokens({"additional_special_tokens": ["</think>", "<end>"]})
    ids = tokenizer("no</think>y<end>", add_special_tokens=False).input_ids
    assert without_reasoning(decoded(tokenizer, np.array(ids))) == "y"
