"""A parameter file means what it means to fabric-cicd 1.4.0, and its mistakes are named."""

import json

import pytest
from fabric_kit.items import HEADING
from fabric_kit.server import OTHER, WORKSPACE

from lely import api
from lely.errors import LelyError

pytestmark = pytest.mark.usefixtures("in_process")

FOREIGN = "aaaaaaaa-1111-4222-8333-444444444444"
DOCUMENT = {
    "l": [{"n": "ab", "k": 1, "v": 0}, {"n": "b", "k": 2, "v": 0}],
    "m": {"a-b": {"n": "ab", "v": 0}, "c d": {"n": "c", "v": 0}},
}
#: Each path, with the places of the `v` that it sets.
PATHS = {
    '$.l[?(@.n=="b")].v': ["l.1"],
    "$.l[?(@.n='b')].v": ["l.1"],
    "$.l[?(@.n==b)].v": ["l.1"],
    "$.l[?n=b].v": ["l.1"],
    '$.l[?(@.n =~ "^a")].v': ["l.0"],
    '$.l[?(@.n=="ab" & @.k==1)].v': ["l.0"],
    "$.l[?(@.k>1)].v": ["l.1"],
    "$.l[-1].v": ["l.1"],
    "$.l.[0].v": ["l.0"],
    "$.l[*].v": ["l.0", "l.1"],
    "$.m.a-b.v": ["m.a-b"],
    '$.m."c d".v': ["m.c d"],
    "$.m['c d'].v": ["m.c d"],
    "$.m.*.v": ["m.a-b", "m.c d"],
    "$..v": ["l.0", "l.1", "m.a-b", "m.c d"],
}
#: fabric-cicd fails on a filter over a mapping.
ONLY_OURS = {'$.m[?(@.n=="c")].v': ["m.c d"]}


def rule(find, value, **more):
    return {"find_value": find, "replace_value": {"PROD": value}, **more}


def write_paths(site, paths=PATHS):
    rules = []
    for number, path in enumerate(paths):
        site.item(f"P{number}.DataPipeline", {"pipeline-content.json": DOCUMENT})
        rules.append({"find_key": path, "replace_value": {"_ALL_": 9}, "item_name": f"P{number}"})
    site.parameters(key_value_replace=rules)


def check_paths(fabric, paths=PATHS):
    for number, (path, expected) in enumerate(paths.items()):
        sent = json.loads(fabric[f"P{number}.DataPipeline"].text("pipeline-content.json"))
        changed = [f"l.{index}" for index, entry in enumerate(sent["l"]) if entry["v"]]
        changed += [f"m.{key}" for key, entry in sent["m"].items() if entry["v"]]
        assert changed == expected, path


def test_json_paths_are_in_the_dialect_of_jsonpath_ng(site, fabric):
    write_paths(site, PATHS | ONLY_OURS)
    site.deploy()
    check_paths(fabric, PATHS | ONLY_OURS)


@pytest.mark.parametrize(
    "section",
    [
        {"semantic_model_binding": [{"connection_id": "c1", "semantic_model_name": ["M", "X"]}]},
        {"gateway_binding": [{"gateway_id": "c1", "dataset_name": ["M", "X"]}]},
    ],
)
def test_the_older_forms_of_a_binding(site, fabric, section):
    fabric.connections["c1"] = {"id": "c1", "connectivityType": "", "connectionDetails": {}}
    site.item("M.SemanticModel", {"definition/model.tmdl": "source = Sql.Database()"})
    site.parameters(**section)
    assert "names 'X', which is no model" in site.planned().notes[0]
    site.deploy()
    assert fabric["M.SemanticModel"].properties["bound"] == "c1"


@pytest.mark.parametrize(
    "value",
    [
        "$item.Lakehouse.Gold.$id",
        "$Workspace.$id",
        "$workspace.$ID",
        "$workspace.Other.$item.Lakehouse.Gold.$id",
        "$items.Lakehouse.Gold",
        "$env:KEY",
        " $workspace.$id",
        {"nested": "$Workspace.$id"},
    ],
)
def test_a_mistyped_variable_is_an_error_at_validate_in_any_environment(site, value):
    site.notebook("N")
    site.parameters(key_value_replace=[{"find_key": "$.a", "replace_value": {"TEST": value}}])
    with pytest.raises(LelyError, match=r"parameter.yml:\d+.*is no variable"):
        api.validate()


def test_rules_that_change_nothing_are_named(site, fabric):
    site.notebook("N", "a b c")
    site.parameters(
        find_replace=[
            rule("missing", "x"),
            rule(r"(a) b", "$5", is_regex="TRUE"),
            rule(" c\n", "/$workspace.$id", file_path=f"{site.root}/N.Notebook/*.py"),
        ],
        key_value_replace=[{"find_key": "$.nothing", "replace_value": {"PROD": 1}}],
        spark_pool=[
            {"instance_pool_id": "p", "replace_value": {"PROD": {"type": "Capacity", "name": "L"}}}
        ],
    )
    assert [note.split(" ", 4)[-1] for note in site.planned().notes] == [
        "matches nothing",
        "matches nothing",
        "has a variable inside a longer text, where it is not filled in",
        "p matches nothing",
    ]
    site.deploy()
    assert fabric["N.Notebook"].text() == f"{HEADING}$5 b/$workspace.$id"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("N.Notebook/notebook-content.py", f'{HEADING}# META "default_lakehouse": "{FOREIGN}"'),
        (
            "P.DataPipeline/pipeline-content.json",
            json.dumps({"notebookId": FOREIGN, "workspaceId": OTHER}),
        ),
        (
            "M.SemanticModel/definition/expressions.tmdl",
            f'DataLake("https://onelake.dfs.fabric.microsoft.com/{WORKSPACE}/{FOREIGN}")',
        ),
        ("D.Dataflow/mashup.pq", f'Source{{[lakehouseId = "{FOREIGN}"]}}'),
    ],
)
def test_an_id_of_another_workspace_is_named_until_a_rule_changes_it(site, path, content):
    key, part = path.split("/", 1)
    site.item(key, {part: content})
    (warning,) = site.changes()[key].warnings
    assert FOREIGN in warning and part in warning
    site.deploy()
    assert site.planned().notes == (f"{key}: {warning}",)
    site.parameters(
        find_replace=[rule(FOREIGN, "$workspace.Shared Data.$items.Lakehouse.Gold.$id")]
    )
    assert FOREIGN not in "".join(site.changes()[key].warnings)


def test_the_default_value_set_is_active_where_the_environment_has_none(site, fabric):
    site.item("V.VariableLibrary", {"valueSets/DEV.json": {"name": "DEV"}})
    site.configure(environment="DEV")
    site.deploy()
    site.configure()
    site.deploy()
    assert fabric["V.VariableLibrary"].properties == {"activeValueSetName": "Default value set"}
