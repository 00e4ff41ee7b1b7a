import itertools
import socket
from urllib.parse import urlsplit

import pytest
from lely_kit.loopback import HANG_UP, Loopback, Reply, route
from lely_kit.projects import configure, files, live, one_step, run
from lely_kit.workspace import TOKEN, Workspace

from lely import databricks
from lely.errors import LelyError
from lely.toolkit import http

PLAN = ("plan", "-t", "dev", "-f", "json")
SHOWS_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}
ASKS_THE_SDK = """
class S(Program):
    def plan(self, ctx):
        print(ctx.workspace.config.authenticate())
        return StepPlan(notes=ctx.workspace.current_user.me().user_name)
"""


@pytest.fixture
def workspace():
    with Workspace() as server:
        yield server


def test_with_nothing_configured_nobody_signs_in(project):
    configure(project, files("a"))
    assert project.lely(*PLAN).json["workspace"] is None
    one_step(project, ASKS_THE_SDK)
    assert "needs a Databricks workspace" in project.lely(*PLAN, code=1).err


def test_a_token_needs_no_sdk(project, workspace):
    configure(project, files("a"))
    ran = project.lely(*PLAN, env=workspace.env | SHOWS_IMPORTS)
    assert ran.json["workspace"] == {"host": workspace.url, "identity": "dev@example.com"}
    assert "databricks.sdk" not in ran.err


@pytest.mark.parametrize("way", ["env", "oauth_env"])
def test_a_step_gets_the_sdk_s_client_and_its_token_is_masked(project, workspace, way):
    one_step(project, ASKS_THE_SDK)
    ran = project.lely(*PLAN, env=getattr(workspace, way))
    assert ran.json["steps"][0]["plan"]["notes"] == ["dev@example.com"]
    assert "Bearer ***" in ran.err


def test_a_profile_signs_in_and_reaches_programs_and_the_cli(project, workspace):
    profiles = project.write("../profiles", f"[ci]\nhost = {workspace.url}/\ntoken = {TOKEN}\n")
    project.write("bin/databricks", '#!/bin/sh\necho "$DATABRICKS_CONFIG_PROFILE: $*"')
    body = """
    class S(Program):
        def plan(self, ctx):
            return StepPlan(notes=ctx.databricks.run(["run", "--", "x"], ctx.root).stdout)
    """
    one_step(project, body)
    project.env = {"DATABRICKS_CONFIG_FILE": str(profiles)}
    with_cli = ("sh", "-c", 'PATH=$PWD/bin:$PATH lely "$@"', "-")
    plan = project.run(*with_cli, *PLAN, "-p", "ci").json
    assert plan["steps"][0]["plan"]["notes"] == ["ci: run --profile ci -- x\n"]
    assert "no profile 'cj'" in project.lely(*PLAN, "-p", "cj", code=1).err


