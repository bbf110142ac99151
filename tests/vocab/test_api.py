"""The filters use the real all-mpnet-base-v2 and SigLIP."""

import json

import pandas as pd
import pytest

import cbmlab
from cbmlab import cache
from cbmlab.annotators.chat.client import Server
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.sentences import open_sentence_encoder
from cbmlab.errors import CbmlabWarning
from cbmlab.vocab.api import ProposalOptions
from cbmlab.vocab.filter import cannot_be_seen, reasons_to_drop, text_likeness
from cbmlab.vocab.generate import Exchange, ServerWriter, generate
from tests.scripted_server import completion


@pytest.mark.parametrize(
    "reply",
    [
        "Here you go:\n1. **Red Wing**: it is red.\n2) long_beak\n".replace("_", " "),
        "<think>- hmm</think>- red wing (often)\n* Long beak - for fish",
        "Plan:\n1. Analyze the request\n2. Draft a list\n</think>\n- red wing\n- long beak",
        "[THINK]- hmm[/THINK]- red wing\n- long beak",
        "Features:\nred wing, long beak.",
    ],
)
def test_lists_as_models_write_them(reply):
    assert Exchange("x", [], 0, reply).items == ["red wing", "long beak"]


def proposed(server, **options):
    writer = ServerWriter(Server("m", ProposalOptions(base_url=server.url, **options)))
    exchanges = generate(writer, ["owl"], None, samples=1, max_tokens=96, seed=0)
    return [item for exchange in exchanges for item in exchange.items]


def test_reasoning_that_was_cut_off_proposes_nothing_and_gets_more_room(server):
    def script(request):
        if request.body["max_tokens"] < 500:
            return completion("1. Analyze the request\n2. Draft", ending="length")
        return completion("1. Analyze the request\n</think>\n- red wing")

    server.script = script
    assert proposed(server, max_tokens=96) == []
    with pytest.warns(CbmlabWarning, match="up to 2,048 tokens"):
        assert proposed(server) == ["red wing"] * 3


def test_of_replies_cached_with_no_record_of_cuts_only_whole_lists_are_kept(server, monkeypatch):
    replies = iter(
        ["- round face", "1. Analyze the request\n2. Draft", "- tall tree\n" * 30 + "- ta"]
    )
    server.script = lambda _: completion(next(replies, "- new"))
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "cbmlab.vocab.generate.VectorCache",
            lambda recipe, _: cache.VectorCache(
                {k: v for k, v in recipe.items() if k != "reading"}
            ),
        )
        assert "analyze the request" in proposed(server)
    assert proposed(server) == ["round face", "new", "new"]


def test_the_list_is_filtered_flagged_saved_and_usable(command, server, tmp_path):
    lists = {
        "red pill": [
            "a red pill",
            "rounded ends",
            "a loud, harsh cry",
            "a glossy red capsule lying on its side",
        ],
        "other": ["a cube", "the cube", "rounded ends", "a snowy mountain village"],
    }

    def script(request):
        subject = request.body["messages"][-1]["content"].split(": ")[-1]
        return completion("\n".join(f"- {name}" for name in lists[subject]))

    server.script, out = script, tmp_path / "list.csv"
    arguments = [
        "vocab",
        "shapes",
        "--limit",
        12,
        "--base-url",
        server.url,
        "--model",
        "m",
        "--out",
        out,
        "--option",
        'extra_body={"key": "made-up"}',
    ]
    assert command(*arguments)[0] == 0
    kept = pd.read_csv(out, index_col="name").fillna("")
    dropped = pd.read_csv(tmp_path / "list.dropped.csv", index_col="name")["reason"]
    assert kept.at["rounded ends", "classes"] == "other | red pill"
    assert "not visual" in kept.at["a loud, harsh cry", "flags"]
    assert kept.at["a snowy mountain village", "flags"] == "never fires"
    assert kept.filter(like="cube", axis=0)["flags"].tolist() == [""]
    assert sorted(reason.split(" '")[0] for reason in dropped) == [
        "longer than 30 characters",
        "the name of the class",
        "too like",
    ]
    assert "made-up" not in (tmp_path / "list.provenance.json").read_text()
    exchanges = json.loads((tmp_path / "list.provenance.json").read_text())["provenance"][
        "exchanges"
    ]
    assert (len(exchanges), exchanges[0]["reply"][:8]) == (12, "- a cube")
    with pytest.warns(CbmlabWarning, match="no truth") as caught:
        assert cbmlab.load_dataset("shapes", concepts=out).vocabulary.names == tuple(kept.index)
    assert len(caught) == 1

    out.write_text("my edits")
    assert command(*arguments)[0] == 0
    assert (len(server.requests), (tmp_path / "list.previous-1.csv").read_text()) == (
        12,
        "my edits",
    )


def test_the_papers_invalid_concepts_are_flagged_and_its_bird_attributes_are_not():
    sentences = open_sentence_encoder("sentence-transformers/all-mpnet-base-v2", as_compute())
    unseen = ["a Mohs hardness of 10", "loud, rasping voice", "song is a trill", "a loud caw"]
    seen = ["dagger beak", "brown wing", "striped breast", "notched tail", "black eye", "grey leg"]
    assert cannot_be_seen(unseen + seen, sentences).tolist() == [True] * 4 + [False] * 6
    likeness = text_likeness(sentences, open_encoder(DEFAULT_MODEL, as_compute()))
    assert list(reasons_to_drop(["albatrosses", *seen], ["albatross"], likeness)) == ["albatrosses"]


def test_a_real_language_model(squares, tiny_clip):
    table = pd.read_csv(squares)
    table.assign(label=table["label"].map({"warm": "tomato", "cool": "peacock"})).to_csv(squares)
    options = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "samples": 1, "max_tokens": 20}
    proposal = cbmlab.propose_concepts(
        cbmlab.load_dataset(squares, limit=6), similarity_model=tiny_clip, **options
    )
    assert {"tomato", "peacock"} <= set(pd.concat([proposal.concepts, proposal.dropped])["classes"])
    assert len(proposal.concepts) >= 2


def test_empty_replies_stop_with_the_cause_and_are_not_cached(server, squares, tiny_clip):
    server.script = lambda _: completion("")
    for _ in range(2):
        with pytest.raises(cbmlab.InputError, match="No usable concept came from 'm'"):
            cbmlab.propose_concepts(
                cbmlab.load_dataset(squares),
                base_url=server.url,
                model="m",
                similarity_model=tiny_clip,
            )
    assert len(server.requests) == 24
