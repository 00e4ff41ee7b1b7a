"""Finding tables where people have them, and bringing a dropped one back."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from stevin_kit.sites import Site, T, column, having

from lely.errors import ConfigError, LelyError
from stevin import api
from stevin.model.operations import Drop

ID = column("id", "int")


def table_at(folder):
    write_deltalake(folder, pa.table({"id": pa.array([1], "int32")}))


def columns_at(folder):
    return [field.name for field in DeltaTable(folder).schema().fields]


def refusal(site):
    return " ".join(step.refusal for step in site.plan().steps if step.blocked)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("Main/Sales/DimCustomer", "main.sales.dimcustomer"),
        ("main/sales.db/orders", "main.sales.orders"),
        ("sales.db/orders", "main.sales.orders"),
        ("sales/orders", "main.sales.orders"),
        ("orders", "main.default.orders"),
        ("Tables/Orders", "main.dbo.orders"),
        ("Tables/sales/Orders", "main.sales.orders"),
        ("Main.Lakehouse/Tables/Orders", "main.dbo.orders"),
        ("Main.Lakehouse/Tables/dbo/Orders", "main.dbo.orders"),
    ],
)
def test_a_whole_catalog_is_imported_and_changed_where_it_is(local, path, name):
    folder = local.root / "lake" / path
    table_at(folder)
    done = api.import_schema(*local.opened(), "main")
    _, schema, table = name.split(".")
    spec = local.root / "tables" / schema / f"{table}.yml"
    assert (spec in done.written, done.skipped) == (True, {})
    spec.unlink()
    local.write("t.yml", {"table": name, "columns": [ID, column("note", "string")]})
    local.write("new.yml", {"table": f"main.{schema}.new", "columns": [ID]})
    local.apply()
    assert (columns_at(folder), columns_at(folder.with_name("new"))) == (["id", "note"], ["id"])
    assert len(list((local.root / "lake").rglob("_delta_log"))) == 2


def test_only_one_catalog_stands_for_a_warehouse_folder(local):
    table_at(local.root / "lake/s.db/t")
    local.table(ID)
    local.apply()
    local.write("t.yml", {"table": "dev.s.t", "columns": [column("other", "date")]})
    local.apply()
    assert columns_at(local.root / "lake/s.db/t") == ["id"]
    assert columns_at(local.root / "lake/dev/s/t") == ["other"]


def test_two_folders_for_one_name_are_an_error(local):
    for name in ("Orders", "ORDERS"):
        table_at(local.folder(name))
    local.table(ID, name="orders")
    with pytest.raises(LelyError, match="ORDERS and Orders"):
        local.plan()


def test_a_dropped_folder_comes_back_in_its_own_letter_case(local):
    table_at(local.folder("DimCustomer"))
    local.run(Drop(), name="dimcustomer")
    api.undrop(*local.opened()[1:], "main.s.dimcustomer")
    assert [folder.name for folder in local.folder().parent.iterdir()] == ["DimCustomer"]


def test_any_path_works(tmp_path):
    site = Site(tmp_path / "a [b] |c #1 %20 é?")
    having(site, "int", "7")
    site.table(ID, column("v", "string"), partitioned_by=["id"])
    site.apply()
    assert site.backend.rows(T, 5)[1] == [[0, "7"]]


@pytest.mark.parametrize(
    "url",
    ["https://example.com/lake", "s3:/bucket", "s3://key:hidden@bucket", "az://c/p?sig=hidden"],
)
def test_another_url_is_an_error_and_never_a_folder(project, url):
    project.write("stevin.yml", f"targets: {{dev: {{lakehouse: '{url}'}}}}")
    with pytest.raises(ConfigError, match=r"stevin\.yml:1:\d+: .*URL") as raised:
        api.Project.load(project.root / "stevin.yml")
    assert "hidden" not in str(raised.value)


def test_what_cannot_be_made_is_refused_at_plan(local):
    local.table(ID, column("v", "map<int,int>"), partitioned_by=["v"])
    assert "cannot be a partition column" in refusal(local)
    local.table(ID)
    local.folder().mkdir(parents=True)
    assert not refusal(local)
    (local.folder() / "data.csv").write_text("1")
    assert "holds files, and is not a Delta table" in refusal(local)


@pytest.mark.parametrize("is_new", [False, True])
def test_a_location_points_at_the_table_through_rename_drop_and_undrop(local, tmp_path, is_new):
    folder = tmp_path / "elsewhere" / "Orders"
    if not is_new:
        table_at(folder)
    local.table(ID, column("note", "string"), location=str(folder))
    local.apply()
    local.remove("t.yml")
    local.table(ID, column("note", "string"), name="u", renamed_from=T, location=str(folder))
    assert f"its files stay at {folder}" in local.plan().steps[0].note
    local.apply()
    local.remove("u.yml")
    local.configure(schemas={"main.s": "strict"})
    local.apply(allow_destructive=True)
    assert (local.live("u"), columns_at(folder)) == (None, ["id", "note"])
    local.table(ID, column("note", "string"), name="u", location=str(folder))
    assert "holds a dropped table" in refusal(local)
    api.undrop(*local.opened()[1:], "main.s.u")
    assert local.plan().empty
    assert not list((local.root / "lake").rglob("_delta_log"))


def test_two_specs_cannot_have_one_folder(local):
    table_at(local.folder())
    local.table(ID)
    local.table(ID, name="u", location="main/s/t")
    with pytest.raises(LelyError, match=r"main\.s\.u has the location of main\.s\.t"):
        local.plan()


def test_a_local_lakehouse_and_a_rehearsal_do_not_follow_a_location_out(local, tmp_path):
    local.table(ID, location=str(tmp_path / "real"))
    assert api.rehearse(*local.opened()).ok
    assert not (tmp_path / "real").exists()
    local.table(ID, location="dbfs:/mnt/orders")
    assert "not enforced here: the location" in local.plan().steps[-1].note
    local.apply()
    assert columns_at(local.folder()) == ["id"]


def test_a_dropped_table_is_offered_and_brought_back(site, project):
    having(site, "int", "7")
    site.remove("t.yml")
    site.table(ID, name="other")
    site.configure(mode="strict")
    site.apply(allow_destructive=True)
    site.table(ID, column("v", "int"))
    assert f"stevin undrop {T}" in site.shown()
    project.run("stevin", "undrop", T)
    assert (site.rows(), site.plan().empty) == ([(0, 7)], True)
    with pytest.raises(LelyError, match=f"has a table {T} already"):
        api.undrop(*site.opened()[1:], T)
    with pytest.raises(LelyError, match="has no dropped table"):
        api.undrop(*site.opened()[1:], "main.s.never")
