import pytest
from stevin_kit.sites import Site
from stevin_kit.warehouse import Warehouse

# These need a JVM or another author's program. tox.ini beside pyproject.toml runs them.
collect_ignore = ["on_spark/test_on_spark.py", "with_peer"]


@pytest.fixture
def warehouse():
    with Warehouse() as running:
        yield running


@pytest.fixture
def local(project):
    return Site(project.root)


@pytest.fixture
def remote(project, warehouse):
    project.env |= warehouse.env
    return Site(project.root, warehouse)


@pytest.fixture(params=["local", "remote"])
def site(request):
    """The test runs on real Delta tables, and again on the loopback warehouse."""
    return request.getfixturevalue(request.param)
