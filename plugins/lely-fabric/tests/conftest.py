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
