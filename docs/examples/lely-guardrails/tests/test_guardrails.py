import pytest

from lely import api
from lely.errors import Refused

CONFIG = """
extensions: [guardrails]
steps:
  - {uses: run, with: {command: [touch, wiped], destructive: true}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    targets = "targets: {dev: {workspace: false}, prod: {workspace: false}}"
    (tmp_path / "lely.yml").write_text(CONFIG + targets)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TICKET", raising=False)


def test_outside_production_it_only_warns():
    (finding,) = api.plan("dev").steps[0].findings
    assert not finding.blocking


def test_production_needs_a_ticket(tmp_path, monkeypatch):
    with pytest.raises(Refused, match="needs a ticket"):
        api.apply(target="prod", allow_destructive=True)
    assert not (tmp_path / "wiped").exists()
    monkeypatch.setenv("TICKET", "OPS-1")
    assert api.apply(target="prod", allow_destructive=True).ran == ("run",)
