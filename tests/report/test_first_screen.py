"""One screen, one verdict, and what goes into a paper."""

import json
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_curve

import cbmlab
from cbmlab import console
from cbmlab.auditing.verdicts import FAILED, UNSETTLED, VERDICTS
from cbmlab.metrics.diagnostic import roc_points
from cbmlab.metrics.f1_y import f1_influences
from cbmlab.metrics.intervals import bootstrap_draws
from cbmlab.report.concept_figure import VERDICT_LOOKS
from tests.screens import check_fits_one_screen
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def troubled(seed=0):
    """A model with concepts of most verdicts, whose head depends on their leaks."""
    data = simulate(900, 8, leak=0.5, seed=seed)
    honest = simulate(900, 8, signal=3, seed=seed).scores
    data.scores[:, :2] = honest[:, :2]
    data.scores[:, 2] = -honest[:, 2]
    data.scores[:, 3] = simulate(900, 8, signal=0, seed=seed).scores[:, 3]
    data.scores[:, 4] = simulate(900, 8, signal=0.9, seed=seed).scores[:, 4]
    data.truth[:, 5] = np.arange(900) % 150 == 0
    head = LogisticRegression().fit(data.scores[data.train], data.labels[data.train])
    return cbmlab.audit(
        *data.arrays,
        names=[f"{j}% of a_rather long finding & its many, many words" for j in range(8)],
        split=data.split,
        weights=head.coef_,
        bias=head.intercept_,
        probabilities=softmax(head.decision_function(data.scores), axis=1),
        positive=1,
        by=np.arange(900) % 2,
    )


@pytest.fixture(scope="module")
def result():
    return troubled()


def test_one_model_and_three_fit_one_screen(result):
    check_fits_one_screen(str(result), 150)
    three = cbmlab.compare(
        {f"model number {seed}": troubled(seed) for seed in (1, 2)} | {"a": result}
    )
    check_fits_one_screen(str(three), 250)
    assert len(result.describe().split()) > 3 * len(str(result).split())


def test_the_harm_of_corrections_comes_first_and_is_in_the_results(result, tmp_path):
    result.save(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    worst = summary["findings"]["model"]["worst"][0]
    assert worst.startswith("An expert's corrections do harm")
    assert worst in summary["paragraphs"]["results"]
    assert worst in " ".join(str(result).split())


def test_the_papers_metrics_stand_only_under_their_heading(result, tmp_path, open_page):
    jargon = re.compile(r"\b(LEAK|DIS|OIS|A?NEC)\b")
    assert not jargon.search(str(result))
    page = open_page(result.save(tmp_path))
    assert len(set(jargon.findall(page.inner_text("#published")))) == 5
    page.evaluate("for (const id of ['published', 'paper']) document.getElementById(id).remove()")
    assert not jargon.search(page.inner_text("main"))


def test_the_page_opens_on_every_concept_and_folds_the_rest(result, tmp_path, open_page):
    page = open_page(result.save(tmp_path), unfolded=False)
    assert page.locator(".concept:visible").count() == 8
    assert page.locator(".concept .floor").count() == 8
    assert not page.locator("#summary").is_visible()
    page.locator(".concept").last.click()
    assert page.locator("#concepts tbody tr:visible").count() == 1
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#summary").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_not_shown_and_failed_share_no_word_and_no_colour():
    assert len({look.colour for look in VERDICT_LOOKS.values()}) == len(VERDICTS)
    assert all("fails" in VERDICTS[verdict] for verdict in FAILED)
    assert not any("fail" in VERDICTS[verdict] for verdict in UNSETTLED)


def test_the_methods_rule_gives_the_counts_of_the_results(result, tmp_path):
    result.save(tmp_path)
    c = pd.read_csv(tmp_path / "concepts.csv")
    enough = np.minimum(c.positives, c.negatives) >= 10
    seen = (c.within_class_auc >= 0.6) & (c.within_class_low > 0.5) & (c.within_class_p <= 0.025)
    refuted = (c.retest_high < 0.6) & (c.failed_retest != "class mixture")
    used = (c.leak_use.sum() >= 0.05) & (c.leak_use >= c.leak_use.mean() / 4)
    rules = {
        "too few labels": ~enough,
        "inverted": (c.auc < 0.4) & (c.auc_high < 0.5),
        "unreliable": (c.auc_high < 0.75) | (c.worse_subgroup_auc < 0.75),
        "unseen": (c.within_class_high < 0.6) | refuted | (c.worse_subgroup_within_class_auc < 0.6),
        "unproven": ~(seen & c.failed_retest.isna() & (c.auc >= 0.75) & (c.auc_low > 0.5)),
        "leaky": (c.leak_q <= 0.05) & ((c.leak_size >= 0.14) | used),
    }
    verdicts = pd.Series(np.select(list(rules.values()), list(rules), "keep"))
    assert verdicts.tolist() == c["verdict"].tolist()
    assert verdicts.nunique() >= 6
    paragraphs = json.loads((tmp_path / "summary.json").read_text())["paragraphs"]
    for verdict, count in verdicts.value_counts().items():
        assert f"{count} '{verdict}'" in paragraphs["results"]
        assert f"'{verdict}'" in paragraphs["methods"]
    assert "Locality" not in paragraphs["methods"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_table_compiles_alone_and_in_a_paper(result, tmp_path):
    cbmlab.compare({"ours & 5% of $x_1$": result, "theirs": result}).save(tmp_path)
    paper = r"\documentclass{article}\begin{document}\input{table}\typeout{went on}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    for name in ("table.tex", "paper.tex"):
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", name]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
        )
        assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout
    assert "went on" in done.stdout
    low, high = result.intervals.loc[("model", "auc_c")]
    assert f"{low:.2f}--{high:.2f}" in result.to_latex()


def test_figures_have_bands_and_whole_axes_and_can_be_restyled(result, tmp_path):
    figures = result.figures
    for name in ("roc", "interventions", "sparsity-path", "leakage-gaps"):
        assert any("Poly" in type(drawn).__name__ for drawn in figures[name].axes[0].collections)
    assert figures["interventions"].axes[0].get_ylim()[0] == 0
    figures["concepts"].axes[0].set_xlabel("My own words")
    result.save(tmp_path)
    assert "My own words" in (tmp_path / "figures/concepts.svg").read_text()


def test_the_bands_match_scikit_learn_and_a_bootstrap():
    data = simulate(500)
    draws = bootstrap_draws(500, None, 0)
    f1s = [
        f1_score(data.labels, data.predictions, average="macro", sample_weight=d)
        for d in draws.T[:200]
    ]
    error = np.linalg.norm(f1_influences(data.labels, data.predictions))
    assert error == pytest.approx(np.std(f1s), rel=0.15)
    has_it = data.truth[:150, 0] == 1
    scores = data.scores[:150, 0].round(1)
    curve = roc_points(scores, has_it, draws[:150])
    alarms, found, _ = roc_curve(has_it, scores, drop_intermediate=False)
    np.testing.assert_allclose(curve[["specificity", "sensitivity"]].T, [1 - alarms, found])
    assert ((curve["low"] <= found) & (found <= curve["high"] + 1e-9)).all()


def test_a_long_command_is_broken_where_a_shell_joins_it_again():
    words = ["cbmlab", "run", "Crohn's scans/all of them.csv", *["--option", "lam=0.001 x"] * 8]
    broken = console.over_lines(console.command_line(words), "    ")
    assert max(map(len, broken.splitlines())) <= 80
    assert shlex.split(broken.replace("\\\n", "")) == words
