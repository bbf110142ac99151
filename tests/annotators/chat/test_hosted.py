"""What hosted services refuse, in the words that they use."""

import numpy as np
import pytest

from cbmlab import InputError
from cbmlab.annotators.chat.client import Server, ServerOptions
from cbmlab.errors import collecting_warnings
from tests.scripted_server import completion, refusal, truthful

pytestmark = pytest.mark.filterwarnings("ignore:.*gives no probabilities")


def reasoning_model(request):
    body = request.body
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in body:
        return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
    if "logprobs" in body:
        return refusal("You are not allowed to request logprobs from this model", 403)
    if body["max_completion_tokens"] < 500:
        return 200, {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}, {}
    return truthful(request)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_each_refusal_is_met_once_and_its_cost_is_told(ask, server, data, concurrency):
    server.script = reasoning_model
    with collecting_warnings() as warned:
        assert (ask(concurrency=concurrency).scores == data.truth).all()
    assert 18 + 4 <= len(server.requests) <= 18 + 4 * concurrency
    for words in ("plain yes or no", "refuses a temperature", "up to 2,048 tokens"):
        assert sum(words in line for line in warned) == 1


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
def test_a_limit_that_the_user_set_is_not_raised(ask, server):
    server.script = reasoning_model
    with pytest.raises(InputError, match="spent its tokens thinking"):
        ask(max_tokens=30)
    assert {r.body.get("max_completion_tokens", 30) for r in server.requests} == {30}


def test_gemini_is_asked_without_a_seed(server):
    _, unknown, _ = refusal(
        'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
    )
    server.script = lambda r: (400, [unknown], {}) if "seed" in r.body else completion("fur")
    client = Server("m", ServerOptions(base_url=server.url))
    replies = [client.complete([], seed=n, temperature=1, max_tokens=9).text for n in range(2)]
    assert (replies, len(server.requests)) == (["fur", "fur"], 3)
    assert server.requests[-1].body["temperature"] == 1


def test_azure_keeps_its_version_and_still_gives_probabilities(ask, server):
    def azure(request):
        if request.body["top_logprobs"] > 5:
            return refusal("Invalid value for 'top_logprobs': must be less than or equal to 5.")
        return completion("Yes", {"Yes": 0.75, "No": 0.25})

    server.script = azure
    found = ask(base_url=f"{server.url}/chat/completions?api-version=2024-10-21")
    np.testing.assert_allclose(found.scores, 0.75)
    assert server.requests[-1].path == "/v1/chat/completions?api-version=2024-10-21"
    with pytest.raises(InputError, match="no secret"):
        ask(base_url=f"{server.url}?api-version=1&key=abc")


@pytest.mark.parametrize(
    ("row", "code", "asked_again"), [(0, "content_policy_violation", 0), (3, "bad_image", 3)]
)
def test_a_refused_image_is_named_and_the_rest_are_answered(
    ask, server, data, row, code, asked_again
):
    pixels = data.images[row].load().tobytes()
    server.script = lambda r: (
        refusal("No", code=code) if r.image.tobytes() == pixels else truthful(r)
    )
    with collecting_warnings() as warned:
        scores = ask(concurrency=1).scores
        server.requests.clear()
        server.script = truthful
        ask()
    assert np.isnan(scores).all(axis=1).tolist() == [n == row for n in range(6)]
    assert any(data.images[row].path.name in line for line in warned)
    assert len(server.requests) == asked_again


@pytest.mark.parametrize("status", [429, 503])
def test_a_slow_spell_is_waited_out(ask, server, data, status):
    def script(request):
        return refusal("Later", status) if 3 < len(server.requests) < 20 else truthful(request)

    server.script = script
    assert (ask(retries=1, patience=3, concurrency=1).scores == data.truth).all()


def test_patience_ends_and_an_empty_account_does_not_try_it(ask, server):
    server.script = lambda _: refusal("Slow down", 429)
    with pytest.raises(InputError, match="429: Slow down"):
        ask(retries=1, patience=0.3)
    server.script = lambda _: refusal("You exceeded your quota", 429, code="insufficient_quota")
    with pytest.raises(InputError, match="out of credit"):
        ask(checks=True)
