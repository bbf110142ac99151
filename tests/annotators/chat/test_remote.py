import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

import cbmlab
from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from tests.scripted_server import completion, truthful

pytestmark = pytest.mark.filterwarnings("ignore:.*gives no probabilities")


def test_each_request_is_one_picture_and_one_question_and_a_rerun_sends_nothing(
    ask, server, data, capsys
):
    annotations = ask(templates="Is there a {concept} thing?")
    assert (annotations.scale, annotations.scores.tolist()) == ("hard", data.truth.tolist())
    assert "needs 18 queries: 0 are cached" in capsys.readouterr().err
    assert {request.question for request in server.requests} == {
        f"Is there a colour: {colour} thing?" for colour in ("red", "green", "blue")
    }
    for request in server.requests:
        assert (
            len(request.body["messages"]),
            request.body["temperature"],
            request.body["max_tokens"],
        ) == (1, 0, 24)
    assert (ask(templates="Is there a {concept} thing?", timeout=9).scores == data.truth).all()
    assert len(server.requests) == 18


def test_a_new_concept_costs_only_itself(ask, server, squares):
    ask()
    ask(cbmlab.load_dataset(squares).take(np.arange(6)))
    assert ["bright" in request.question for request in server.requests[18:]] == [True] * 6


def test_the_probability_of_yes_sums_its_spellings(ask, server):
    server.script = lambda _: completion("Yes", {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.2})
    annotations = ask()
    np.testing.assert_allclose(annotations.scores, 0.75)
    assert annotations.scale == "probabilities"


def test_a_server_that_refuses_logprobs_is_asked_without(ask, server, data):
    refusal = 400, {"error": "logprobs is not supported"}, {}
    server.script = lambda request: refusal if "logprobs" in request.body else truthful(request)
    assert (ask(concurrency=1).scores == data.truth).all()
    assert len(server.requests) == 19


def test_one_follow_up_and_then_unknown_never_no(ask, server, data):
    def script(request):
        if "blue" in request.question:
            return completion(None)
        return truthful(request) if request.is_follow_up else completion("It is a square.")

    server.script = script
    with pytest.warns(
        CbmlabWarning, match="6 of 18 answers are unknown; most often the reply was empty"
    ):
        scores = ask().scores
    assert np.isnan(scores[:, 0]).all()
    assert (scores[:, 1:] == data.truth[:, 1:]).all()
    with pytest.warns(CbmlabWarning, match="unknown"):
        ask()
    assert len(server.requests) == 36


def test_mostly_unknown_stops_early_with_the_cause_and_is_asked_again(ask, server, squares):
    data = cbmlab.load_dataset(squares, concepts=["colour"])
    server.script = lambda _: completion("", reasoning="Let me see")
    with pytest.raises(InputError, match="Stopped.*spent its tokens thinking"):
        ask(data)
    assert len(server.requests) < 120
    server.script = truthful
    assert (ask(data.take(np.arange(20))).scores == data.truth[:20]).all()


def test_just_over_half_unknown_stops(ask, server):
    server.script = lambda r: truthful(r) if "red" in r.question else completion("Perhaps")
    with pytest.raises(InputError, match="neither yes nor no: 'Perhaps'"):
        ask()


def test_retries_honour_retry_after_and_outlast_a_500_and_a_hang(ask, server, data):
    def script(request):
        turn = len(server.requests)
        if turn == 3:
            server.closing.wait()
        faults = {
            1: (429, {"error": {"message": "slow down"}}, {"Retry-After": "2"}),
            2: (500, {}, {}),
        }
        return faults.get(turn) or truthful(request)

    server.script = script
    assert (ask(concurrency=1, timeout=2).scores == data.truth).all()
    assert server.requests[1].time - server.requests[0].time >= 2


def test_a_question_that_always_fails_is_unknown_and_is_asked_again(ask, server, data):
    server.script = lambda r: (500, {"detail": "oops"}, {}) if "blue" in r.question else truthful(r)
    with pytest.warns(CbmlabWarning, match="the server answered 500: oops"):
        assert np.isnan(ask(retries=0, concurrency=1).scores[:, 0]).all()
    server.script = truthful
    assert (ask().scores == data.truth).all()
    assert len(server.requests) == 18 + 6


def test_a_server_that_only_hangs_stops_the_job(ask, server):
    server.script = lambda _: server.closing.wait() and completion("Yes")
    with pytest.raises(InputError, match="timed out after 0.1 s"):
        ask(timeout=0.1, retries=0)


def test_other_errors_stop_at_once_and_the_key_is_never_shown_or_stored(
    ask, server, monkeypatch, tmp_path, private_cache
):
    monkeypatch.setenv("CBMLAB_API_KEY", "sk-secret-123")
    ask().save(tmp_path / "out/a.csv")
    assert server.requests[0].headers["Authorization"] == "Bearer sk-secret-123"
    stored = [path for folder in (tmp_path / "out", private_cache) for path in folder.rglob("*.*")]
    assert len(stored) == 5
    assert not any(b"secret" in path.read_bytes() for path in stored)
    server.script = lambda _: (401, {"error": {"message": "bad key sk-secret-123"}}, {})
    with pytest.raises(InputError, match=r"401: bad key \[hidden\]"):
        ask(model="other", concurrency=1)
    assert len(server.requests) == 19


def test_a_server_that_is_down_and_bad_addresses(ask, server):
    with pytest.raises(InputError, match="give --model"):
        ask(model=None)
    with pytest.raises(InputError, match="must be an address"):
        ask(base_url=server.url.removeprefix("http://"))
    with pytest.raises(InputError, match="no secret"):
        ask(base_url=server.url.replace("//", "//me:pw@"))
    server.stop()
    with pytest.raises(InputError, match="Cannot reach the server"):
        ask(retries=0)


def test_concurrency_is_used_and_bounded(ask, server):
    server.script = lambda request: time.sleep(0.1) or truthful(request)
    ask(concurrency=3)
    assert 1 < server.most_in_flight <= 3


def test_the_class_is_sent_only_when_asked_for(ask, server, data):
    ask()
    assert not any(
        word in json.dumps(r.body) for r in server.requests for word in (" warm", " cool", ".png")
    )
    with pytest.raises(InputError, match="needs --label-aware"):
        ask(templates="A {label} with {concept}?")
    server.requests.clear()
    lists = {"warm": ["colour: red"], "cool": ["colour: green", "colour: blue"]}
    annotations = ask(label_aware=True, class_concepts=lists)
    assert Counter(r.question.split(".")[0] for r in server.requests) == {
        "This is an image of warm": 2,
        "This is an image of cool": 8,
    }
    assert annotations.label_aware
    assert (annotations.scores == data.truth).all()


def test_after_a_kill_a_rerun_repeats_at_most_one_batch(server, squares, tmp_path):
    arguments = [
        sys.executable,
        "-m",
        "cbmlab",
        "annotate",
        squares,
        "--annotator",
        "chat",
        "--limit",
        "15",
    ]
    arguments += [
        "--base-url",
        server.url,
        "--model",
        "m",
        "--option",
        "checks=false",
        "--out",
        tmp_path / "a.csv",
    ]
    first = subprocess.Popen(arguments, stderr=subprocess.DEVNULL)

    def script(request):
        with server.lock:
            if len(server.requests) >= 30 and first.poll() is None:
                os.kill(first.pid, signal.SIGKILL)
        return truthful(request)

    server.script = script
    assert first.wait(120) == -signal.SIGKILL
    subprocess.run(arguments, check=True, capture_output=True)
    assert 60 <= len(server.requests) <= 60 + 4
