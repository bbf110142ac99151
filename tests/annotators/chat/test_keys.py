"""Which key goes where, and that none is shown or stored. Only loopback is sent anything."""

import traceback

import pytest

import cbmlab
from cbmlab import InputError
from cbmlab.annotators.chat.address import Address
from cbmlab.annotators.chat.annotator import ChatOptions
from cbmlab.errors import CbmlabWarning
from cbmlab.options import without_secrets
from cbmlab.pipeline.calls import option_flags
from cbmlab.studies.config import read_study_file
from tests.scripted_server import ScriptedServer, refusal, truthful

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
OPENAI = "https://api.openai.com/v1"
LAB = "https://lab.invalid/v1"
OWN, THEIRS = "CBMLAB_API_KEY", "OPENAI_API_KEY"
OPENAI_SETTINGS = {
    THEIRS: "sk-made-up-key",
    "OPENAI_ADMIN_KEY": "sk-made-up-admin",
    "OPENAI_ORG_ID": "org-made-up",
    "OPENAI_PROJECT_ID": "proj-made-up",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: made-up-pass\nAuthorization: Bearer made-up-token",
}


@pytest.fixture(autouse=True)
def setenv(monkeypatch, server):
    for variable in ("CBMLAB_BASE_URL", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)

    def set_all(**values):
        for variable, value in values.items():
            monkeypatch.setenv(variable, value)

    return set_all


@pytest.fixture
def study_file(squares, server, tiny_clip):
    def write(more=""):
        file = squares.with_name("study.toml")
        file.write_text(
            f'methods = ["naive"]\nmetrics = []\ndatasets = [{{path = "{squares.name}", limit = 20,'
            f' concepts = ["colour"]}}]\noptions.backbone = "{tiny_clip}"\noptions.epochs = 1\n'
            f'options.chat = {{model = "m", base_url = "{server.url}"}}\n{more}'
        )
        return file

    return write


def made_up_headers(server):
    return {
        name.lower()
        for request in server.requests
        for name, value in request.headers.items()
        if "made-up" in value
    }


@pytest.mark.parametrize(
    ("url", "typed", "settings", "variable"),
    [
        (OPENAI, True, {}, THEIRS),
        ("https://eu.api.openai.com/v1", True, {}, THEIRS),
        ("http://api.openai.com/v1", True, {}, None),
        ("https://api.openai.com.lab.invalid/v1", True, {}, None),
        (LAB, True, {}, None),
        (LAB, True, {OWN: "made-up"}, OWN),
        (LAB, True, {OWN: "made-up", "CBMLAB_BASE_URL": "https://other.invalid/v1"}, None),
        (LAB, True, {"OPENAI_BASE_URL": f"{LAB}/"}, THEIRS),
        (LAB, False, {OWN: "made-up"}, None),
        (OPENAI, False, {OWN: "made-up"}, None),
        (OPENAI, False, {OWN: "made-up", "OPENAI_BASE_URL": OPENAI}, THEIRS),
        (LAB, False, {OWN: "made-up", "CBMLAB_BASE_URL": LAB}, OWN),
        (LAB, False, {"CBMLAB_BASE_URL": LAB}, None),
        (f"{LAB}/their-account", False, {"OPENAI_BASE_URL": LAB}, None),
    ],
)
def test_a_key_goes_only_where_its_owner_said(setenv, url, typed, settings, variable):
    setenv(**OPENAI_SETTINGS, **settings)
    assert Address.of(url, typed).key_variable == variable


def test_openai_s_headers_go_to_its_base_url_and_nowhere_else(ask, server, setenv, capsys):
    setenv(**OPENAI_SETTINGS)
    said = []
    server.script = lambda request: said.append(capsys.readouterr().err) or truthful(request)
    ask(concurrency=1)
    assert f"127.0.0.1:{server.server_port}, with no key" in said[0]
    assert not made_up_headers(server)
    setenv(OPENAI_BASE_URL=server.url)
    ask(model="other")
    expected = {"authorization", "openai-organization", "openai-project", "x-gateway"}
    assert made_up_headers(server) == expected


