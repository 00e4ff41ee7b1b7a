"""A target on Spark, as far as it can be tested without a server."""

import socket
import sys

import pytest
from stevin_kit.sites import column

from lely.errors import LelyError
from lely.toolkit import masking
from stevin import api


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def connect(local, url, **env):
    (local.root / "stevin.yml").write_text(f"targets: {{dev: {{spark: '{url}'}}}}")
    project = api.Project.load(local.root / "stevin.yml")
    return api.connect(project, project.target(), env=env)


def test_a_token_is_in_no_output(local, project, closed_port):
    local.table(column("id", "int"))
    url = f"sc://127.0.0.1:{closed_port}/;token=${{env.TOKEN}};x-auth=written-secret"
    project.write("stevin.yml", f"targets: {{dev: {{spark: '{url}', vars: {{catalog: c}}}}}}")
    ran = project.run("stevin", "plan", "--debug", env={"TOKEN": "from-the-env=="}, code=1)
    assert f"cannot connect to Spark at sc://127.0.0.1:{closed_port}: nothing listens" in ran.err
    assert "from-the-env" not in ran.out + ran.err
    assert "written-secret" not in ran.out + ran.err


def test_plans_name_only_the_host_and_every_token_is_masked(local):
    backend = connect(
        local, "${env.URL}", URL="sc://Localhost/;token=t0k%2Fen-1;x-key=header-key\n"
    )
    assert backend.workspace == "sc://localhost:15002"
    assert masking.mask("t0k%2Fen-1 t0k/en-1 header-key") == "*** *** ***"


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("127.0.0.1:15002", "not a Spark Connect URL"),
        ("sc://me:hunter22@127.0.0.1", "not a Spark Connect URL"),
        ("sc://127.0.0.1:15002;token=hunter22", "not a Spark Connect URL"),
        ("sc://127.0.0.1:99999", "not a Spark Connect URL"),
        ("sc://127.0.0.1/;hunter22", "must be NAME=VALUE"),
        ("sc://127.0.0.1/;token=${env.UNSET}", "needs the environment variable UNSET"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(local, url, problem):
    with pytest.raises(LelyError, match=problem) as raised:
        connect(local, url)
    assert "hunter22" not in f"{raised.value} {raised.value.suggestion}"


def test_an_import_writes_no_token_into_the_new_project(project, closed_port):
    url = f"sc://127.0.0.1:{closed_port}/;token=hunter22"
    project.run("stevin", "import", "c.s", "--spark", url, code=None, error="may hold no token")
    assert not project.has("stevin.yml")


def test_without_a_client_the_error_says_what_to_install(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.logger", None)
    with pytest.raises(LelyError, match="needs a Spark Connect client") as raised:
        connect(local, "sc://127.0.0.1")
    assert "lely-stevin[spark]" in raised.value.suggestion
