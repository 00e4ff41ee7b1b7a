import pytest
from stevin_kit.sites import Site
from stevin_kit.spark_site import SparkSite
from stevin_kit.warehouse import Warehouse

from stevin.backends.spark.session import SETTINGS

# These need another author's program. tox.ini beside pyproject.toml runs them.
collect_ignore = ["with_peer"]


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


@pytest.fixture
def on_spark(project, spark_address, spark, spark_schema, monkeypatch):
    # Compiling a query to Java takes longer than running it on a test's few rows.
    monkeypatch.setitem(SETTINGS, "spark.sql.codegen.wholeStage", "false")
    return SparkSite(project.root, spark_address, spark, spark_schema)


@pytest.fixture(params=["local", "remote", pytest.param("on_spark", marks=pytest.mark.servers)])
def site(request):
    """The test runs on real Delta tables, and again on the loopback warehouse.

    One that is marked `spark` also runs on a Spark Connect server.
    """
    return request.getfixturevalue(request.param)


def pytest_collection_modifyitems(items):
    """A case takes Spark several seconds, so only those that ask for it run there."""

    def is_kept(item):
        site = item.callspec.params.get("site") if hasattr(item, "callspec") else None
        return site != "on_spark" or item.get_closest_marker("spark")

    items[:] = filter(is_kept, items)
