"""Reading specs and seeds: the same result however they were saved, and errors with their place."""

import jsonschema
import pytest
import yaml
from stevin_kit.everything import SPECS, write_everything
from stevin_kit.sites import column

from lely.errors import LelyError
from stevin import api
from stevin.model import Seed

HEAD = "table: main.s.t\ncolumns:\n  - {name: id, type: int}\n"


def loaded(site):
    return api.validate(*site.opened()[:2]).relations


def errors(site):
    with pytest.raises(LelyError) as raised:
        loaded(site)
    return [str(problem).rpartition("tables/")[2] for problem in raised.value.problems]


@pytest.mark.parametrize(
    ("more", "error"),
    [
        ("  - {name: a, type: strng}", "4:21: unknown type 'strng'. Did you mean 'string'?"),
        ("  - {name: a, type: 'decimal(40,2)'}", "4:21: decimal(p,s) takes p from 1 to 38"),
        ("  - {name: a, type: '" + "array<" * 500 + "'}", "4:21: a type is nested more than 40"),
        ("  - {name: ID, type: int}", "4:5: the name 'ID' is empty, or is there twice"),
        ("  - {name: a, type: int, renamed_from: id}", "4:40: 'id' is still in use"),
        ("  - {name: a, type: 'array<struct<x:int not null>>'}", "4:5: nothing inside an array"),
        ("  - {name: a, type: int, identity: always}", "4:36: an identity is a bigint"),
        ("  - {name: a, type: int, generated: b + 1}", "4:37: main.s.t has no column 'b'"),
        ("  - {name: a, type: int, using: 'id +'}", "4:33: this is not valid SQL"),
        ("  - {name: a, type: int, using: '1; DROP TABLE t'}", "4:33: expected one SQL expression"),
        ("coment: x", "4:1: unknown key 'coment'\n  Did you mean 'comment'?"),
        ("comment: ${nope}", "4:10: the variable 'nope' is not defined"),
        ("tags:\n  a:", "5:5: the value is missing"),
        (
            "cluster_by: [id]\npartitioned_by: [id]",
            "4:13: a table is either clustered or partitioned",
        ),
        ("constraints: [{primary_key: [id]}]", "4:15: the key column 'id' is nullable"),
        (
            "constraints: [{foreign_key: {columns: [id], references: main.s.t, "
            "referenced_columns: [no]}}]",
            "4:15: main.s.t has no column 'no'",
        ),
        (
            "grants: [{principal: a, privileges: [execute]}]",
            "4:37: 'EXECUTE' is no privilege on a table",
        ),
        ("properties: {deltaplan.managed: null}", "4:33: the property deltaplan.managed is not"),
        ("renamed_from: ../../x", "4:15: expected catalog.schema.table"),
        ("seed: [{id: 1.5}]", "4:8: '1.5' does not fit id"),
    ],
)
def test_an_error_names_its_place(local, more, error):
    local.write("t.yml", HEAD + more)
    assert errors(local)[0].startswith(f"t.yml:{error}")


def test_all_errors_are_reported_together(local):
    local.write("a.yml", HEAD + "x: 1\ny: 2")
    local.write("b.sql", "CREATE TABLE main.s.b (\n  id INT,\n  v STRNG\n)")
    local.write("c.yml", "view: main.s.c\nquery: SELECT * FROM main.s.d")
    local.write("d.yml", "view: main.s.d\nquery: SELECT * FROM `main`.s.C")
    local.write("e.yml", "view: main.s.D\nquery: SELECT 1")
    local.write("f.yml", "volume: main.s./etc")
    found = errors(local)
    assert [text.partition(": ")[0] for text in found] == [
        "a.yml:4:1",
        "a.yml:5:1",
        "b.sql:3:5",
        "d.yml:1:1",
        "f.yml:1:9",
        "c.yml:1:1",
    ]
    assert "main.s.c → main.s.d → main.s.c" in found[-1]


