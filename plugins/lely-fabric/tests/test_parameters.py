"""fabric-cicd's parameter.yml."""

import json

import pytest
import yaml
from fabric_kit.server import OTHER, WORKSPACE


def rule(find, value, **more):
    return {"find_value": find, "replace_value": {"PROD": value}, **more}


def test_rules_rewrite_what_is_sent_and_not_the_files(site, fabric):
    lake = fabric.add("Lakehouse", "Theirs")
    site.notebook("a/N", "one TWO id=3;id=4 ws name other gold lake elsewhere more Sales!")
    site.parameters(
        find_replace=[
            rule("$workspace.$name", "Here"),
            rule("one", r"\1"),
            rule("two", "2", ignore_case="true", file_path="**/*.py", item_type=["Notebook"]),
            rule(r"id=(\d)", "9", is_regex="true"),
            rule("ws", "$workspace.$id"),
            rule("name", "$workspace.$name"),
            rule("other", "$workspace.Shared Data"),
            rule("gold", "$workspace.Shared Data.$items.Lakehouse.Gold.$id"),
            rule("lake", "$items.Lakehouse.Theirs.id"),
            rule("elsewhere", "no", file_path="*.py"),
            rule("elsewhere", "no", item_name="M"),
            rule("elsewhere", ""),
            {"find_value": "elsewhere", "replace_value": {"PPE": "no"}},
        ],
        extend=["./more.yml"],
    )
    more = (
        "extend: parameter.yml\r\nfind_replace: [{find_value: more, replace_value: {_all_: 1.10}}]"
    )
    (site.root / "more.yml").write_bytes(more.encode("utf-16"))
    before = site.project.read("ws/a/N.Notebook/notebook-content.py")
    site.apply()
    assert fabric["N.Notebook"].text().splitlines()[-1].split() == [
        *(r"\1", "2", "id=9;id=9", WORKSPACE, "Sales", OTHER, OTHER.replace("9", "7")),
        *(lake.id, "elsewhere", "1.10", "Here!"),
    ]
    assert site.project.read("ws/a/N.Notebook/notebook-content.py") == before


def test_keys_pools_and_bindings(site, fabric):
    fabric.pools.append({"id": "new-pool", "type": "Capacity", "name": "Large"})
    details = {"connectivityType": "ShareableCloud", "connectionDetails": {"type": "SQL"}}
    fabric.connections = {name: {"id": name, **details} for name in ("c1", "c2")}
    site.item("E.Environment", {"Setting/Sparkcompute.yml": "instance_pool_id: old\ncores: 4\n"})
    site.item("P.DataPipeline", {"pipeline-content.json": {"all": [{"n": "a"}, {"n": "b"}]}})
    site.item("M.SemanticModel", {"definition/model.tmdl": "source = Sql.Database()"})
    pool = {"PROD": {"type": "Capacity", "name": "Large"}}
    sections = {
        "key_value_replace": [
            {"find_key": "$.cores", "replace_value": {"PROD": 8}},
            {"find_key": '$.all[?(@.n=="b")].n', "replace_value": {"PROD": True}},
        ],
        "spark_pool": [{"instance_pool_id": "old", "replace_value": pool}],
    }
    for connection in ("c1", "c2"):
        binding = {"default": {"connection_id": {"PROD": connection}}}
        site.parameters(**sections, semantic_model_binding=binding)
        site.apply()
        assert fabric["M.SemanticModel"].properties["bound"] == connection
    published = fabric["E.Environment"].properties["published"]
    assert published == {"Setting/Sparkcompute.yml": b"instance_pool_id: new-pool\ncores: 8\n"}
    sent = json.loads(fabric["P.DataPipeline"].text("pipeline-content.json"))
    assert sent == {"all": [{"n": "a"}, {"n": True}]}


def test_a_wrong_connection_blocks_the_plan_of_a_model_with_a_data_source(site, fabric):
    site.parameters(semantic_model_binding={"default": {"connection_id": {"PROD": "typo"}}})
    site.item("M.SemanticModel", {"definition/model.tmdl": "source = Table.FromRows()"})
    assert list(site.plan()) == ["M.SemanticModel"]
    site.item("M.SemanticModel", {"definition/model.tmdl": "source = Sql.Database()"})
    assert "sees no connection 'typo'" in site.lely("apply", code=1).err
    assert not fabric.writes


def test_a_variable_is_filled_in_at_any_depth_and_hidden_however_it_is_quoted(site, fabric):
    site.item("E.Environment", {"Setting/Sparkcompute.yml": "conf: 1"})
    site.apply()
    site.project.env["PASSWORD"] = "'hunter2' #1"
    value = {"PROD": {"password": ["$ENV:PASSWORD"]}}
    site.parameters(key_value_replace=[{"find_key": "$.conf", "replace_value": value}])
    assert "hunter2" not in json.dumps(site.plan()) + site.apply().out
    sent = yaml.safe_load(fabric["E.Environment"].text("Setting/Sparkcompute.yml"))
    assert sent == {"conf": {"password": ["'hunter2' #1"]}}


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"extend": "a\0b"}, "control character"),
        ({"spark_pool": [{"instance_pool_id": "", "replace_value": {}}]}, "may not be empty"),
        (
            {"key_value_replace": [{"find_key": "$.`len`", "replace_value": {"PROD": 1}}]},
            "find_key cannot be used",
        ),
    ],
)
def test_a_bad_section_is_located(site, sections, words):
    site.item("P.DataPipeline", {"pipeline-content.json": "[" * 200 + "]" * 200})
    site.parameters(**sections)
    said = site.lely("plan", code=1).err
    assert words in said and "parameter.yml:" in said


