import pytest
from govern_kit.account import Account
from govern_kit.estates import Estate


@pytest.fixture
def local(project):
    return Estate(project)


@pytest.fixture
def remote(project):
    with Account() as account:
        yield Estate(project, account)


@pytest.fixture(params=["local", "remote"])
def estate(request):
    """The test runs on a real lakehouse, and again on the loopback workspace."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def here(project, monkeypatch):
    """Lets `lely.api` run the project in this process, which is far cheaper than the command."""

    def enter(estate):
        monkeypatch.chdir(project.root)
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        return estate

    return enter
