"""Drift and restore."""

import subprocess
import sys

from fabric_kit.items import notebook_parts
from hypothesis import given, settings
from hypothesis import strategies as st

from lely_fabric import LiveItem, SourceItem, compare


def edit(fabric, name, code="by_hand()"):
    fabric[f"{name}.Notebook"].parts = notebook_parts(code)


def test_each_cause_is_told_apart_and_restore_undoes_only_drift(site, fabric):
    for name in (
        "Same",
        "Edited",
        "Deleted",
        "Pending",
        "Both",
        "Moved",
        "Renamed",
        "Secret",
        "Old",
    ):
        site.notebook(name)
    site.pipeline("Nightly", "Deleted")
    site.item("Lake.Lakehouse", {"lakehouse.metadata.json": {}})
    site.apply()
    assert site.drift(code=0) == {}

    for name in ("Edited", "Both", "Secret"):
        edit(fabric, name)
    for name in ("Pending", "Both", "New"):
        site.notebook(name, "newer()")
    site.remove("Old.Notebook")
    del fabric.items[fabric["Deleted.Notebook"].id]
    fabric["Moved.Notebook"].folder = fabric.add_folder("Archive")
    fabric["Renamed.Notebook"].name = "Other"
    fabric["Secret.Notebook"].protected = True
    fabric.add("Dashboard", "Draft")
    left = {
        **dict.fromkeys(("Pending.Notebook", "New.Notebook", "Old.Notebook"), "source"),
        "Both.Notebook": "both",
        "Secret.Notebook": "unchecked",
        "Draft.Dashboard": "unmanaged",
    }
    drifted = ("Edited.Notebook", "Moved.Notebook", "Renamed.Notebook", "Nightly.DataPipeline")
    state = site.state
    fabric.requests.clear()
    assert site.drift() == left | dict.fromkeys(drifted, "target") | {"Deleted.Notebook": "missing"}
    assert not fabric.writes

    site.lely("restore")
    assert site.drift() == left
    assert site.state == state
    assert "by_hand" in fabric["Both.Notebook"].text()
    assert "by_hand" in fabric["Secret.Notebook"].text()
    assert fabric["Deleted.Notebook"].id in fabric["Nightly.DataPipeline"].text(
        "pipeline-content.json"
    )
    assert {key for key, change in site.plan().items() if change["destructive"]} == {
        "Both.Notebook",
        "Old.Notebook",
    }
    site.apply("--allow-destructive")


def test_restored_items_are_still_ours(site, fabric):
    site.notebook("Orders")
    site.pipeline("Nightly", "Orders")
    site.apply()
    fabric.items.clear()
    site.lely("restore")
    assert site.plan() == {}
    site.item("Nightly.DataPipeline", {"extra.json": {"a": 1}})
    assert site.drift() == {"Nightly.DataPipeline": "source"}
    site.lely("destroy")
    assert not fabric.items


def test_restore_leaves_what_needs_a_pending_change(site, fabric):
    site.notebook("Orders")
    site.pipeline("Nightly", "Orders")
    site.apply()
    fabric.items.clear()
    site.notebook("Orders", "newer()")
    site.lely("restore")
    assert not fabric.items


def test_without_a_state_overwriting_is_destructive(site, fabric):
    site.notebook("Orders")
    site.notebook("Absent")
    fabric.add("Notebook", "Orders", parts=notebook_parts("theirs()"))
    assert site.drift() == {"Orders.Notebook": "unknown", "Absent.Notebook": "missing"}
    for command in ("apply", "restore"):
        assert "f:Orders.Notebook" in site.lely(command, code=2).err
    assert not fabric.writes
    site.lely("restore", "--allow", "f")
    assert site.drift(code=0) == {}
    assert site.state == []


def test_overwriting_a_namesake_of_a_deleted_item_is_destructive(site, fabric):
    site.notebook("Orders")
    site.apply()
    fabric.items.clear()
    fabric.add("Notebook", "Orders", parts=notebook_parts("theirs()"))
    assert site.drift() == {"Orders.Notebook": "unknown"}
    for command in ("apply", "restore"):
        site.lely(command, code=2, error="need consent")
    assert "theirs()" in fabric["Orders.Notebook"].text()
    site.apply("--allow", "f")


def test_an_item_that_is_found_in_place_gets_its_settings(site, fabric):
    for name in ("Same", "Elsewhere/Moved"):
        site.item(f"{name}.VariableLibrary", {"valueSets/PROD.json": {"name": "PROD"}})
    parts = {"valueSets/PROD.json": b'{"name": "PROD"}'}
    found = [fabric.add("VariableLibrary", name, parts=parts) for name in ("Same", "Moved")]
    assert site.drift() == {"Moved.VariableLibrary": "unknown"}
    assert site.plan()["Same.VariableLibrary"]["detail"] == ["then activates the value set PROD"]
    site.apply("--allow", "f:Moved.VariableLibrary")
    assert [item.properties for item in found] == [{"activeValueSetName": "PROD"}] * 2
    site.lely("destroy")
    assert len(fabric.items) == 2


def test_items_that_already_match_are_recorded_without_a_write(site, fabric):
    site.notebook("Orders")
    fabric.add("Notebook", "Orders", parts=notebook_parts("print(1)"))
    assert site.plan()["state"]["action"] == "run"
    site.apply()
    assert not fabric.writes
    site.notebook("Orders", "newer()")
    assert site.drift() == {"Orders.Notebook": "source"}


def test_an_unreadable_item_is_overwritten_only_with_consent(site, fabric):
    site.notebook("Secret")
    site.apply()
    fabric["Secret.Notebook"].protected = True
    fabric["Secret.Notebook"].folder = fabric.add_folder("Archive")
    assert site.drift() == {"Secret.Notebook": "target"}
    site.lely("restore")
    assert fabric["Secret.Notebook"].folder
    site.notebook("Secret", "newer()")
    site.lely("apply", code=2, error="need consent")
    site.apply("--allow", "f")


def test_a_rewrite_that_nobody_documented_is_no_drift(site, fabric):
    fabric.quirk = lambda path, content: content + b"# stamped"
    site.notebook("Orders")
    site.apply()
    site.notebook("Orders", "newer()")
    assert site.drift() == {"Orders.Notebook": "source"}
    site.apply()
    edit(fabric, "Orders")
    assert site.drift() == {"Orders.Notebook": "target"}


def test_the_comparison_loads_no_network_library():
    code = "import sys, lely_fabric; assert not {'requests', 'azure'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@settings(derandomize=True, database=None, deadline=None)
@given(*[st.tuples(st.sampled_from(["a", "b", "c"]), st.sampled_from(["", "x"]))] * 3)
def test_the_cause_follows_from_which_side_changed(deployed, source, live):
    def sides(ours, theirs):
        return (
            [SourceItem("Notebook", "N", ours[1], parts=notebook_parts(ours[0]))],
            [LiveItem("Notebook", "N", theirs[1], id="1", parts=notebook_parts(theirs[0]))],
        )

    (first,) = compare(*sides(deployed, deployed))
    (verdict,) = compare(*sides(source, live), {"N.Notebook": first.goal})
    differing = [n for n in (0, 1) if source[n] != live[n]]
    changed = tuple(any(side[n] != deployed[n] for n in differing) for side in (source, live))
    causes = {(True, True): "both", (True, False): "source", (False, True): "target"}
    assert verdict.cause == causes.get(changed)
    assert bool(verdict.change and verdict.change.destructive) == changed[1]