def test_a_bad_token_and_a_closed_port_fail_clearly(project, workspace):
    configure(project, files("a"))
    wrong = workspace.env | {"DATABRICKS_TOKEN": "dummy-wrong"}
    assert "HTTP 401 invalid access token" in project.lely(*PLAN, env=wrong, code=1).err
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = workspace.env | {"DATABRICKS_HOST": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        (error,) = project.lely(*PLAN, env=nowhere, code=1).json["errors"]
    assert (error["code"], "cannot connect" in error["message"]) == ("sign-in", True)


def test_a_plan_is_held_to_its_host(project, workspace):
    configure(project, files("a", {"f": "x"}))
    project.lely(*PLAN, "-o", "plan.json", env=workspace.env)
    with Workspace() as other:
        project.lely(
            "apply", "plan.json", "--yes", env=other.env, code=2, error="this run reaches http"
        )
    project.lely("apply", "plan.json", "--yes", code=2, error="reaches no workspace")
    assert live(project) == {}


def test_targets_catch_a_typo_the_wrong_host_and_a_protected_destroy(project, workspace):
    with Workspace() as other:
        prod = {"workspace": workspace.url.upper() + "/", "protected": True}
        configure(
            project, files("a", {"f": "x"}), targets={"prod": prod, "local": {"workspace": False}}
        )
        assert "Did you mean 'prod'?" in project.lely("apply", "-t", "prdo", "--yes", code=2).err
        assert (
            "belongs to" in project.lely("apply", "-t", "prod", "--yes", env=other.env, code=2).err
        )
        assert "no credentials" in project.lely("apply", "-t", "prod", "--yes", code=1).err
        project.lely("plan", "-t", "local", env=other.env)
        assert (other.requests, live(project)) == ([], {})
    project.lely("apply", "-t", "prod", "--yes", env=workspace.env)
    assert (
        "protected" in project.lely("destroy", "-t", "prod", "--yes", env=workspace.env, code=2).err
    )
    assert live(project) == {"a/f": "x"}


def test_doctor_names_what_is_missing(project, workspace):
    configure(project, run("a", "./job.sh"))

    def verdicts(code, env):
        checks = project.lely("doctor", "-f", "json", env=env, code=code).json
        return {check["about"]: check["verdict"] for check in checks}

    assert {"sign-in": "problem", "./job.sh": "problem"}.items() <= verdicts(1, {}).items()
    project.write("job.sh", "#!/bin/sh\n")
    assert "problem" not in verdicts(0, workspace.env).values()
    project.write(".git", "gitdir: nowhere")
    assert verdicts(1, workspace.env)["git"] == "problem"


class Echo(Loopback):
    @route("GET", "/thing")
    def read(self, request):
        return {"ok": True}

    @route("POST", "/thing")
    def write(self, request):
        return request.body


@pytest.mark.parametrize("fault", [HANG_UP, Reply(500), Reply(503), Reply(504)])
def test_a_read_is_repeated_and_a_write_of_unknown_outcome_is_not(fault):
    with Echo() as server:
        client = http.Client(server.url)
        server.faults = [fault]
        assert client.get("/thing") == {"ok": True}
        server.faults, server.requests = [fault], []
        with pytest.raises(http.OutcomeUnknown):
            client.request("POST", "/thing", {"n": 1})
        assert len(server.requests) == 1


def test_a_throttled_write_is_sent_again_within_the_client_s_patience():
    with Echo() as server:
        server.faults = [Reply(429, headers={"Retry-After": 0})]
        assert http.Client(server.url).request("POST", "/thing", {"n": 1}).body == {"n": 1}
        server.faults = [Reply(429, headers={"Retry-After": 3600})]
        with pytest.raises(http.HttpError, match="429"):
            http.Client(server.url).get("/thing")


def test_credentials_go_to_one_host_only():
    with Echo() as server, Echo() as other:
        server.faults = [Reply(307, headers={"Location": f"{other.url}/thing"})]
        for path in ("/thing", f"{other.url}/thing"):
            with pytest.raises(http.HttpError):
                http.Client(server.url).get(path)
        assert other.requests == []


@pytest.mark.parametrize(
    ("mistyped", "words"),
    [
        ({"DATABRICKS_HOST": "http://[::1"}, "is not a valid URL"),
        ({"DATABRICKS_TOKEN": f"{TOKEN}…"}, "a character that HTTP cannot carry"),
    ],
)
def test_a_mistyped_host_or_token_is_named(project, workspace, mistyped, words):
    configure(project, files("a"))
    assert words in project.lely(*PLAN, env=workspace.env | mistyped, code=1).err


def test_an_identity_that_is_also_a_secret_is_masked(project, workspace):
    configure(project, run("a", "true", env={"CLIENT": "${env.CLIENT}"}))
    plan = project.lely(*PLAN, env=workspace.env | {"CLIENT": "dev@example.com"}).json
    assert plan["workspace"]["identity"] == "***"


PROFILE_FILES = [
    "",
    "[DEFAULT]\nhost = {url}/d\ntoken = default-%token",
    "[DEFAULT]\ntoken = default-token\n[p]\nhost = {url}",
    "[DEFAULT]\nhost = {url}\ntoken = default-token\n[p]\nHost: {url}/\nTOKEN=p-token",
    "[__settings__]\ndefault_profile = p\n[p]\nhost = {url}\ntoken = p-token",
    "[__settings__]\ndefault_profile =\n[DEFAULT]\nhost = {url}\ntoken = default-token",
    "[__settings__]\ndefault_profile = gone\n[DEFAULT]\nhost = {url}\ntoken = default-token",
    "[__settings__]\ndefault_profile = DEFAULT",
]
ENVIRONMENTS = [
    {},
    {"DATABRICKS_HOST": ""},
    {"DATABRICKS_HOST": "{other}"},
    {"DATABRICKS_TOKEN": "env-token"},
    {"DATABRICKS_HOST": "{other}", "DATABRICKS_TOKEN": "env-token"},
    {"DATABRICKS_AUTH_TYPE": "pat"},
    {"DATABRICKS_ACCOUNT_ID": "1"},
    {"DATABRICKS_CLIENT_ID": "client"},
    {"DATABRICKS_OIDC_TOKEN_ENV": "OIDC"},
    {"ARM_CLIENT_ID": "client"},
    {"GOOGLE_CREDENTIALS": "{{}}"},
]


def test_our_profile_rules_agree_with_the_sdk_s(tmp_path, monkeypatch, workspace):
    from databricks.sdk.config import Config

    def outcome(resolve):
        try:
            host, token = resolve()
        except (ValueError, LelyError) as error:
            assert "profile" in str(error)
            return "no such profile"
        return host and urlsplit(host).netloc, token

    def theirs():
        config = Config(profile=profile)
        return config.host, config.token

    def ours():
        settings = databricks._settings(env, profile)
        return settings.get("host"), settings.get("token")

    # Only the choice of settings is compared: the SDK signs nothing in and calls no host.
    for step in ("_resolve_host_metadata", "_validate", "init_auth"):
        monkeypatch.setattr(Config, step, lambda config: None)
    file, urls = tmp_path / "profiles", {"url": workspace.url, "other": "http://127.0.0.1:9"}
    profiles = [None, "p", "DEFAULT", "__settings__"]
    for text, variables, profile in itertools.product(PROFILE_FILES, ENVIRONMENTS, profiles):
        file.write_text(text.format(**urls))
        env = {name: value.format(**urls) for name, value in variables.items()}
        env["DATABRICKS_CONFIG_FILE"] = str(file)
        with monkeypatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            assert outcome(ours) == outcome(theirs), (text, variables, profile)
