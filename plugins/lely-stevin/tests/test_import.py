"""`import`: the next plan holds claims and nothing else."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from stevin_kit.alterations import SqlError
from stevin_kit.drawn import TABLES, quick
from stevin_kit.everything import write_everything
from stevin_kit.sites import Site, column

from lely.errors import LelyError
from stevin import api
from stevin.model import Ref
from stevin.model import operations as op


def imported(site, **options):
    return api.import_schema(*site.opened(), "main.s", **options)


@pytest.mark.parametrize("form", ["yaml", "sql"])
def test_the_whole_language_comes_back_and_builds_another_catalog(site, form):
    write_everything(site)
    site.apply()
    site.run(op.UnsetProperties(("deltaplan.managed",)), name="people")
    shutil.rmtree(site.root / "tables")
    done = imported(site, format=form)
    assert (len(done.written), done.skipped) == (8, {})
    assert [step.title for step in site.plan().steps] == ["CLAIM ownership"]
    assert "left untouched" not in site.shown()
    site.apply()
    assert not any("main" in path.read_text().replace("domain", "") for path in done.written)
    other = Site(site.root, catalog="other")
    other.apply()
    assert other.live("people").columns[1].mask.function == "other.s.hide"


def test_an_edited_file_is_replaced_only_when_asked(local, project):
    local.table(column("id", "int"))
    local.apply()
    (local.root / "tables/t.yml").rename(mine := local.root / "tables/mine.yml")
    before = mine.read_text()
    assert "kept tables/mine.yml" in project.run("stevin", "import", "main.s").out
    assert (mine.read_text(), project.has("tables/t.yml")) == (before, False)
    assert imported(local, force=True).written == [mine]
    assert len(imported(local).unchanged) == 2


def test_a_first_import_starts_the_project(project, warehouse):
    project.env |= warehouse.env
    for sql in (
        "SCHEMA main.a",
        "SCHEMA main.b",
        "TABLE main.a.stevin (n INT)",
        "TABLE main.b.t (n INT)",
    ):
        warehouse.sql(f"CREATE {sql}")
    assert "no schema main.c" in project.run("stevin", "import", "main.c", code=1).err
    assert not project.has("stevin.yml")
    project.run("stevin", "import", "main.a")
    project.run("stevin", "import", "MAIN.B", "-f", "sql")
    assert project.has("tables/b/t.sql")
    assert not warehouse.writes
    steps = project.run("stevin", "plan", "-f", "json").json["steps"]
    assert [step["title"] for step in steps] == ["CLAIM ownership"] * 2


def test_what_is_not_ours_is_named_and_left_out(local):
    for name in ("t", "theirs", "loaded"):
        local.table(column("id", "int"), name=name)
    local.apply()
    local.run(op.SetProperties({"deltaplan.project": "crm"}), name="theirs")
    shutil.rmtree(local.root / "tables")
    local.configure(owned_elsewhere={"${catalog}.*.loaded": "fivetran"})
    skipped = imported(local).skipped
    assert skipped.keys() == {"main.s.theirs", "main.s.loaded"}
    assert "'crm'" in skipped["main.s.theirs"]
    with pytest.raises(LelyError, match=r"expected a catalog or catalog\.schema"):
        api.import_schema(*local.opened(), "main.s.t")


def test_a_table_that_cannot_be_read_does_not_stop_the_others(remote, warehouse):
    def refuse(sql):
        if sql.startswith("SHOW CREATE") and sql.endswith("`u`"):
            raise SqlError("[PERMISSION_DENIED]")

    for sql in ("SCHEMA main.s", "TABLE main.s.t (n INT)", "TABLE main.s.u (n INT)"):
        warehouse.sql(f"CREATE {sql}")
    warehouse.intercept = refuse
    done = imported(remote)
    assert [path.name for path in done.written] == ["_schema.yml", "t.yml"]
    assert done.skipped == {"main.s.u": "it cannot be read: [PERMISSION_DENIED]"}


@quick
@given(TABLES, st.sampled_from(["yaml", "sql"]))
def test_import_then_plan_is_only_a_claim(table, form):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        site.backend.run(Ref("table", table.name), op.Create(table))
        assert imported(site, format=form).skipped == {}
        assert [step.title for step in site.plan().steps] == ["CLAIM ownership"]
        assert "left untouched" not in site.shown()


def test_a_table_of_dlt_with_a_governing_spec_stays_dlts(local):
    for name in ("t", "_dlt_loads", "_dlt_version"):
        write_deltalake(local.folder(name), pa.table({"id": [1]}))
    local.write("t.yml", governing := "table: main.s.t\ntags: {a: b}\n")
    assert imported(local, force=True).skipped["main.s.t"] == "it belongs to dlt"
    assert (local.root / "tables/t.yml").read_text() == governing


def test_force_spares_a_file_that_may_be_another_objects(local):
    write_deltalake(local.folder(), pa.table({"id": [1]}))
    (local.root / "tables/s").mkdir()
    local.write("s/t.yml", other := "table: ${only_in_prod}.other.t\n")
    assert "t.yml is in the way" in imported(local, force=True).skipped["main.s.t"]
    assert (local.root / "tables/s/t.yml").read_text() == other


def test_any_name_gets_a_file_of_its_own_in_the_folder(local):
    for name in ("a:b", "a+b", "a=b", "a*b", "n" * 255):
        write_deltalake(local.folder(name), pa.table({"id": [1]}))
    done = imported(local)
    assert {path.parent for path in done.written} == {local.root / "tables/s"}
    assert [path.stem for path in done.written] == [
        *("_schema", "a_b", "a_b.table", "a_b.table.2", "a_b.table.3"),
        "n" * 200,
    ]
