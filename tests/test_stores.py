"""The store and the lease, on a folder, MinIO and Azurite."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from lely_kit.azurite import azurite
from lely_kit.loopback import Loopback, Reply, route
from lely_kit.projects import wait_until
from lely_kit.s3 import PASSWORD, USER, minio

from lely.errors import LelyError, Refused
from lely.toolkit.lease import Claim, Lease, force_release
from lely.toolkit.stores import store_at

SERVERS = [pytest.param(server, marks=pytest.mark.servers) for server in (minio, azurite)]


@pytest.fixture(scope="module", params=[None, *SERVERS])
def server(request, tmp_path_factory):
    if not request.param:
        yield {}
        return
    with request.param(tmp_path_factory.mktemp("server")) as env:
        yield env


@pytest.fixture
def store(server, monkeypatch, tmp_path):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    scheme = "s3" if "AWS_ENDPOINT" in server else "az"
    return store_at(f"{scheme}://lely/{tmp_path.name}" if server else "store", tmp_path)


def test_files_are_written_listed_copied_and_deleted(store):
    assert (store.read("a"), store.list().files) == (None, [])
    for key in ("a", "b c/é%20#1", "b c/z", "b c/deeper/x"):
        store.write(key, key.encode())
    assert (store.list().folders, [file.name for file in store.list().files]) == (["b c"], ["a"])
    assert [file.name for file in store.list("b c", after="z").files] == ["é%20#1"]
    assert sorted(file.name for file in store.walk("b c")) == ["deeper/x", "z", "é%20#1"]
    store.at("copy").copy(store.at("b c"), "é%20#1")
    store.delete(["b c/é%20#1", "never there"])
    with store.open("copy/é%20#1") as file:
        file.seek(-2, os.SEEK_END)
        assert (file.read(), store.read("b c/é%20#1")) == (b"#1", None)


def test_of_many_writers_exactly_one_wins(store):
    def contents(turn):
        return [f"{turn} {writer}".encode() for writer in range(8)]

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda content: store.create("f", content), contents(0))) == 1
        seen = store.read("f")
        written = pool.map(lambda content: store.replace("f", content, seen), contents(1))
        assert [one.content for one in written if one] == [store.read("f").content]


@pytest.mark.servers
def test_an_aws_profile_signs_in(tmp_path, monkeypatch):
    with minio(tmp_path) as env:
        settings = {"aws_access_key_id": USER, "aws_secret_access_key": PASSWORD}
        settings |= {"endpoint_url": env["AWS_ENDPOINT"], "region": "us-east-1"}
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        (tmp_path / "config").write_text(f"[profile ours]\n{lines}")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        monkeypatch.setenv("AWS_PROFILE", "ours")
        assert store_at("s3://lely/p", tmp_path).create("a", b"1")
        monkeypatch.setenv("AWS_PROFILE", "other")
        with pytest.raises(LelyError, match=r"cannot sign in to AWS.*other"):
            store_at("s3://lely/p", tmp_path).read("a")


class AzureRefusing(Loopback):
    @route("GET", "/.*")
    def refuse(self, request):
        return Reply(403)


def test_az_login_reaches_a_onelake_workspace_with_a_space_and_a_dot(project, monkeypatch):
    expiry = f"{datetime.now() + timedelta(hours=3):%Y-%m-%d %H:%M:%S.%f}"
    token = json.dumps({"accessToken": "dummy-token", "expiresOn": expiry, "tokenType": "Bearer"})
    project.write("bin/az", f"#!/bin/sh\necho '{token}'\n")
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with AzureRefusing() as azure:
        for name in ("AZURE_STORAGE_ENDPOINT", "AZURE_MSI_ENDPOINT", "AZURE_PROXY_URL"):
            monkeypatch.setenv(name, azure.url)
        monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
        url = "abfss://Sales v1.2@onelake.dfs.fabric.microsoft.com/A.Lakehouse/Files"
        with pytest.raises(LelyError, match="403"):
            store_at(url, project.root).read("state")
    (request,) = azure.requests
    assert request.path == "/Sales%20v1.2/A.Lakehouse/Files/state"
    assert request.headers["Authorization"] == "Bearer dummy-token"


def test_an_error_does_not_show_a_signature(project, monkeypatch):
    with AzureRefusing() as azure:
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", azure.url)
        monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "dummy")
        monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", "sv=1&sig=dummysignature")
        with pytest.raises(LelyError, match="403") as raised:
            store_at("az://lely", project.root).read("state")
    assert azure.requests[0].query["sig"] == "dummysignature"
    assert "dummysignature" not in str(raised.value)


class InMemory:
    """A lease that never runs out by itself."""

    def __init__(self):
        self.holder, self.renewed = None, threading.Semaphore(0)

    def read(self):
        return self.holder and Claim(self.holder, 60)

    def swap(self, expected, holder, seconds):
        if self.holder != expected:
            return False
        self.holder = holder
        return True


def is_lost(lease):
    try:
        lease.check()
    except Refused:
        return True
    return False


def test_a_lease_that_was_freed_by_force_is_not_taken_back():
    record = InMemory()
    with Lease(record, "a", "prod", seconds=1, on_renewal=record.renewed.release) as lease:
        assert record.renewed.acquire(timeout=60)
        with pytest.raises(Refused, match="run a is changing prod"), Lease(record, "b", "prod"):
            pass
        assert force_release(record) == "a"
        wait_until(lambda: is_lost(lease))
        assert record.holder is None
        record.holder = "b"
    assert record.holder == "b"
