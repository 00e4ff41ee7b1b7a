import pytest
from bundle_kit.app import App
from bundle_kit.workspace import StandIn
from lely_kit.workspace import Workspace


@pytest.fixture
def databricks(project, tmp_path):
    with StandIn(tmp_path / "workspace") as stand_in:
        project.env |= stand_in.env
        yield stand_in


@pytest.fixture
def app(project, databricks):
    with Workspace() as workspace:
        project.env |= workspace.env
        app = App(project)
        app.steps()
        yield app
