"""The prose of findings. Other tests check their codes and values."""

import numpy as np
import pytest

import cbmlab
from cbmlab.auditing.checks.registry import worded
from cbmlab.auditing.findings import note
from tests.simulated import simulate

COLUMNS = {"auc": 0.9, "auc_low": 0.6, "auc_high": 0.85, "within_class_auc": 0.7}
RIVAL = {"rivals": ["site"], "rival_auc": 0.5999, "rival_interval": [0.4, 0.7], "more": 1}
NEEDED = {"more": 8, "rate": 0.1, "rows": 80, "classes": ["0"], "noun": "test image"}
GAP = {"concept": "", "metric": "recall: ill", "value": 0, "others": 1}
LEAK = {"read": "scores", "size": 0.2, "p_value": 0.005}
CONTRARY = {"favoured": "ill", "in_class": 8, "having": 10, "share_of_others": 0.2}


@pytest.mark.parametrize(
    ("code", "values", "words"),
    [
        ("auc_inconclusive", {"auc": 0.7496, "bar": 0.75}, "AUC, 0.749, is under the 0.75"),
        ("follows_rival", RIVAL, "to following 'site'"),
        ("may_follow_rival", RIVAL, "0.599, between 0.40 and 0.70). To settle it, label about 1 "),
        ("rival_never_differs", RIVAL, "label about 1 more test image that do"),
        ("may_mix_classes", NEEDED | {"rival_auc": 0.5}, "also look like another class"),
        ("no_exceptions", NEEDED, "label about 80 more test images of '0'"),
        ("auc_may_be_luck", NEEDED | {"rate": 0.01}, "Only about 1 in 100 is an exception"),
        ("mean_includes_rare", {"auc": 1}, "1 concept with too few labels to judge"),
        ("class_leak", LEAK, "they explain 20% of it"),
        ("no_class_leak", LEAK, "No sizeable leak of the class into its scores"),
        ("miscalibrated", {"confidence": 0.9, "overconfidence": 0.2}, "are overconfident"),
        ("miscalibrated", {"confidence": 0.6, "overconfidence": -0.2}, "are underconfident"),
        (
            "missed_classes",
            {"classes": [["ill", 1, 2000]], "is_traded": False},
            "It mostly misses one class: it finds only 1 of 2,000 'ill'.",
        ),
        (
            "worse_in_subgroup",
            {"column": "age", "group": "old", "gaps": [GAP]},
            "where age is 'old': recall of ill 0.00, against 1.00 elsewhere",
        ),
        ("contrary_weights", CONTRARY, "'{x}' counts against 'ill', though 8 of the 10"),
        ("corrections_harm", {"measure": "F1", "fall": 0.3, "after": 0.5}, "by 0.30, to 0.50"),
        ("few_subjects", {"count": 8, "noun": "subject"}, "only 8 subjects"),
        ("dropped_concepts", {}, "dropped '{x}';"),
        ("warning", {"text": "{a} b"}, "{a} b"),
    ],
)
def test_a_sentence_gives_its_values(code, values, words):
    assert words in worded(note(code, ["{x}"], **values), **COLUMNS)


def test_the_headline_and_the_steps_agree_with_the_verdicts():
    data = simulate(600, 3)
    honest, blind = (
        " ".join(cbmlab.audit(scores, data.truth, data.labels, metrics=[]).describe().split())
        for scores in (data.scores, np.roll(data.scores, 1, axis=0))
    )
    assert "It sees 3 of its 3 concepts accurately, and those can be trusted." in honest
    assert "it fails to see any of its 3 concepts" in blind
    assert ("Every concept passed" in honest, "Every concept passed" in blind) == (True, False)
