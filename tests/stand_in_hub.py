"""Repositories of tiny models, served in place of Hugging Face's. Other names reach it."""

import json
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

from tests import tiny_models


class StandInHub:
    def __init__(self, folder, monkeypatch):
        import huggingface_hub

        self.folder, self.repositories, self.fetched = folder, {}, []
        self.error = None
        self._real = huggingface_hub.snapshot_download, huggingface_hub.try_to_load_from_cache
        self._real_tree = huggingface_hub.get_cached_repo_tree
        monkeypatch.setattr(huggingface_hub, "get_cached_repo_tree", self._tree)
        monkeypatch.setattr(huggingface_hub, "snapshot_download", self._download)
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", self._cached)

    def snapshot(self, name):
        return self.folder / "snapshots" / name / "commit"

    def add_openai_clip(self, name):
        """With only pickled weights, and its settings as transformers wrote them in 2021."""
        import torch
        from safetensors.torch import load_file

        folder = self.repositories[name] = tiny_models.save_clip(self.folder / name)
        weights = load_file(folder / "model.safetensors")
        weights["text_model.embeddings.position_ids"] = torch.arange(77)[None]
        torch.save(weights, folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()
        (folder / "flax_model.msgpack").write_bytes(b"for another framework")
        (folder / "merges.txt").write_text("#version: 0.2\n")
        vocab = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
        (folder / "vocab.json").write_text(json.dumps(vocab))
        old = {"feature_extractor_type": "CLIPFeatureExtractor", "size": 32, "crop_size": 32}
        (folder / "preprocessor_config.json").write_text(json.dumps(old))
        return folder

    def add_grounding_dino(self, name):
        folder = self.repositories[name] = tiny_models.save_grounding_dino(self.folder / name)
        (folder / "pytorch_model.bin").write_bytes(b"the same weights again")

    def _download(self, name, revision, allow_patterns):
        if name not in self.repositories:
            return self._real[0](name, revision=revision, allow_patterns=allow_patterns)
        if self.error:
            raise self.error
        self.snapshot(name).mkdir(parents=True, exist_ok=True)
        for file in self.repositories[name].iterdir():
            is_wanted = any(fnmatch(file.name, pattern) for pattern in allow_patterns)
            if is_wanted and not (self.snapshot(name) / file.name).exists():
                shutil.copy(file, self.snapshot(name))
                self.fetched.append(file.name)
        return self.snapshot(name)

    def _tree(self, name, revision):
        if name not in self.repositories:
            return self._real_tree(name, revision=revision)
        return [SimpleNamespace(path=file.name) for file in self.repositories[name].iterdir()]

    def _cached(self, name, file, revision):
        if name not in self.repositories:
            return self._real[1](name, file, revision=revision)
        return str(path) if (path := self.snapshot(name) / file).exists() else None