def test_sql_and_yaml_say_the_same(local):
    local.write(
        "t.sql",
        """
        -- Orders
        create table if not exists ${catalog}.S.t (
          id long primary key, `a b` struct<x: int not null comment 'X'> comment 'It\\'s',
          n int default 1 + (2) not null, constraint c check (n in (1, 2))
        ) using delta cluster by auto tblproperties (delta.appendOnly = true);
        alter table main.s.t alter column n set tags ('a' = 'b');
        grant select, apply tag on main.s.t to `Me@x.com`;
        """,
    )
    from_sql = loaded(local)
    local.remove("t.sql")
    local.write(
        "t.yml",
        """
        table: ${var.catalog}.s.t
        columns:
          - &required {name: id, type: bigint, nullable: no}
          - name: a b
            comment: It's
            type: {struct: [{name: x, type: integer, nullable: false, comment: X}]}
          - {<<: *required, name: n, type: int, default: 1 + (2), tags: {a: b}}
        constraints: [{primary_key: [id]}, {check: {name: c, expression: "n in (1, 2)"}}]
        cluster_by: auto
        properties: {delta.appendOnly: true}
        grants: [{principal: me@x.com, privileges: [apply_tag, SELECT]}]
        """,
    )
    assert loaded(local) == from_sql


def test_windows_files_read_the_same(local):
    write_everything(local)
    expected = loaded(local)
    for path in (local.root / "tables").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert loaded(local) == expected


def test_the_json_schema_accepts_what_the_reader_does():
    for file, text in SPECS.items():
        if file.endswith(".yml"):
            jsonschema.validate(yaml.safe_load(text), api.spec_schema())
    for wrong in ({"schema": "a.b", "x": 1}, {"schema": "a.b", "tags": {}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, api.spec_schema(not_managed=["tags"]))
    jsonschema.validate({"targets": {"a": {"mode": "strict"}}}, api.project_schema())


def seed_of(site, content):
    site.table(column("a", "int"), column("b", "decimal(4,2)"), column("d", "date"), seed="t.csv")
    (site.root / "tables" / "t.csv").write_bytes(content)
    return loaded(site)[0].seed


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,\n",
        b"\xef\xbb\xbfa,b\r\n1,\r\n",
        b"a;b\n1;",
        b"a, b\n1, ",
        b"a\tb\n\n1\t\n\t\n",
        b"Codes, 2024\n\n A ,B,,\n1,,,\n",
        b'sep=;\n"a";"b"\n"1";""\n',
    ],
)
def test_a_seed_is_the_same_however_it_was_saved(local, content):
    seed = seed_of(local, content)
    assert seed == Seed(("a", "b"), (("1", None),))
    assert seed.digest == "f5a79c59748b79ed"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"a,b\n1,1.234\n", "t.csv:2: '1.234' does not fit b"),
        (b"a;b\n1;1,234\n", "t.csv:2: '1,234' in b could be 1.234 or 1234"),
        (b"a;b\n1;1,5\n2;1.5\n", "t.csv:2: '1,5' does not fit b"),
        (b"a,d\n1,01/02/2024\n", "could be 2024-02-01 or 2024-01-02"),
        (b"a,d\n1,31/01/24\n", "YYYY-MM-DD"),
        (b"a,b\n1,2,3\n", "t.csv:2: this row has 3 cells"),
        (b"a,c\n1,2\n", "t.csv:1: the seed's column 'c'"),
        (b"a\n" + b"1\n" * 1001, "at most 1,000 rows"),
        (b"a;b\n1.500;\n", "'1.500' in a could be 1500 or 1.500"),
        (b"a,x\n1,2\na,b\n3,4\n", "t.csv:2: this line is as wide as the header"),
        (b"a\n\xff\n", "not UTF-8"),
        (b'a,b\n1,"2\n', "invalid CSV"),
        (b"", "no header"),
    ],
)
def test_a_cell_that_would_change_is_refused(local, content, error):
    with pytest.raises(LelyError) as raised:
        seed_of(local, content)
    assert error in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        b"a;b;d\n1 000;1,5;01.02.2024\n2;-2,25;31.01.2024\n",
        b'a,b,d\n1000,"1,5",1/2/2024\n2,"-2,25",31/1/2024\n',
        b"a;b;d\n1.000;1,5;2024-02-01\n2;-2,25;2024-01-31\n",
        b"a,b,d\n1000,1.5,02/01/2024\n2,-2.25,01/31/2024\n",
        b"a,b,d\n1000,1.5,1 Feb 2024\n2,-2.25,31 Jan 2024\n",
    ],
)
def test_numbers_and_dates_in_a_spreadsheet_s_spelling(local, content):
    clean = (("1000", "1.5", "2024-02-01"), ("2", "-2.25", "2024-01-31"))
    assert seed_of(local, content).rows == clean


