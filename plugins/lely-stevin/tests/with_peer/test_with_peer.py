"""PyPI's stevin 0.4.0a4, as a black box on the loopback warehouse."""

import os

import pytest
from stevin_kit.everything import edit, write_everything


@pytest.fixture
def peer(project):
    return lambda *arguments, **options: project.run(
        os.environ["PEER_STEVIN"], *arguments, **options
    )


def test_it_plans_no_change_on_what_we_made(remote, peer):
    write_everything(remote)
    remote.apply()
    assert peer("plan", "-f", "json").json["steps"] == []

    edit(remote, "codes.yml", "name: active, type: boolean", "name: active, type: string")
    remote.apply()
    assert peer("plan", "-f", "json").json["steps"] == []
    edit(remote, "codes.yml", "type: date", "type: date, comment: Seen")
    assert len(peer("plan", "-f", "json").json["steps"]) == 1


def test_we_plan_no_change_on_what_it_made(remote, peer):
    write_everything(remote)
    peer("apply", "--yes")
    assert remote.rows("codes")
    assert remote.plan().empty, remote.shown()
    assert remote.plan(deep=True).empty
