"""Plan, apply and destroy."""

import json
import os

import pytest
from fabric_kit.items import HEADING, ZERO, logical
from fabric_kit.server import WORKSPACE


def calls(fabric):
    return sorted((request.method, request.path.rpartition("/")[2]) for request in fabric.writes)


def test_only_what_differs_is_shown_and_sent(site, fabric):
    site.notebook("Data/Deep/Orders", "a = 1\nb = 2")
    site.notebook("Same")
    site.pipeline("Nightly", "Orders")
    site.apply()
    assert fabric.path_of(fabric["Orders.Notebook"].folder) == "/Data/Deep"
    assert fabric["Orders.Notebook"].id in fabric["Nightly.DataPipeline"].text(
        "pipeline-content.json"
    )

    site.notebook("Data/Deep/Orders", "a = 1\nb = 3")
    (change,) = site.plan().values()
    assert not change["destructive"]
    assert change["detail"] == ["notebook-content.py: changed"]
    (diff,) = change["diffs"]
    assert (diff["before"][-5:], diff["after"][-5:]) == ("b = 2", "b = 3")
    fabric.requests.clear()
    site.apply()
    assert calls(fabric) == [("POST", "updateDefinition")]


def test_a_rename_and_a_move_keep_the_item(site, fabric):
    site.notebook("Orders")
    site.pipeline("Nightly", "Orders")
    site.apply()
    item = fabric["Orders.Notebook"]
    site.remove("Orders.Notebook")
    site.notebook("Archive/Orders", displayName="Commandes d'été", description="Kept")
    site.notebook("New", displayName="Orders")  # takes the name that is set free
    assert set(site.plan()) == {"Commandes d'été.Notebook", "Orders.Notebook"}
    site.apply()
    assert fabric["Commandes d'été.Notebook"] is item
    assert (item.description, fabric.path_of(item.folder)) == ("Kept", "/Archive")
    assert ("POST", "updateDefinition") not in calls(fabric)


def test_items_that_refer_to_each_other_or_to_themselves_are_deployed(site, fabric):
    site.notebook("A", f"run('{logical('B.Notebook')}')")
    site.notebook("B", f"run('{logical('A.Notebook')}')")
    shortcut = [{"target": {"oneLake": {"itemId": ZERO, "workspaceId": ZERO}}}]
    site.item("Lake.Lakehouse", {"shortcuts.metadata.json": shortcut})
    site.apply()
    assert fabric["B.Notebook"].id in fabric["A.Notebook"].text()
    assert fabric["A.Notebook"].id in fabric["B.Notebook"].text()
    (sent,) = json.loads(fabric["Lake.Lakehouse"].text("shortcuts.metadata.json"))
    assert sent["target"]["oneLake"] == {
        "itemId": fabric["Lake.Lakehouse"].id,
        "workspaceId": WORKSPACE,
    }


def test_outputs_give_each_id_to_later_steps(site, fabric):
    site.notebook("Hello World")
    ids = "${steps.f.workspace_id} ${steps.f.items.Notebook.Hello_World.id}"
    site.configure({"name": "say", "uses": "run", "with": {"command": ["echo", ids]}})
    assert f"{WORKSPACE} " in (said := site.lely("apply").err)
    assert fabric["Hello World.Notebook"].id in said
    (listed,) = site.lely("status", "-f", "json").json["steps"][0]["overview"]["items"]
    assert listed["id"] == fabric["Hello World.Notebook"].id


def test_only_what_we_deployed_is_deleted_and_only_with_consent(site, fabric):
    fabric.add("Notebook", "Draft", folder=fabric.add_folder("Theirs"))
    fabric.add("Lakehouse", "Found")
    site.item("Found.Lakehouse", {"lakehouse.metadata.json": {}})
    for name in ("Old", "Ours/Kept", "Theirs/Guest"):
        site.notebook(name)
    site.apply()

    site.remove("Old.Notebook")
    assert site.plan()["Old.Notebook"]["action"] == "delete"
    site.lely("apply", code=2, error="need consent")
    site.apply("--allow", "f:Old.Notebook")
    site.notebook("Old")  # its name is still reserved
    assert "waiting for Fabric to release" in site.apply().err

    site.lely("destroy")
    assert fabric.names == {"Draft.Notebook", "Found.Lakehouse"}
    assert [folder["displayName"] for folder in fabric.folders.values()] == ["Theirs"]


def test_a_namesake_of_a_deleted_item_is_not_ours(site, fabric):
    site.notebook("Orders")
    site.apply()
    del fabric.items[fabric["Orders.Notebook"].id]
    fabric.add("Notebook", "Orders", parts={"notebook-content.py": b"someone else's"})
    site.lely("destroy")
    assert fabric.names == {"Orders.Notebook"}


def test_an_eventhouse_that_holds_an_unmanaged_database_is_kept(site, fabric):
    site.item("Logs.Eventhouse", {"EventhouseProperties.json": {}})
    properties = {"parentEventhouseItemId": logical("Logs.Eventhouse")}
    site.item("Logs.Eventhouse/.children/Logs.KQLDatabase", {"DatabaseProperties.json": properties})
    site.apply()
    site.project.write("ws/Logs.Eventhouse/.children/Logs.KQLDatabase/Schema.kql", ".drop table T")
    assert site.plan()["Logs.KQLDatabase"]["destructive"]
    fabric.add(
        "KQLDatabase", "Theirs", properties={"parentEventhouseItemId": fabric["Logs.Eventhouse"].id}
    )
    site.lely("destroy")
    assert fabric.names == {"Logs.Eventhouse", "Theirs.KQLDatabase"}


def test_a_model_is_kept_while_an_unmanaged_report_uses_it(site, fabric):
    for name in ("Used", "Unused"):
        site.item(f"{name}.SemanticModel", {"definition/model.tmdl": "model Model"})
        link = {"datasetReference": {"byPath": {"path": f"../{name}.SemanticModel"}}}
        site.item(f"{name}.Report", {"definition.pbir": link})
    site.apply()
    fabric.add("Report", "Theirs", parts=fabric["Used.Report"].parts)
    site.lely("destroy")
    assert fabric.names == {"Used.SemanticModel", "Theirs.Report"}


def test_an_empty_file_of_the_users_own_is_deployed(site, fabric):
    site.notebook("N")
    site.apply()
    site.project.write("ws/N.Notebook/Resources/builtin/__init__.py", "")
    site.apply()
    assert fabric["N.Notebook"].parts["Resources/builtin/__init__.py"] == b""


@pytest.mark.parametrize("folder", ["", "N.Notebook"])
def test_a_name_that_is_not_utf8_is_named(site, folder):
    site.notebook("N")
    (site.root / folder / os.fsdecode(b"caf\xe9")).mkdir()
    assert r"caf\xe9' is not UTF-8" in site.lely("plan", code=1).err


def test_an_item_is_not_taken_for_an_empty_folder_of_items(site):
    site.notebook("N")
    site.configure(path="ws/N.Notebook")
    assert "name the folder above it" in site.lely("plan", code=1).err


def test_files_as_people_save_them(site, fabric):
    code = f"{HEADING}print('é')\n".replace("\n", "\r\n").encode("utf-8-sig")
    table, image = "a;é\r\n".encode("utf-16"), bytes(range(256))
    others = {"Resources/builtin/t.csv": table, "Resources/i.png": image, ".pbi/cache.abf": b"x"}
    site.item(
        "Donne\u0301es/Cafe\u0301.Notebook",
        {"notebook-content.py": code, **others},
        logical_id=ZERO,
    )
    site.item("Jupyter.Notebook", {"notebook-content.ipynb": {"cells": []}}, logical_id=ZERO)
    site.notebook("Target")
    content = json.dumps({"notebookId": logical("Target.Notebook").upper(), "workspaceId": ZERO})
    site.item("P.DataPipeline", {"pipeline-content.json": content.encode("utf-16")})
    site.project.write(
        "ws/V1.Lakehouse/item.metadata.json", '{"type":"Lakehouse","displayName":"V1"}'
    )
    site.project.write("ws/Gone.Report/.pbi/localSettings.json", "{}")
    site.apply()
    stored = fabric["Café.Notebook"]
    assert fabric.path_of(stored.folder) == "/Données"
    assert stored.parts == {
        "notebook-content.py": f"{HEADING}print('é')\n".encode(),
        "Resources/builtin/t.csv": table,
        "Resources/i.png": image,
    }
    assert fabric["Target.Notebook"].id in fabric["P.DataPipeline"].text("pipeline-content.json")
    site.forget()
    assert site.drift(code=0) == {"V1.Lakehouse": "unchecked"}


