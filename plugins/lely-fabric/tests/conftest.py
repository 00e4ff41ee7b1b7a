import pytest
from fabric_kit.items import Site
from fabric_kit.server import FabricServer


@pytest.fixture
def fabric():
    with FabricServer() as server:
        yield server


@pytest.fixture
def site(project, fabric):
    return Site(project, fabric)


@pytest.fixture
def in_process(site, monkeypatch):
    """For `lely.api`. The secrets that one test registers must not be masked in the next."""
    monkeypatch.chdir(site.project.root)
    monkeypatch.setenv("FABRIC_TOKEN", site.project.env["FABRIC_TOKEN"])
    monkeypatch.setattr("lely.toolkit.masking._secrets", set())
    monkeypatch.setattr("lely.toolkit.masking._spellings", [])
    monkeypatch.setattr("lely.toolkit.masking._base64_pieces", set())
