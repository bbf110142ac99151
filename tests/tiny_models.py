"""Random-weight instances of real model classes, small enough to build in a test."""

import json
import string

from tests.reviews import WORDS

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


def save_dinov2(folder):
    """With a grid of 8 by 8 patches, which is enough to point with."""
    import torch
    from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "mlp_ratio": 1, "num_hidden_layers": 4, "num_attention_heads": 2}
    model = Dinov2Model(Dinov2Config(**sizes, image_size=32, patch_size=4))
    processor = BitImageProcessorPil(
        size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}
    )
    return _saved(folder, model, processor)


def save_resnet(folder):
    import torch
    from transformers import ConvNextImageProcessorPil, ResNetConfig, ResNetModel

    torch.manual_seed(0)
    config = ResNetConfig(layer_type="basic", embedding_size=8, hidden_sizes=[8, 16], depths=[2, 2])
    processor = ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=1.0)
    return _saved(folder, ResNetModel(config), processor)


def _saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def save_owl(folder, version):
    import torch
    import transformers

    torch.manual_seed(0)
    name = {1: "OwlViT", 2: "Owlv2"}[version]
    tokenizer, text = letter_tokenizer(16)
    vision = {**_LAYERS, "image_size": 64, "patch_size": 16}
    config = getattr(transformers, f"{name}Config")(
        text_config=text, vision_config=vision, projection_dim=32
    )
    model = getattr(transformers, f"{name}ForObjectDetection")(config)
    for head in (model.class_head, model.box_head):  # as built, their outputs saturate
        for parameter in head.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    processor = getattr(transformers, f"{name}ImageProcessorPil")(size={"height": 64, "width": 64})
    return _saved(folder, model, tokenizer, processor)


def save_grounding_dino(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    # The model looks for its special tokens, the full stop and the question mark by BERT's ids.
    tokens = [f"[unused{index}]" for index in range(1030)]
    for index, token in {
        0: "[PAD]",
        100: "[UNK]",
        101: "[CLS]",
        102: "[SEP]",
        103: "[MASK]",
    }.items():
        tokens[index] = token
    tokens[1012], tokens[1029] = ".", "?"
    tokens += ["red", "wing", "tail", "long", "beak", "warm", "cool", *string.digits]
    tokens += [f"##{digit}" for digit in string.digits]
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
    )
    sizes = {
        f"{part}_{what}": size
        for part in ("encoder", "decoder")
        for what, size in (("layers", 2), ("ffn_dim", 32), ("attention_heads", 2))
    }
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone,
        text_config={"model_type": "bert", "vocab_size": len(tokens), **_LAYERS},
        d_model=32,
        num_queries=10,
        **sizes,
    )
    return _saved(
        folder,
        transformers.GroundingDinoForObjectDetection(config),
        transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}),
        transformers.GroundingDinoImageProcessorPil(
            size={"shortest_edge": 96, "longest_edge": 192}
        ),
    )


def save_sentence_bert(folder, pools=("mean_tokens",), is_unit=True):
    """In the layout of sentence-transformers. It reads 24 tokens at once."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    tokenizer = BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    model = BertModel(BertConfig(**_LAYERS, vocab_size=len(tokens), max_position_embeddings=32))
    _saved(folder, model, tokenizer)
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    flags = {"pooling_mode_mean_tokens": False} | {f"pooling_mode_{pool}": True for pool in pools}
    files = {
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(list(modules.items())[: 2 + is_unit])
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, **flags},
        "sentence_bert_config.json": {"max_seq_length": 24, "do_lower_case": False},
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
