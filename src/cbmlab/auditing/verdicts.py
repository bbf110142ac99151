"""The verdicts, and the one function that decides them from what the checks found."""

from collections.abc import Iterable

from cbmlab.auditing.findings import Finding

# Best first.
VERDICTS = {
    "keep": "read from the image, accurate, and with no leak that matters",
    "leaky": "read from the image, but the score also carries the class",
    "unproven": "this data cannot show whether it is read accurately",
    "too few labels": "too few test images have it, or lack it",
    "not local": "fails: it is read from other parts of the image",
    "unseen": "fails: the class, a subgroup or another concept gives it away",
    "unreliable": "fails: it is too often wrong",
    "inverted": "fails: it scores higher where the concept is absent",
}
SOUND = ("keep", "leaky")
UNSETTLED = ("unproven", "too few labels")  # not shown either way
FAILED = ("not local", "unseen", "unreliable", "inverted")  # shown to fail
TRUST = {"keep": "yes", "leaky": "partly"}
TRUST |= dict.fromkeys(UNSETTLED, "unknown") | dict.fromkeys(FAILED, "no")
RELIABLE_FROM = 0.75
FEW_TEST_ROWS = 200

# From a finding's code to the verdict that it gives its concept. The first that applies decides.
RULES = {
    "readers_cannot_agree": "unproven",
    "runs_backwards": "inverted",
    "auc_at_chance": "unreliable",
    "auc_too_low": "unreliable",
    "follows_rival": "unseen",
    "follows_class": "unseen",
    "fails_edits": "unseen",
    "fails_in_subgroup": "unreliable",
    "follows_class_in_subgroup": "unseen",
    "reads_elsewhere": "not local",
    "too_few_labels": "too few labels",
    "no_fold_has_both": "too few labels",
    "vector_score": None,
    "auc_inconclusive": "unproven",
    "may_match_reader": "unproven",
    "edits_unclear": "unproven",
    "rival_never_differs": "unproven",
    "follows_rival_more": "unproven",
    "may_follow_rival": "unproven",
    "sight_needs_labels": "unproven",
    "mixture_untestable": "unproven",
    "auc_may_be_luck": "unproven",
    "no_exceptions": "unproven",
    "may_mix_classes": "unproven",
    "few_exceptions": "unproven",
    "score_encodes_class": "leaky",
    "head_uses_leak": "leaky",
    "seen_as_by_a_reader": "keep",
    "follows_edits": "keep",
    "seen": "keep",
}


def decide(findings: Iterable[Finding]) -> dict[str, tuple[str | None, Finding]]:
    """By concept: its verdict, and the finding that is the reason for it."""
    order = list(RULES)
    grounds = sorted((f for f in findings if f.code in RULES), key=lambda f: order.index(f.code))
    decided: dict[str, tuple[str | None, Finding]] = {}
    for finding in grounds:
        for concept in finding.concepts:
            decided.setdefault(concept, (RULES[finding.code], finding))
    return decided
