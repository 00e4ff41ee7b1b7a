"""Work that people did in the workspace, and secrets that were deployed there."""

import json
import shutil

import pytest
from fabric_kit.items import notebook_parts
from lely_kit.loopback import Reply

from lely import api
from lely.errors import LelyError, Refused

pytestmark = pytest.mark.usefixtures("in_process")

CONTENT = "N.Notebook/notebook-content.py"
SECRET = "Sup3r-Secret-Conn-Key"


def refused(site):
    site.server.requests.clear()
    with pytest.raises(Refused, match="destructive changes need consent"):
        api.apply(target="prod")
    assert not site.server.writes


def shortcut(name, url="a"):
    return {"name": name, "path": "/Files", "target": {"adlsGen2": {"location": url}}}


def secret_rule(site):
    rule = {"find_value": "PLACEHOLDER", "replace_value": {"_ALL_": "$ENV:KEY"}}
    site.parameters(find_replace=[rule])


def everything_shown():
    documents = (api.plan("prod"), api.drift("prod"))
    return "".join(api.render(one, form) for one in documents for form in ("json", "text"))


def test_apply_overwrites_an_edit_only_with_consent_and_saves_it_first(site, fabric):
    site.notebook("N")
    site.deploy()
    fabric["N.Notebook"].parts = notebook_parts("a_week_of_work()")
    assert "a_week_of_work" in api.render(api.drift("prod"), "text")
    refused(site)
    ran = site.lely("apply", "--allow", "f:N.Notebook")
    (archive,) = site.project.root.glob(".lely/state/overwritten/*.zip")
    assert archive.name in ran.err
    assert "a_week_of_work()" in site.copies()[CONTENT]
    assert "a_week_of_work" not in fabric["N.Notebook"].text()


@pytest.mark.parametrize("label", ["name", "description"])
def test_an_edited_label_needs_consent_too(site, fabric, label):
    site.notebook("N")
    site.deploy()
    setattr(fabric["N.Notebook"], label, "Theirs")
    refused(site)
    site.deploy("f")
    assert any("Theirs" in text for text in site.copies().values())


def test_restore_needs_no_consent_and_saves_the_edit(site, fabric):
    site.notebook("N")
    site.deploy()
    fabric["N.Notebook"].parts = notebook_parts("by_hand()")
    api.restore("prod")
    assert "by_hand()" in site.copies()[CONTENT]
    assert site.changes() == {}


def test_a_reference_to_an_item_that_is_made_again_is_no_edit(site, fabric):
    site.notebook("N")
    site.pipeline("P", "N")
    site.deploy()
    del fabric.items[fabric["N.Notebook"].id]
    site.deploy()
    assert site.copies() == {}


def test_an_item_is_saved_before_apply_deletes_it(site, fabric):
    site.notebook("N")
    site.deploy()
    fabric["N.Notebook"].parts = notebook_parts("by_hand()")
    site.remove("N.Notebook")
    site.deploy("f")
    assert "by_hand()" in site.copies()[CONTENT]


def test_nothing_is_overwritten_if_the_copy_cannot_be_saved(site, fabric):
    site.notebook("N")
    site.deploy()
    fabric["N.Notebook"].parts = notebook_parts("by_hand()")
    site.project.write(".lely/state/overwritten", "a file in the way")
    assert "cannot write" in site.lely("restore", code=1).err
    assert "by_hand()" in fabric["N.Notebook"].text()


def test_consent_to_one_edit_is_no_consent_to_the_next(site, fabric):
    site.notebook("N")
    fabric.add("Notebook", "N", parts=notebook_parts("first()"))
    plan = api.plan("prod")
    fabric["N.Notebook"].parts = notebook_parts("second()")  # both are hidden in the diff
    with pytest.raises(LelyError, match="did not show"):
        api.apply(plan, allow=["f"])
    assert "second()" in fabric["N.Notebook"].text()


def test_only_our_own_shortcuts_go_without_consent(site, fabric):
    def theirs_appears(request):  # while we deploy, so it is part of what is read back
        if "updateDefinition" in request.path:
            both = [shortcut("ours"), shortcut("theirs")]
            fabric["L.Lakehouse"].parts["shortcuts.metadata.json"] = json.dumps(both).encode()

    site.item("L.Lakehouse", {"shortcuts.metadata.json": [shortcut("old"), shortcut("ours")]})
    site.deploy()
    site.item("L.Lakehouse", {"shortcuts.metadata.json": [shortcut("ours")]})
    fabric.after = theirs_appears
    site.deploy()
    fabric.after = lambda request: None

    site.item("L.Lakehouse", {"shortcuts.metadata.json": [shortcut("ours", "b")]})
    assert "Files/theirs" in site.changes()["L.Lakehouse"].warnings[0]
    refused(site)
    site.deploy("f")
    assert "theirs" in site.copies()["L.Lakehouse/shortcuts.metadata.json"]


@pytest.mark.parametrize(
    ("state", "rule"),
    [("kept", "gone"), ("lost", "stays"), ("lost", "gone"), ("stale", "rotated")],
)
def test_a_deployed_secret_is_in_no_diff(site, fabric, monkeypatch, tmp_path, state, rule):
    site.notebook("N", "kept()")
    site.deploy()
    shutil.copytree(".lely", tmp_path / "stale")
    secret_rule(site)
    site.notebook("N", "kept()\nkey = 'PLACEHOLDER'")
    site.lely("apply", env={"KEY": SECRET})
    assert SECRET in fabric["N.Notebook"].text()

    site.notebook("N", "kept()\nkey = get_secret()")
    monkeypatch.setenv("KEY", SECRET if rule == "stays" else "another-value")
    if rule == "gone":
        site.parameters()
    if state != "kept":
        site.forget()
    if state == "stale":
        shutil.copytree(tmp_path / "stale", ".lely")
    shown = everything_shown()
    assert SECRET not in shown and "get_secret()" in shown


@pytest.mark.parametrize("deployed", [SECRET, "short"])
def test_a_saved_copy_holds_the_work_and_not_the_secret(site, fabric, monkeypatch, deployed):
    secret_rule(site)
    site.notebook("N", "key = 'PLACEHOLDER'")
    site.item("P.DataPipeline", {"pipeline-content.json": {"key": "PLACEHOLDER"}})
    site.lely("apply", env={"KEY": deployed})
    fabric["N.Notebook"].parts["notebook-content.py"] += b"by_hand()\n"
    edited = {"key": deployed, "later": "by_hand"}
    fabric["P.DataPipeline"].parts["pipeline-content.json"] = json.dumps(edited).encode()
    monkeypatch.setenv("KEY", "a-rotated-value")
    site.deploy("f")
    copies = site.copies()
    assert copies[CONTENT].endswith("key = '***'\nby_hand()")
    assert json.loads(copies["P.DataPipeline/pipeline-content.json"]) == edited | {"key": "***"}
    assert deployed not in "".join(site.state).replace("shortcuts", "")


def test_a_read_that_fails_while_saving_changes_nothing(site, fabric):
    site.notebook("N")
    site.deploy()
    fabric["N.Notebook"].parts = notebook_parts("by_hand()")
    plan, reads = api.plan("prod"), []

    def fail_after_the_fresh_plan(request):
        if "getDefinition" in request.path:
            reads.append(request)
            return Reply(404, {"errorCode": "Gone"}) if len(reads) > 1 else None
        return None

    fabric.before = fail_after_the_fresh_plan
    with pytest.raises(LelyError, match="Gone"):
        api.apply(plan, allow=["f"])
    assert "by_hand()" in fabric["N.Notebook"].text()
