"""Long-running operations, and failures that Fabric says may be tried again."""

from types import SimpleNamespace

import pytest
from fabric_kit.server import EMPTY
from lely_kit.loopback import Reply

from lely import api
from lely.errors import LelyError

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """A sleep takes no time, and moves this clock for lely and for the stand-in."""
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 0.001))
    monkeypatch.setattr("lely_fabric.service.time", clock)
    monkeypatch.setattr("fabric_kit.server.time", clock)
    return clock


@pytest.mark.parametrize(("seconds", "polls", "late"), [(0.5, 3, 0.5), (19, 7, 2), (200, 17, 21)])
def test_a_slow_operation_is_polled_seldom(site, fabric, clock, seconds, polls, late):
    site.item("W.Warehouse")
    fabric.operation_seconds = seconds
    site.deploy()
    asked = [request for request in fabric.requests if request.path.endswith(*fabric.operations)]
    assert len(asked) <= polls and clock.now < seconds + late


def test_an_undefined_status_ends_the_wait(site, fabric, clock):
    site.item("W.Warehouse")
    fabric.before = lambda request: (
        Reply(200, {"status": "Undefined"}) if "/operations/" in request.path else None
    )
    with pytest.raises(LelyError, match="is Undefined"):
        api.apply(target="prod")
    assert clock.now < 1
    fabric.before = lambda request: None
    site.deploy()
    api.destroy(target="prod")  # it was created, and is ours
    assert not fabric.items


def test_a_202_that_names_no_operation_is_accepted(site, fabric):
    fabric.after = lambda request: Reply(202, None, EMPTY) if request in fabric.writes else None
    site.notebook("N")
    site.deploy()
    site.notebook("N", "newer()")
    site.deploy()
    api.destroy(target="prod")
    assert not fabric.items


def test_an_update_that_was_accepted_and_never_made_is_not_taken_for_done(site, fabric):
    site.notebook("N")
    site.deploy()
    site.notebook("N", "newer()")
    fabric.before = lambda request: Reply(202, None, EMPTY) if "update" in request.path else None
    api.apply(target="prod")
    assert list(site.changes()) == ["N.Notebook"]


@pytest.mark.parametrize("in_an_operation", [False, True])
@pytest.mark.parametrize(("is_retriable", "tries"), [(True, 4), (False, 1)])
def test_only_a_retriable_failure_is_tried_again(
    site, fabric, in_an_operation, is_retriable, tries
):
    failure, sent = {"errorCode": "Busy", "isRetriable": is_retriable}, []

    def fail(request):
        if request.method == "POST":
            sent.append(request)
            return fabric.accepted(dict) if in_an_operation else Reply(400, failure)
        is_poll = "/operations/" in request.path
        return Reply(200, {"status": "Failed", "error": failure}) if is_poll else None

    site.item("W.Warehouse")
    fabric.before = fail
    with pytest.raises(LelyError, match="Busy"):
        api.apply(target="prod")
    assert len(sent) == tries