def test_plain_http_to_another_computer_is_warned_of(setenv):
    setenv(CBMLAB_API_KEY="made-up")
    with pytest.warns(CbmlabWarning, match="key in CBMLAB_API_KEY, can be read on the way"):
        Address.of("http://lab.invalid/v1", trusted=True).announce()  # which sends nothing


def test_a_redirect_is_not_followed(ask, server, request):
    other = ScriptedServer()
    request.addfinalizer(other.stop)
    server.script = lambda _: (307, {}, {"Location": f"{other.url}/chat/completions"})
    with pytest.raises(InputError, match="redirects"):
        ask()
    assert not other.requests


def test_a_study_s_server_gets_no_key_until_the_user_names_it(
    study_file, server, setenv, command, tmp_path
):
    setenv(**OPENAI_SETTINGS, CBMLAB_API_KEY="made-up-own")
    file = study_file()
    assert "with no key" in command("study", file, "--dry-run")[2]
    assert not server.requests
    server.script = lambda _: refusal("Who are you?", 401)
    assert "set CBMLAB_BASE_URL" in cbmlab.study(file, tmp_path / "out").failures["error"].item()
    assert not made_up_headers(server)
    setenv(CBMLAB_BASE_URL=server.url)
    assert "with the key in CBMLAB_API_KEY" in command("study", file, "--dry-run")[2]


def test_a_study_cannot_trust_itself_and_its_workers_and_commands_do_not(study_file):
    for line in ("options.trusted = true", "grid.chat.trusted = [true]"):
        with pytest.raises(InputError, match="A file cannot set"):
            read_study_file(study_file(line))
    (point,) = read_study_file(study_file()).datasets[0].methods["naive"]
    assert point.spec.annotator.options.trusted is False
    assert "chat.trusted=False" in option_flags(point.spec.given)


def test_a_key_in_extra_body_is_sent_and_is_in_no_output(
    study_file, server, command, tmp_path, private_cache
):
    file = study_file('grid.extra_body = [{api_key = "made-up-1"}, {pass = ["made-up-2"]}]')
    status, out, err = command("study", file, "--out", tmp_path / "out")
    assert (status, "made-up" in out + err, "[hidden]" in err) == (0, False, True)
    assert server.requests[0].body["api_key"] == "made-up-1"
    written = [path for folder in (tmp_path / "out", private_cache) for path in folder.rglob("*.*")]
    assert {"model.json", "report.html"} <= {path.name for path in written}
    assert not [path for path in written if path.is_file() and b"made-up" in path.read_bytes()]


def test_ordinary_settings_stay_readable_and_a_hidden_one_must_be_put_back():
    body = {"reasoning_effort": "none", "top_k": 5, "chat_template_kwargs": {"thinking": False}}
    _, setting = option_flags({"extra_body": body})
    assert ChatOptions(extra_body=setting.partition("=")[2]).extra_body == body
    shown = without_secrets({"extra_body": '{"auth": {"token": 1234, "x": "Bearer abc"}}'})
    assert shown == {"extra_body": {"auth": {"token": "[hidden]", "x": "[hidden]"}}}
    with pytest.raises(InputError, match="put your own value back"):
        ChatOptions.parse(shown, "chat")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("extra_body", '{"api_key": "made-up-body"'),
        ("extra_body", {"api_key": "made-up-body", "auth": "Bearer made-up-token"}),
        ("base_url", "{url}?key=made-up"),
        ("base_url", "{url}#made-up"),
        ("base_url", "{url}/sk-made-up"),
        ("base_url", "{url}/made-up-own"),
    ],
)
def test_no_error_repeats_a_key(ask, server, setenv, option, value):
    setenv(CBMLAB_API_KEY="made-up-own")
    server.script = lambda r: refusal(
        f"{r.headers['Authorization']} {r.body.get('api_key')} {r.body.get('auth', '')[7:]}", 401
    )
    with pytest.raises(InputError) as caught:
        ask(**{option: value.format(url=server.url) if option == "base_url" else value})
    assert "made-up" not in "".join(traceback.format_exception(caught.value))
