"""timm's plain ResNets, such as `timm/resnet18.a1_in1k`, as transformers' `ResNetModel`."""

import json
import re
from pathlib import Path
from typing import Any

MODEL_TYPE = "timm-resnet"
ARCHITECTURES = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
}
_PARTS = {
    "conv": "convolution",
    "bn": "normalization",
    "downsample.0": "convolution",
    "downsample.1": "normalization",
}


def load_resnet(folder: Path) -> Any:
    import torch
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetModel

    kind, depths = ARCHITECTURES[_config(folder)["architecture"]]
    widths = [width * (1 if kind == "basic" else 4) for width in (64, 128, 256, 512)]
    network = ResNetModel(ResNetConfig(layer_type=kind, depths=depths, hidden_sizes=widths))
    if (folder / "model.safetensors").exists():
        weights = load_file(folder / "model.safetensors")
    else:
        weights = torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
    try:
        network.load_state_dict(
            {_renamed(key): value for key, value in weights.items() if not key.startswith("fc.")}
        )
    except RuntimeError as error:
        raise ValueError("its weights don't fit the architecture in its config.json") from error
    return network


def load_processor(folder: Path, image_size: int | None) -> Any:
    from transformers import ConvNextImageProcessorPil

    trained = _config(folder).get("pretrained_cfg", {})
    return ConvNextImageProcessorPil(
        size={"shortest_edge": image_size or trained.get("input_size", [224])[-1]},
        crop_pct=trained.get("crop_pct", 0.95),
        image_mean=trained.get("mean", [0.485, 0.456, 0.406]),
        image_std=trained.get("std", [0.229, 0.224, 0.225]),
    )


def _config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def _renamed(key: str) -> str:
    if stem := re.fullmatch(r"(conv|bn)1\.(.+)", key):
        return f"embedder.embedder.{_PARTS[stem[1]]}.{stem[2]}"
    found = re.fullmatch(r"layer(\d)\.(\d+)\.(conv|bn|downsample\.[01])(\d?)\.(.+)", key)
    if found is None:
        return key
    stage, block, part, number, tensor = found.groups()
    place = f"layer.{int(number) - 1}" if number else "shortcut"
    return f"encoder.stages.{int(stage) - 1}.layers.{block}.{place}.{_PARTS[part]}.{tensor}"