def test_a_variable_is_sent_and_never_shown_even_after_it_changes(site, fabric):
    site.notebook("N", "password = 'PLACEHOLDER'")
    site.parameters(find_replace=[rule("PLACEHOLDER", "$ENV:PASSWORD")])
    shown = ""
    for password in ("first-password", "short"):
        site.project.env["PASSWORD"] = password
        shown += json.dumps(site.plan()) + site.apply().out + "".join(site.state)
        assert password in fabric["N.Notebook"].text()
    site.parameters()  # the workspace still holds it
    shown += json.dumps(site.plan())
    assert "first-password" not in shown and "short" not in shown


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (rule("print", "$items.Lakehouse.Nope.id"), "nor the workspace has a Lakehouse 'Nope'"),
        (rule("print", "$items.Notebook.N.sqlendpoint"), "no attribute 'sqlendpoint'"),
        (rule("print", "$workspace.Nope"), "no workspace 'Nope'"),
        (rule("print", "$ENV:NOPE"), "NOPE is not set"),
        (rule("(", "x", is_regex="true"), "no usable regex"),
        (rule("print", "x", item_typ="Notebook"), "Did you mean 'item_type'"),
        ({"find_value": "x", "replace_value": {"_ALL_": "a", "PROD": "b"}}, "must be the only"),
    ],
)
def test_a_bad_rule_is_located(site, entry, words):
    site.notebook("N")
    site.parameters(find_replace=[entry])
    said = " ".join(site.lely("plan", code=1).err.split())
    assert words in said and "parameter.yml:" in said


def test_a_target_that_no_rule_names_needs_an_environment(site):
    site.notebook("N")
    site.parameters(find_replace=[{"find_value": "print", "replace_value": {"PRD": "log"}}])
    assert "Did you mean 'PRD'" in site.lely("plan", code=1).err
    site.configure(environment="DEV")
    assert "no rule names the environment 'DEV'" in site.lely("plan").out


def test_an_item_that_a_rule_still_uses_is_not_deleted(site):
    site.item("Lake.Lakehouse")
    site.notebook("N", "LAKE")
    site.parameters(find_replace=[rule("LAKE", "$items.Lakehouse.Lake.id")])
    site.apply()
    site.remove("Lake.Lakehouse")
    assert "N.Notebook uses it" in site.lely("plan", code=1).err


def test_an_id_from_the_source_workspace_is_pointed_out(site):
    site.item("Lake.Lakehouse", logical_id="89986de7-a958-b3c0-43b6-db50d9e46ba2")
    site.notebook("N", "d9e46ba2-db50-43b6-b3c0-a95889986de7")
    assert "seems to hold the ID that Lake.Lakehouse" in site.lely("plan").out


def test_a_type_matches_in_any_case_and_a_rule_that_covers_nothing_is_pointed_out(site, fabric):
    site.notebook("N", "dev")
    typo = rule("dev", "other", item_name="M")
    site.parameters(find_replace=[typo, rule("dev", "prod", item_type="notebook")])
    (step,) = site.lely("plan", "-f", "json").json["steps"]
    assert step["plan"]["notes"] == ["the rule at parameter.yml:6 covers no file"]
    site.apply()
    assert fabric["N.Notebook"].text().endswith("prod\n")


def test_a_replacement_in_yaml_leaves_the_other_values_as_they_are_spelled(site):
    settings = "base: &base {pool: dev, runtime: 1.10, code: 010}\nown: {<<: *base}\nsame: *base\n"
    site.item("Spark.Environment", {"Setting/Sparkcompute.yml": settings})
    site.parameters(key_value_replace=[{"find_key": "$.own.pool", "replace_value": {"_ALL_": "p"}}])
    site.apply()
    sent = yaml.load(
        site.server["Spark.Environment"].text("Setting/Sparkcompute.yml"), yaml.BaseLoader
    )
    base = {"pool": "dev", "runtime": "1.10", "code": "010"}
    assert sent == {"base": base, "own": base | {"pool": "p"}, "same": base}


def test_a_checkout_from_windows_deploys_what_a_clean_one_does(site, fabric):
    site.notebook("N", "env=dev\nnext")
    site.parameters(find_replace=[rule("(?m)^env=(dev)$", "prod", is_regex="true")])
    file = site.root / "N.Notebook/notebook-content.py"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    for litter in ("desktop.ini", "._notebook-content.py", "notebook-content.py~"):
        file.with_name(litter).write_text("x")
    site.apply()
    assert "env=prod\nnext" in fabric["N.Notebook"].text()
    assert fabric["N.Notebook"].parts.keys() <= {".platform", file.name}


@pytest.mark.parametrize("name", ["parameter.yaml", "Parameters.yml", "parameter.yml.txt"])
def test_a_misnamed_parameter_file_is_not_passed_over(site, name):
    site.notebook("N")
    (site.root / name).write_text("find_replace: []")
    assert f"{name}: step 'f': this file would not be read" in site.lely("plan", code=1).err
