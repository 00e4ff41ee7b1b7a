"""Microsoft's sample workspace, from an empty workspace to an empty one."""

import json
import shutil

import pytest
from fabric_kit.items import SAMPLE
from fabric_kit.server import WORKSPACE

pytestmark = pytest.mark.skipif(not SAMPLE.is_dir(), reason="the sample workspace is absent")


def test_the_sample_deploys_shows_no_drift_and_is_destroyed(site, fabric):
    site.configure(path=str(SAMPLE), environment="PPE")
    assert [change["action"] for change in site.plan().values()] == ["create"] * 15
    assert not fabric.writes
    site.apply()

    notebook, lakehouse = fabric["Hello World.Notebook"], fabric["WithoutSchema.Lakehouse"]
    pipeline = fabric["Run Hello World.DataPipeline"]
    assert notebook.id in pipeline.text("pipeline-content.json")
    assert WORKSPACE in pipeline.text("pipeline-content.json")
    assert json.loads(pipeline.text(".schedules"))["schedules"][0]["enabled"] is False
    assert fabric["World.Environment"].id in notebook.text()
    assert fabric["World.Environment"].properties["published"]
    assert f'"default_lakehouse": "{lakehouse.id}"' in fabric["Example Notebook.Notebook"].text()
    assert f"endpoint: {lakehouse.id[:8]}.example" in fabric["Example Notebook.Notebook"].text()
    assert lakehouse.id in fabric["WithSchema.Lakehouse"].text("shortcuts.metadata.json")
    assert fabric["WithSchema.Lakehouse"].properties["enableSchemas"]
    for report in ("ABCD.Report", "ByConnection.Report"):
        assert fabric["ABC.SemanticModel"].id in fabric[report].text("definition.pbir")
    queries = fabric["SampleKQLQueryset.KQLQueryset"].text("RealTimeQueryset.json")
    assert f"https://{fabric['SampleEventhouse.Eventhouse'].id[:8]}" in queries
    assert fabric["Vars.VariableLibrary"].properties["activeValueSetName"] == "PPE"
    assert fabric.path_of(fabric["Hello World Subfolder.Notebook"].folder) == "/subfolder"

    unchecked = {"DefaultCaseInsensitive.Warehouse": "unchecked"}
    assert site.drift(code=0) == unchecked
    shutil.copytree(site.project.root / ".lely", site.project.root / "kept")
    site.forget()
    assert site.drift(code=0) == unchecked  # so the state hides no difference

    site.configure(path=str(SAMPLE), environment="PPE", state="kept/state")
    site.lely("destroy")
    assert not fabric.items and not fabric.folders
