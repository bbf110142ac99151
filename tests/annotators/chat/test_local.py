import transformers

from cbmlab.annotators.chat.local import _can_be_repeated


def test_questions_share_an_attention_cache_and_not_a_recurrent_one():
    configs = transformers.LlamaConfig(), transformers.Qwen3_5TextConfig()
    caches = (transformers.DynamicCache(config=config) for config in configs)
    assert list(map(_can_be_repeated, caches)) == [True, False]
