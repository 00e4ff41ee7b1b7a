"""A service that throttles and fails, runs that die, and signing in."""

import json
import os
import sys
import time
from itertools import count
from pathlib import Path

import pytest
from fabric_kit.server import TOKEN, Refusal
from lely_kit.loopback import HANG_UP, Loopback, Reply
from lely_kit.projects import wait_until

from lely_fabric.service import REQUESTS


def test_definitions_are_read_in_bulk_or_else_at_once(site, fabric):
    fabric.page = 50
    for n in range(40):
        site.notebook(f"N{n}")
    site.pipeline("P", "N0")
    site.apply()
    fabric.requests.clear()
    site.drift(code=0)
    assert not [request for request in fabric.requests if "getDefinition" in request.path]
    fabric.bulk, fabric.latency = False, 0.05
    site.drift(code=0)
    assert 1 < fabric.most_in_flight <= REQUESTS


def test_throttling_is_waited_out(site, fabric):
    turns = count()

    def throttle(request):
        if (turn := next(turns)) in (2, 9, 14):
            return Reply(
                429, {"errorCode": "RequestBlocked"}, {"Retry-After": 1} if turn > 2 else {}
            )
        return None

    fabric.before = throttle
    for name in "ABC":
        site.notebook(name)
    site.apply()
    assert len(fabric.items) == 3


@pytest.mark.parametrize("reply", [Reply(500), Reply(404), Reply(200, {}), HANG_UP])
def test_a_failed_page_is_an_error(site, fabric, reply):
    for name in "ABCDEF":
        site.notebook(name)
        fabric.add("Notebook", name)
    fabric.before = lambda request: reply if "continuationToken" in request.query else None
    site.lely("drift", code=1, error="/items: ")


def test_a_failed_read_is_not_unchecked(site, fabric):
    site.notebook("A")
    fabric.add("Notebook", "A")
    fabric.before = lambda request: Reply(500) if request.method == "POST" else None
    site.lely("drift", code=1, error="getDefinition: HTTP 500")


def test_the_token_goes_to_the_api_host_only(site, fabric):
    with Loopback() as elsewhere:
        fabric.elsewhere = elsewhere.url
        for name in "ABCDEF":
            site.notebook(name)
        assert TOKEN not in site.apply().err + "".join(site.state)
    assert not elsewhere.requests


def test_a_failed_operation_stops_the_run_and_its_plan_file_resumes(site, fabric):
    def refuse():
        raise Refusal("CapacityNotActive", message="The capacity is paused.")

    site.notebook("Good")
    site.notebook("Bad")
    site.pipeline("Later", "Bad")
    site.lely("plan", "-o", "plan.json")
    fabric.before = lambda request: fabric.accepted(refuse) if b'"Bad"' in request.raw else None
    said = " ".join(site.lely("apply", "plan.json", code=1).err.split())
    assert "Bad.Notebook" in said and "The capacity is paused." in said and "<pi>" not in said
    assert fabric.names == {"Good.Notebook"}
    fabric.before = lambda request: None
    site.lely("apply", "plan.json")
    assert site.plan() == {}


def test_a_create_with_no_answer_is_not_repeated(site, fabric):
    site.notebook("A")
    fabric.after = lambda request: HANG_UP if request in fabric.writes else None
    site.lely("apply", code=1, error="no answer")
    site.apply()
    assert len(fabric.writes) == 1


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("writes", range(1, 9))
def test_a_run_that_is_killed_ends_the_same_when_run_again(site, fabric, moment, writes):
    fabric.add("Notebook", "N", parts={"notebook-content.py": b"found in place"})
    site.notebook("N")
    site.item("F/L.Lakehouse", {"lakehouse.metadata.json": {"defaultSchema": "dbo"}})
    site.item("E.Environment", {"Setting/Sparkcompute.yml": "driver_cores: 4"})
    site.pipeline("P", "N")
    site.item("W.Warehouse")
    site.lely("plan", "-o", "plan.json")
    command = ("lely", "apply", "plan.json", "--yes", "--allow", "f:N.Notebook")

    def kill(request):
        is_write = request.method != "GET" and "Definitions" not in request.path
        if is_write and "getDefinition" not in request.path and next(turns) == writes:
            run.kill()
            return HANG_UP
        return HANG_UP if run.poll() is not None else None

    turns = count(1)
    setattr(fabric, moment, kill)
    with site.project.start(*command) as run:
        run.communicate()
    assert run.returncode == -9
    wait_until(lambda: not fabric.in_flight)
    setattr(fabric, moment, lambda request: None)

    site.project.run(*command)
    assert site.plan() == {}
    assert fabric["E.Environment"].properties["published"]
    site.lely("destroy")
    assert not fabric.items and not fabric.folders


def test_a_second_run_is_locked_out_and_ctrl_c_ends_a_wait(site, fabric, tmp_path):
    fabric.operation_seconds = 3000
    site.notebook("A")
    site.configure(path=str(site.root), state=str(tmp_path / "state"))
    (tmp_path / "lely.yml").write_text(site.project.read("lely.yml"))
    with site.project.start("lely", "apply", "-t", "prod", "--yes") as run:
        wait_until(lambda: fabric.writes)
        fabric.operation_seconds = 0
        assert "another run is changing" in site.lely("apply", cwd=tmp_path, code=2).err
        run.terminate()
        run.communicate(timeout=60)
    assert run.returncode == 143
    site.apply()


def test_a_publish_that_is_under_way_is_waited_for(site, fabric):
    fabric.add("Environment", "E", properties={"publishing": 2})
    site.item("E.Environment", {"Setting/Sparkcompute.yml": "driver_cores: 4"})
    site.apply("--allow", "f")
    assert fabric["E.Environment"].properties["published"]


def test_a_publish_that_fails_after_its_answer_fails_the_run_and_is_tried_again(site, fabric):
    def publish(request):
        if request.path.endswith("/publish"):
            fabric["E.Environment"].properties = {"publishing": 2, "ends": "Failed"}
            return Reply(200, {"publishDetails": {"state": "Running"}})
        return None

    site.item("E.Environment", {"Setting/Sparkcompute.yml": "driver_cores: 4"})
    fabric.before = publish
    assert "its publish ended as failed" in site.lely("apply", code=1).err
    fabric.before, fabric["E.Environment"].properties = lambda request: None, {}
    site.apply()
    assert fabric["E.Environment"].properties["published"]


def test_without_a_token_azure_identity_signs_in(site, fabric):
    """The chain is cut down to the Azure CLI, which is a script here. So nothing is probed."""
    answer = json.dumps({"accessToken": TOKEN, "expires_on": int(time.time()) + 3600})
    az = site.project.write("bin/az", f'#!/bin/sh\necho "$@" >> "$0.log"\necho \'{answer}\'\n')
    site.project.env |= {
        "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
        "PATH": os.pathsep.join([str(az.parent), str(Path(sys.executable).parent), os.defpath]),
    }
    site.configure(token=None)
    site.notebook("A")
    site.lely("apply")
    (asked,) = site.project.read("bin/az.log").splitlines()
    assert "https://api.fabric.microsoft.com" in asked

    site.project.write("bin/az", "#!/bin/sh\necho 'Please run az login' >&2; exit 1\n")
    assert "cannot sign in to Fabric" in site.lely("plan", code=1).err
