"""Random-weight instances of real model classes, small enough to build in a test."""

import string

_LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def letter_tokenizer(length):
    """CLIP's tokenizer with a token for each letter, and the text config that goes with it."""
    from transformers import CLIPTokenizer

    letters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    vocab = {token: index for index, token in enumerate(tokens)}
    config = {
        **_LAYERS,
        "vocab_size": len(vocab),
        "max_position_embeddings": length,
        "bos_token_id": len(vocab) - 2,
        "eos_token_id": len(vocab) - 1,
        "pad_token_id": len(vocab) - 1,
    }
    return CLIPTokenizer(vocab=vocab, merges=[], model_max_length=length), config


def save_clip(folder, seed=0):
    import torch
    from transformers import CLIPConfig, CLIPImageProcessorPil, CLIPModel

    torch.manual_seed(seed)
    tokenizer, text = letter_tokenizer(77)
    vision = {**_LAYERS, "image_size": 32, "patch_size": 16}
    config = CLIPConfig(text_config=text, vision_config=vision, projection_dim=16)
    processor = CLIPImageProcessorPil(
        size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}
    )
    return _saved(folder, CLIPModel(config), tokenizer, processor)


def save_vit_classifier(folder):
    import torch
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessorPil

    torch.manual_seed(0)
    model = ViTForImageClassification(ViTConfig(**_LAYERS, image_size=32, patch_size=16))
    return _saved(folder, model, ViTImageProcessorPil(size={"height": 32, "width": 32}))


def _saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder
