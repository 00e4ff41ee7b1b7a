"""`select`, `exclude`, `names`, and items that swap their names."""

import json
from base64 import b64decode
from itertools import count

import pytest
from fabric_kit.items import logical, notebook_parts
from lely_kit.loopback import HANG_UP

from lely import api
from lely.errors import LelyError

pytestmark = pytest.mark.usefixtures("in_process")


def test_only_selected_items_are_deployed_and_others_can_be_referred_to(site, fabric):
    site.notebook("Load")
    site.notebook("Scratch")
    site.pipeline("Nightly", "Load")
    site.item("Not valid.Lakehouse")
    site.configure(select=["*.notebook", "Nightly.*", "Typo"], exclude=["Scratch.*", "Load.*"])
    api.validate()
    assert "Load.Notebook, which is excluded and not deployed" in site.lely("plan", code=1).err

    theirs = fabric.add("Notebook", "Load", parts=notebook_parts("theirs()"))
    assert site.planned().notes == ("select: 'Typo' matches no item; an item is called NAME.TYPE",)
    site.deploy()
    assert fabric.names == {"Load.Notebook", "Nightly.DataPipeline"}
    assert theirs.id in fabric["Nightly.DataPipeline"].text("pipeline-content.json")
    assert "theirs()" in theirs.text()
    assert [item.key for item in api.status("prod").steps[0].overview.items] == [
        "Nightly.DataPipeline"
    ]


@pytest.mark.parametrize("option", [{"exclude": ["Kept*"]}, {"select": ["Other.*"]}])
def test_an_excluded_item_is_never_deleted_and_stays_ours(site, fabric, option):
    for name in ("Kept", "Kept2", "Other"):
        site.notebook(name)
    site.configure(names={"Kept.Notebook": "dev"})
    site.deploy()
    site.remove("Kept.Notebook")
    site.notebook("Other", "newer()")
    site.configure(**option)
    site.deploy("f")
    api.destroy(target="prod")
    assert fabric.names == {"dev.Notebook", "Kept2.Notebook"}
    site.configure()
    api.destroy(target="prod")
    assert not fabric.items


def test_an_eventhouse_is_kept_for_its_excluded_database(site, fabric):
    site.item("Logs.Eventhouse", {"EventhouseProperties.json": {}})
    properties = {"parentEventhouseItemId": logical("Logs.Eventhouse")}
    site.item("Logs.KQLDatabase", {"DatabaseProperties.json": properties})
    site.deploy()
    site.configure(exclude=["*.KQLDatabase"])
    api.destroy(target="prod")
    assert fabric.names == {"Logs.Eventhouse", "Logs.KQLDatabase"}


def test_an_item_has_another_name_in_the_workspace(site, fabric):
    site.item("Sales.Lakehouse")
    site.notebook("N", "LAKE")
    value = {"_ALL_": "$items.Lakehouse.Sales.$id"}
    site.parameters(find_replace=[{"find_value": "LAKE", "replace_value": value, "item_name": "N"}])
    say = {"command": ["test", "-n", "${steps.f.items.Lakehouse.Sales.id}"]}
    names = {"Sales.Lakehouse": "Sales_prod", "N.Notebook": "N prod"}
    site.configure({"name": "say", "uses": "run", "with": say}, names=names)
    site.deploy()
    lakehouse = fabric["Sales_prod.Lakehouse"]
    assert lakehouse.id in fabric["N prod.Notebook"].text()
    (sent,) = [request.body for request in fabric.writes if b"N prod" in request.raw]
    platform = json.loads(b64decode(sent["definition"]["parts"][0]["payload"]))
    assert platform["metadata"]["displayName"] == "N prod"

    site.configure(names=names | {"Sales.Lakehouse": "Sales_eu"})
    site.deploy()
    assert fabric["Sales_eu.Lakehouse"] is lakehouse


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"Sale.Lakehouse": "x"}, "no item 'Sale.Lakehouse'"),
        ({"Sales.Lakehouse": "sales-prod"}, "must be a letter"),
        ({"Sales.Lakehouse": "Other"}, "defined twice"),
    ],
)
def test_a_wrong_name_is_refused_at_validate(site, names, words):
    site.item("Sales.Lakehouse")
    site.item("Other.Lakehouse")
    site.configure(names=names)
    with pytest.raises(LelyError, match=words):
        api.validate()


@pytest.mark.parametrize("lost_write", range(5))
def test_items_swap_names_also_after_a_write_whose_answer_is_lost(site, fabric, lost_write):
    for name in "ABC":
        site.notebook(name, f"{name}()")
    site.deploy()
    for old, new in ("AB", "BC", "CA"):
        site.notebook(old, f"{old}()", displayName=new)
    plan, writes = api.plan("prod"), count(1)
    assert not plan.steps[0].plan.destructive
    if lost_write:
        fabric.after = lambda request: (
            HANG_UP if request.method == "PATCH" and next(writes) == lost_write else None
        )
        with pytest.raises(LelyError, match="no answer"):
            api.apply(plan)
    api.apply(plan)
    assert {item.name: item.text()[-4:-3] for item in fabric.items.values()} == dict(
        ["BA", "CB", "AC"]
    )
    assert site.changes() == {}


def test_a_new_lakehouse_takes_the_name_of_a_renamed_one(site, fabric):
    site.item("Lake.Lakehouse")
    site.deploy()
    site.item("Lake.Lakehouse", displayName="Archive")
    schemas = {"lakehouse.metadata.json": {"defaultSchema": "dbo"}}
    site.item("New.Lakehouse", schemas, displayName="Lake")
    site.deploy()
    assert fabric["Lake.Lakehouse"].properties["enableSchemas"]


def test_a_placeholder_folder_is_passed_over_with_a_note(site):
    site.notebook("N")
    site.project.write("ws/Later.Report/README.md", "to do")
    api.validate()
    assert site.planned().notes == ("Later.Report holds no definition, so it is passed over",)
    site.deploy()
