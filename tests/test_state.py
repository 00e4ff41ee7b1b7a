import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import obstore
import pytest
from lely_kit.projects import wait_until
from lely_kit.s3 import minio

from lely.errors import LelyError, Refused
from lely.toolkit import lease
from lely.toolkit.state import State, open_store

HOLDER = """
import pathlib, sys, time
from lely.toolkit import lease
from lely.toolkit.state import State, open_store
lease.LEASE_SECONDS = 2
store = open_store(sys.argv[1], pathlib.Path(), {}, remote=True)
with State(store, "../a", int, 1).locked() as held:
    held.save(1)
    pathlib.Path("held").touch()
    time.sleep(100)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3")) as env:
        yield env


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    return f"s3://lely/{tmp_path.name}"


@pytest.fixture(params=["folder", "bucket"])
def location(request):
    return request.getfixturevalue("bucket") if request.param == "bucket" else "state"


def state_at(location, project, name="../a", version=1):
    return State(open_store(location, project.root, {}, remote=True), name, int, version)


def test_what_is_saved_is_read_back_by_name_and_version(location, project):
    assert state_at(location, project).read() is None
    assert list(project.root.iterdir()) == []
    with state_at(location, project).locked() as held:
        assert held.value is None
        held.save(1)
        held.save(2)
    assert state_at(location, project).read() == 2
    assert state_at(location, project, name="./a").read() is None
    assert not list(project.root.glob("*.json"))
    with pytest.raises(LelyError, match="version 1, not 2"):
        state_at(location, project, version=2).read()


def test_of_many_runs_at_once_no_write_is_lost(location, project):
    def count_up(_):
        with suppress(Refused), state_at(location, project).locked() as held:
            held.save((held.value or 0) + 1)
            return 1
        return 0

    with ThreadPoolExecutor(8) as pool:
        assert 1 <= sum(pool.map(count_up, range(40))) == state_at(location, project).read()


def test_a_live_run_keeps_its_lock_and_a_killed_one_loses_it(location, project):
    def is_free():
        with suppress(Refused), state_at(location, project).locked() as held:
            return held.value == 1

    with project.start("python", "-c", HOLDER, location) as holder:
        wait_until(lambda: project.has("held"))
        time.sleep(3 if "://" in location else 0)  # longer than one lease
        still_held = not is_free()
        holder.kill()
    assert still_held
    wait_until(is_free)


def test_a_write_from_elsewhere_is_not_overwritten(bucket, project):
    state = state_at(bucket, project)
    with state.locked() as held:
        held.save(1)
        file = state.location.rpartition("/")[2]
        obstore.store.from_url(bucket).put(file, b'{"version": 1, "state": 7}')
        for _ in range(2):
            with pytest.raises(Refused, match="another run wrote"):
                held.save(2)
    assert state.read() == 7


def test_a_run_that_lost_its_lease_does_not_write(bucket, project, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)
    state = state_at(bucket, project)
    with state.locked() as held:
        obstore.store.from_url(bucket).put(f"{state.location.rpartition('/')[2]}.lock", b"{}")
        time.sleep(0.5)
        with pytest.raises(Refused) as raised:
            held.save(1)
    assert raised.value.code == "locked"
    assert state.read() is None


def test_a_read_that_fails_is_never_missing_state(bucket, project, monkeypatch):
    project.write("state", "a file, where a folder should be")
    for location, code in (("s3://no-such-bucket", "store"), ("state", "file")):
        with pytest.raises(LelyError) as raised:
            state_at(location, project).read()
        assert raised.value.code == code
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    with pytest.raises(LelyError, match="SignatureDoesNotMatch"):
        state_at(bucket, project).read()


def test_in_ci_a_remote_target_must_name_its_state(project):
    assert open_store(None, project.root, {"CI": "true"}, remote=False).location.endswith("state")
    with pytest.raises(LelyError, match="must name its `state`"):
        open_store(None, project.root, {"CI": "true"}, remote=True)
