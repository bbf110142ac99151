"""What counts as an answer, and what is cached as one."""

import math

import numpy as np
import pytest

from cbmlab import InputError
from cbmlab.annotators.cached import answer_key, cache_of
from cbmlab.annotators.chat.replies import chance_of_yes, read_reply
from cbmlab.errors import CbmlabWarning, collecting_warnings
from tests.scripted_server import completion, refusal, truthful

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
READINGS = {
    1: [
        "Yes",
        " yes.",
        "**Yes**, it has no stripes",
        "The answer is: YES",
        "At first the answer is no, but there are faint stripes.\n</think>\n\nYes",
        "No stripes at first sight. Wait, there are.</think>Yes",
        "<think>Hm</think>No, wait</think>Yes",
        "[THINK]The answer is no?[/THINK]Yes",
    ],
    0: ["No.", '"no"', "<think>yes?</think>No, it doesn't", "<thought>Yes?</thought>No"],
    np.nan: [
        *("", "Not sure", "None", "No idea", "Yes and no", "Yellow", "No-one knows"),
        *("I see no way to tell", "<think>Yes, but", "Yes, stripes.</think>"),
        "At first the answer is no. On a second look, the answer is yes.",
    ],
}


def word(request):
    return truthful(request)[1]["choices"][0]["message"]["content"]


def thinker(request):
    """Its template opens the reasoning, which starts with the wrong answer."""
    reasoning = "No stripes at first sight. Looking at the"
    if request.body["max_tokens"] < 500:
        return completion(reasoning, ending="length")
    return completion(f"{reasoning} colour.</think>{word(request)}")


def talker(request):
    ending = "length" if request.body["max_tokens"] < 500 else "stop"
    return completion(f"{word(request)}, as the middle of the picture shows", ending=ending)


@pytest.mark.parametrize(
    ("reply", "chance"), [(reply, chance) for chance in READINGS for reply in READINGS[chance]]
)
def test_reading_a_reply(reply, chance):
    np.testing.assert_equal(read_reply(reply).chance, chance)


def test_the_probability_is_that_of_the_word_after_the_reasoning():
    def token(text, **chances):
        return text, {rival: math.log(chance) for rival, chance in chances.items()}

    tokens = [token("Yes", Yes=0.5, No=0.5), token("</"), token("think"), token(">\n")]
    tokens.append(token("Yes", Yes=0.9, No=0.1))
    assert chance_of_yes(tokens, said_yes=True) == pytest.approx(0.9)


@pytest.mark.parametrize("script", [thinker, talker])
def test_a_cut_reply_is_no_answer_and_is_asked_for_in_full(ask, server, data, script):
    server.script = script
    with pytest.raises(InputError, match="cut off. Raise max_tokens"):
        ask(max_tokens=24)
    assert (ask().scores == data.truth).all()


def test_one_word_is_whole_even_if_it_took_the_last_token(ask, server, data):
    server.script = lambda request: completion(word(request), ending="length")
    assert (ask(max_tokens=1).scores == data.truth).all()


@pytest.mark.parametrize("ending", ["content_filter", "error"])
def test_a_reply_that_the_server_broke_off_is_no_answer(ask, server, ending):
    server.script = lambda r: (
        completion("Yes, or", ending=ending) if "blue" in r.question else truthful(r)
    )
    assert np.isnan(ask(retries=0, concurrency=1).scores[:, 0]).all()


@pytest.mark.parametrize(
    "said", ["API key expired. Please renew the API key.", "Suspended by our safety team", "Model"]
)
def test_a_400_for_every_request_stops_the_job_and_is_not_cached(ask, server, data, said):
    server.script = lambda r: truthful(r) if len(server.requests) <= 12 else refusal(said)
    with pytest.raises(InputError, match=said.rstrip(".")):
        ask(concurrency=1)
    server.requests.clear()
    server.script = truthful
    assert (ask().scores == data.truth).all()
    assert len(server.requests) == 6


@pytest.mark.parametrize("reply", ["No", "A nice picture"])
def test_a_model_that_fails_the_sight_check_is_refused_whatever_is_cached(ask, server, reply):
    server.script = lambda r: completion(reply if "picture red" in r.question else "No")
    for _ in range(2):
        with pytest.raises(InputError, match="red.*checks=false"):
            ask(checks=True)
        assert not ask(checks=False).scores.any()


def test_a_model_that_passed_is_not_checked_again_while_nothing_is_asked(ask, server):
    ask(checks=True)
    server.requests.clear()
    ask(checks=True)
    assert not server.requests


def test_answers_of_a_server_that_went_blind_midway_are_forgotten(ask, server, data):
    server.script = lambda r: truthful(r) if len(server.requests) < 10 else completion("Yes")
    with pytest.raises(InputError, match="has drifted from 0.00 to 1.00"):
        ask(checks=True, concurrency=1)
    server.script = truthful
    assert (ask().scores == data.truth).all()


def test_one_changed_answer_of_a_model_that_sees_is_a_warning(ask, server, data):
    server.script = lambda r: completion("Yes") if len(server.requests) == 21 else truthful(r)
    with pytest.warns(CbmlabWarning, match="still sees"):
        assert (ask(checks=True, concurrency=1).scores == data.truth).all()


@pytest.mark.parametrize(
    ("chances", "is_said"), [(None, True), ({"Yes": 0.7}, True), ({"Yes": 0.7, "No": 0.3}, False)]
)
def test_a_lack_of_probabilities_is_said_on_every_run(ask, server, chances, is_said):
    server.script = lambda _: completion("Yes", chances)
    for _ in range(2):
        with collecting_warnings() as warned:
            provenance = ask().provenance
        assert any("gives no probabilities" in line for line in warned) == is_said
        assert ("the_server" in provenance) == is_said


@pytest.mark.parametrize(
    ("script", "were_right", "are_kept"),
    [
        (truthful, True, True),
        (talker, True, True),
        (thinker, True, False),
        (truthful, False, False),
    ],
)
def test_answers_cached_under_the_first_reading_are_kept_if_they_hold_up(
    ask, server, data, script, were_right, are_kept
):
    recipe = {"model": "m", "base_url": server.url, "extra_body": {}}
    earlier = cache_of(recipe | {"max_tokens": 24, "max_side": 1024})
    chances = np.where(data.truth == were_right, 0.75, 0.25)
    chances[-1] = np.nan  # as after a key expired
    for image, row in zip(data.images, chances, strict=True):
        for name, chance in zip(data.vocabulary.names, row, strict=True):
            earlier.write({answer_key(image, name): np.array([chance])})
    server.script = script
    expected = np.where(np.isnan(chances) | (not are_kept), data.truth, chances)
    assert (ask(templates="{concept}").scores == expected).all()
    server.requests.clear()
    assert (ask(templates="{concept}").scores == expected).all()
    assert not server.requests
