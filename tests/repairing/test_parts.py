from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab import InputError
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.patches import open_patch_encoder
from cbmlab.models.local.part_readout import fit_part_readout
from cbmlab.repairing.correction import correct
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.solvers.linear import Linear
from tests.repairing.sheets import ids_on

SITES = 10 + np.arange(8 * 2 * 10).reshape(8, 2, 10)


@pytest.fixture
def world():
    """The concept shows at the third of eight sites, and the class everywhere."""
    rng = np.random.default_rng(0)
    classes = np.arange(600) % 2
    features = rng.normal(size=(600, SITES.max() + 1))
    truth = 1.0 * (features[:, SITES[2, 0, :1]] + classes[:, None] > 0.5)
    features += classes[:, None]
    return FeatureSpace(features, classes, np.arange(600) < 500, SITES), truth


def corrected(space, truth, **options):
    labels = np.where(np.arange(600)[:, None] < 60, truth, np.nan)
    useless = Linear.without_bias(np.eye(1, SITES.max() + 1))
    return correct(space, labels, useless, [], **options).extractor


def test_a_few_labels_find_the_part_that_shows_a_concept(world):
    space, truth = world
    rows = np.arange(60, 600, 2)  # of one class

    def within_class(space, taught):
        return roc_auc_score(truth[rows], corrected(space, taught)(space.features[rows]))

    assert within_class(space, truth) > 0.9 > 0.8 > within_class(replace(space, sites=None), truth)
    assert within_class(space, np.roll(truth, 2)) == pytest.approx(0.5, abs=0.15)


def test_a_local_concept_depends_on_its_site_alone(world):
    space, truth = world
    changed = np.random.default_rng(1).normal(size=space.features.shape)
    changed[:, SITES[2]] = space.features[:, SITES[2]]
    for is_local in (True, False):
        extractor = corrected(space, truth, sites={0: 2}, is_local=is_local)
        assert np.allclose(extractor(changed), extractor(space.features)) == is_local


def test_the_parts_ignore_the_order_of_the_images(roaming, tiny_dinov2):
    encoder = open_patch_encoder(tiny_dinov2, as_compute("cpu"))
    images = roaming.images[:20]
    one, other = (fit_part_readout(encoder, own, None) for own in (images, images[::-1]))
    np.testing.assert_allclose(one(encoder, images), other(encoder, images), atol=1e-5)


def test_a_round_asks_for_marks_and_the_next_reads_at_them(
    roaming, tiny_clip, tiny_dinov2, tmp_path
):
    def repair(data, budget, **more):
        given = {"model": tiny_clip, "backbone": tiny_dinov2, "images": False}
        return cbmlab.repair(data, budget, tmp_path, **given | more)

    unmarked = replace(roaming, regions=None)
    first = repair(unmarked, 30, marks=5)
    assert first.marking_page == first.page.with_name("marking.html")
    table = pd.read_csv(roaming.source).set_index("image")
    table.loc[ids_on(first.sheet)].to_csv(answers := tmp_path / "mine.csv")
    local = {"labels": answers, "options": {"local": True}}
    with pytest.raises(InputError, match="Give marks with --regions"):
        repair(unmarked, 0, **local)

    second = repair(roaming, 0, **local)
    assert second.summary.loc["repaired", "auc_c"] > 0.95
    assert pd.read_csv(tmp_path / "standing.csv")["verdict"].tolist() == list(
        second.standing["verdict"]
    )
    model = cbmlab.load_model(tmp_path / "repaired/model")
    assert set(model.explain(roaming.images[0]).places["region"]) == {"head", "wing"}