def test_a_point_means_what_the_file_s_other_numbers_show(local):
    assert seed_of(local, b"a;b\n1.500;3,50\n").rows == (("1500", "3.50"),)
    assert seed_of(local, b"a,b\n1,1.500\n").rows == (("1", "1.500"),)
    assert seed_of(local, b"sep=;\nb\n1,5\n").rows == (("1.5",),)


def test_floats_at_their_limits(local, project):
    local.table(column("v", "float"), seed=[{"v": "3.45e38"}])
    assert "does not fit v" in project.run("stevin", "validate", code=1).err
    local.table(column("v", "float"), seed=[{"v": "NaN"}, {"v": "3.4028235e38"}])
    local.apply()
    rows = project.run("stevin", "rows", "t", "--json").json
    assert rows == [{"v": "NaN"}, {"v": 3.4028234663852886e38}]


def test_a_sql_spec_with_old_line_ends_and_escapes(local):
    text = "CREATE TABLE a.b.c (v INT) COMMENT '\\ud83d\\ude00'; -- x\rGRANT SELECT ON a.b.c TO y"
    (local.root / "tables/t.sql").write_bytes(text.encode())
    (table,) = loaded(local)
    assert (table.comment, table.grants) == ("😀", {"y": ("SELECT",)})


def test_no_folder_of_specs_is_passed_over(local, project):
    project.write("shared/u.yml", "{table: a.b.u, columns: [{name: v, type: int}]}")
    (local.root / "tables/linked").symlink_to("../shared")
    (local.root / "shared/circle").symlink_to("../tables")
    assert [table.name for table in loaded(local)] == ["a.b.u"]

    (local.root / "shared").chmod(0)
    error = project.run_unprivileged("stevin", "validate", code=1).err
    assert "tables/linked: cannot read the folder: Permission denied" in error
    (local.root / "shared").rename(local.root / "moved")
    assert "tables/linked: cannot read" in project.run("stevin", "validate", code=1).err


@pytest.mark.parametrize(
    ("kind", "cell", "nearest"),
    [
        ("float", "16777217", "16777216"),
        ("float", "0.123456789", "0.123456791"),
        ("double", "9007199254740993", "9007199254740992"),
        ("double", "1e-400", "0"),
    ],
)
def test_a_number_that_a_float_would_round(local, kind, cell, nearest):
    local.table(column("v", kind), seed=[{"v": "0.1"}, {"v": "-2.50e10"}, {"v": cell}])
    (error,) = errors(local)
    assert f"Write {nearest}, which is the nearest {kind}" in error


def test_whole_numbers_as_pandas_writes_them(local):
    assert seed_of(local, b"a,b\n1.0,1.0\n,2\n").rows == (("1", "1.0"), (None, "2"))
    with pytest.raises(LelyError, match=r"'1\.000' does not fit a"):
        seed_of(local, b"a,b\n1.000,1\n")


@pytest.mark.parametrize("content", [b"cdoe\nNL\ncode\nBE\n", b"cdoe\nNL\n\ncode\nBE\n"])
def test_no_row_of_one_column_is_taken_for_a_title(local, content):
    local.table(column("code", "string"), seed="t.csv")
    (local.root / "tables/t.csv").write_bytes(content)
    assert "may be a row or the header" in errors(local)[0]


def test_a_seed_that_lacks_a_column_says_so(local):
    defaulted = column("n", "int", default="1")
    local.table(column("id", "int"), column("label", "string"), defaulted, seed=[{"id": 1}])
    warning = "the seed has no label, so each row gets NULL there"
    assert [it.message for it in api.validate(*local.opened()[:2]).warnings] == [warning]
    assert warning in local.shown()