def test_every_fault_blocks_the_plan_before_anything_is_sent(site, fabric, tmp_path):
    site.notebook("Fine")
    site.item("My Lake.Lakehouse")
    site.notebook("v1.2/Dotted")
    site.notebook("Wordy", description="x" * 257)
    site.pipeline("Dangling", "Nowhere")
    site.item(
        "Lost.Report", {"definition.pbir": {"datasetReference": {"byPath": {"path": "../M"}}}}
    )
    site.notebook("a/Twin")
    site.notebook("b/Twin")
    site.item("Bare.Notebook", {"notebook-content.py": "print(1)"})
    site.item("Latin.Notebook", {"notebook-content.py": f"{HEADING}'é'".encode("cp1252")})
    site.item("Torn.DataPipeline", {"pipeline-content.json": "{"})
    site.project.write("ws/Broken.Notebook/.platform", "<<<<<<< HEAD")
    site.project.write("ws/Loose.Notebook/notebook-content.py", HEADING)
    site.notebook("Linked")
    (tmp_path / "private").write_text("text")
    (site.root / "Linked.Notebook/leak.txt").symlink_to(tmp_path / "private")
    site.notebook("Looped")
    (site.root / "Looped.Notebook/loop").symlink_to("loop")
    site.notebook("Typeless", type="")
    site.notebook("clash")
    fabric.add("Notebook", "Clash")
    expected = {
        "My Lake.Lakehouse": "must be a letter",
        "Dotted.Notebook": "folder name 'v1.2'",
        "Wordy.Notebook": "longer than 256",
        "Dangling.DataPipeline": f"notebookId {logical('Nowhere.Notebook')} is no item",
        "Lost.Report": "no semantic model at ../M",
        "Twin.Notebook": "a/Twin.Notebook and b/Twin.Notebook",
        "Bare.Notebook": "first line",
        "Latin.Notebook": "save it as UTF-8",
        "Torn.DataPipeline": "not valid JSON",
        "Broken.Notebook": ".platform cannot be read",
        "Loose.Notebook": "no .platform",
        "Linked.Notebook": "outside",
        "Looped.Notebook": "cannot read the file",
        "Typeless.": "no type of item",
        "clash.Notebook": "Clash.Notebook in the workspace has that name",
    }
    errors = [error["message"] for error in site.lely("plan", "-f", "json", code=1).json["errors"]]
    for key, words in expected.items():
        assert any(key in error and words in error for error in errors), key
    site.lely("apply", code=1, error="no semantic model")
    assert not fabric.writes
    assert {key for key, cause in site.drift().items() if cause == "blocked"} == set(expected)


def test_validate_checks_the_files_with_no_workspace(site, fabric):
    site.notebook("Fine")
    site.project.lely("validate")
    site.item("My Lake.Lakehouse")
    assert "must be a letter" in site.project.lely("validate", code=1).err
    site.parameters(find_replac=[])
    assert "parameter.yml:2" in site.project.lely("validate", code=1).err
    assert not fabric.requests


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workspace": "Sale"}, "Did you mean 'Sales'"),
        ({"path": "nowhere"}, "cannot read the folder"),
        ({"api_url": "http://127.0.0.1:1/v2"}, "end in /v1"),
        ({"token": "another-token"}, "Unauthorized"),
    ],
)
def test_a_wrong_option_is_named(site, options, words):
    site.configure(**options)
    assert words in site.lely("plan", code=1).err


def test_a_plan_file_holds_the_content_that_was_reviewed(site):
    site.notebook("Orders")
    site.lely("plan", "-o", "plan.json")
    site.notebook("Orders", "unreviewed()")
    assert "did not show" in site.lely("apply", "plan.json", code=2).err
