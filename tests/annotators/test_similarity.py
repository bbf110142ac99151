import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from transformers import AutoModel, AutoProcessor

import cbmlab
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.encoders.hardware import as_compute


def own_cosines(folder, images, texts, **padding):
    """From the model's own forward pass."""
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    inputs = processor(
        text=texts, images=[image.load() for image in images], return_tensors="pt", **padding
    )
    with torch.no_grad():
        output = model(**inputs)
    return (output.image_embeds @ output.text_embeds.T).numpy()


def test_clip_gives_its_own_cosines(squares, tiny_clip):
    data = cbmlab.load_dataset(squares, limit=6)
    expected = own_cosines(tiny_clip, data.images, list(data.vocabulary.names), padding=True)
    np.testing.assert_allclose(cbmlab.annotate(data, model=tiny_clip).scores, expected, atol=0.02)


def test_real_siglip_sees_the_scenes():
    names = ["red object", "cube shaped object", "sphere shaped object", "pill shaped object"]
    data = cbmlab.load_dataset("shapes", limit=24, concepts=names)
    scores = cbmlab.annotate(data, "similarity").scores
    assert roc_auc_score(data.truth, scores) > 0.8
    folder = open_encoder(DEFAULT_MODEL, as_compute()).checkpoint.folder
    expected = own_cosines(folder, data.images[:2], names, padding="max_length")
    np.testing.assert_allclose(scores[:2], expected, atol=0.005)


def test_siglip_ignores_case_hyphens_and_the_other_texts(monkeypatch, tmp_path):
    encoder = open_encoder(DEFAULT_MODEL, as_compute())
    (alone,) = encoder.embed_texts(["red wing"])
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path))
    together = encoder.embed_texts(["Red-Wing", "a far longer text than the first one is"])
    assert np.corrcoef(alone, together[0])[0, 1] > 0.9995


def test_a_long_prompt_is_refused_before_any_image(squares, tiny_clip, tasks):
    with pytest.warns(match="no truth"):
        data = cbmlab.load_dataset(squares, concepts=["very " * 30 + "long"])
    with pytest.raises(cbmlab.InputError, match="'very very.*reads at most 77"):
        cbmlab.annotate(data, model=tiny_clip)
    assert ("Encoding images", 120) not in tasks


def test_templates_phrasings_and_contrasts(squares, tiny_clip):
    (squares.parent / "list.csv").write_text(
        "name,prompt,contrast\nbright,lit|sunny,\ncolour: red,red,grey\n"
    )
    data = cbmlab.load_dataset(squares, concepts=squares.parent / "list.csv", limit=30)
    found = cbmlab.annotate(
        data, model=tiny_clip, templates=["a {}", "the {concept}"], contrast="no {concept}"
    )
    encoder = open_encoder(tiny_clip, as_compute())

    def cosines(*texts):
        return (
            normalize(encoder.embed(data.images))
            @ normalize(normalize(encoder.embed_texts(texts)).mean(axis=0, keepdims=True))[0]
        )

    bright = cosines("a lit", "a sunny", "the lit", "the sunny") - cosines("no lit", "no sunny")
    np.testing.assert_allclose(
        found.scores.T, [bright, cosines("a red", "the red") - cosines("grey")], atol=1e-5
    )
    found.save(squares.parent / "a.csv")
    labo = cbmlab.train(data, "labo", annotations=squares.parent / "a.csv", epochs=1)
    np.testing.assert_allclose(labo.concepts(data), found.scores, atol=1e-6)


def test_a_template_needs_a_place_for_the_concept(squares, tiny_clip):
    for template, cause in (("a photo", "has no {concept}"), ("{concept} {size}", "has {size}")):
        with pytest.raises(cbmlab.InputError, match=cause):
            cbmlab.annotate(cbmlab.load_dataset(squares), model=tiny_clip, templates=template)
