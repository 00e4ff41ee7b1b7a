import pytest
from lely_kit.azurite import azurite
from lely_kit.proxy import Proxy
from lely_kit.s3 import minio
from stevin_kit.bucket_site import BucketSite


@pytest.fixture(scope="package", params=[minio, azurite], ids=["minio", "azurite"])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as env:
        yield env


@pytest.fixture
def bucket(server, project, monkeypatch):
    for name, value in server.items():
        monkeypatch.setenv(name, value)
    return BucketSite(project.root, server)


@pytest.fixture
def proxy(bucket, server, monkeypatch):
    """stevin's requests go through it. The test's own do not."""
    (variable,) = (name for name in server if name.endswith("ENDPOINT"))
    with Proxy(server[variable]) as running:
        monkeypatch.setenv(variable, running.url)
        yield running
