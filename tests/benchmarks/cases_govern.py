"""The govern step beside DataMuru 0.6.0a2, on the same files and the same loopback workspace."""

import json
from functools import partial

import yaml
from govern_kit.account import Account
from harness import Command, case, ours, peer
from lely_kit.loopback import route
from stevin_kit.securables import Securable
from stevin_kit.unity import USER
from stevin_kit.warehouse import UNITY

#: Each team holds two privileges on each schema, which makes 5,000 grants.
SCHEMAS = [f"s{n}" for n in range(50)]
TEAMS = [f"team{n}" for n in range(50)]
PRIVILEGES = ("SELECT", "USE SCHEMA")
PLAN = ("plan", "-t", "dev", "-f", "json")


class Estate(Account):
    """It has all the grants, and also answers the calls that only the peer makes."""

    def __init__(self, latency):
        super().__init__(latency=latency)
        self.engine.put(
            Securable("catalog", "main", USER, grants=dict.fromkeys(TEAMS, ("USE CATALOG",)))
        )
        for name in SCHEMAS:
            self.engine.put(
                Securable("schema", f"main.{name}", USER, grants=dict.fromkeys(TEAMS, PRIVILEGES))
            )

    @route("GET", "/api/2.0/preview/scim/v2/Groups")
    def list_workspace_groups(self, request):
        return {"Resources": []}

    @route("GET", UNITY + "/schemas")
    def list_schemas(self, request):
        return {"schemas": [{"name": name, "catalog_name": "main"} for name in SCHEMAS]}


def write_project(folder, where, host=""):
    wanted = [("catalog", "main", "USE CATALOG")]
    wanted += [("schema", f"main.{name}", it) for name in SCHEMAS for it in PRIVILEGES]
    keys = ("resource_type", "resource_pattern", "privilege")
    permissions = [dict(zip(keys, it, strict=True)) for it in wanted]
    workspace = {"name": "dev", "cloud": "azure", "region": "eastus2"}
    provider = {"cloud": "azure", "execution_mode": "live-readonly", "auth_type": "pat"}
    provider |= {"host": host, "token_env": "DATABRICKS_TOKEN", "sql_warehouse_id": "loopback"}
    project = {"name": "b", "version": "1", "description": "b", "edition": "open-source"}
    files = {
        "lely.yml": {"steps": [{"uses": "govern", "with": {"path": ".", **where}}]},
        "workspaces/dev.yml": {
            "workspace": workspace | {"catalogs": [{"name": "main", "schemas": SCHEMAS}]}
        },
        "governance/rbac.yml": {
            "rbac": {
                "roles": [{"id": "reader", "name": "Reader", "permissions": permissions}],
                "assignments": [
                    {"principal": team, "roles": ["reader"], "domains": ["main"]} for team in TEAMS
                ],
            }
        },
        "dev.yml": {"environment": {"name": "dev"}},
        "provider.yml": {"provider": provider},
        "datamuru.yml": {
            "project": project | {"provider": "databricks"},
            "environments": [{"name": "dev", "config": "./dev.yml"}],
            "default_environment": "dev",
            "features": {"governance": True}
            | dict.fromkeys(("data_mesh", "ingestion", "modeling", "observability"), False),
            "state": {"backend": "local", "path": "./state.json"},
            "provider": {"name": "databricks", "cloud": "azure", "config": "./provider.yml"},
        },
    }
    for name, document in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(document))


def our_changes(stdout):
    return len(json.loads(stdout)["steps"][0]["plan"]["changes"])


def their_changes(stdout):
    """Its records of the workspace and the role never reach Databricks."""
    kinds = ("catalog", "schema", "permission_binding")
    changes = json.loads(stdout)["changes"]
    return sum(
        it["action"] != "noop" and it["resource"]["resource_type"] in kinds for it in changes
    )


def in_sync(folder, latency):
    theirs = [peer("datamuru==0.6.0a2", "datamuru"), "--no-banner", "plan", "--output", "json"]
    with Estate(latency) as estate:
        write_project(folder, {"warehouse_id": "loopback"}, estate.url)
        yield (
            Command([ours("lely"), *PLAN], folder, estate.env, work=our_changes),
            Command(theirs, folder, estate.env, work=their_changes),
        )


for milliseconds in (0, 20):
    name = f"govern: plan 50 schemas and 5,000 grants, in sync, {milliseconds} ms a call"
    case(name, goal=2, runs=3)(partial(in_sync, latency=milliseconds / 1000))


def all_new(folder, args):
    write_project(folder, {"lakehouse": "lake"})
    yield (Command([ours("lely"), *args], folder, {"CI": ""}),)


for args in (PLAN, ("apply", "-t", "dev", "--yes")):
    case(f"govern: {args[0]} 50 schemas and 5,000 grants, all new, local", runs=1)(
        partial(all_new, args=args)
    )


@case("govern: plan 500 new tables of a linked step, each with a masked column, local", runs=3)
def linked_tables(folder):
    columns = [{"name": name, "type": "string"} for name in ("id", "email", "city")]
    category = {"id": "pii", "handling": {"masking": "redact"}, "columns": ["email"]}
    govern = {"uses": "govern", "with": {"path": ".", "tables": "tables"}}
    files = {
        "lely.yml": {"steps": [{"name": "tables", "uses": "stevin"}, govern]},
        "stevin.yml": {"targets": {"dev": {"lakehouse": "lake"}}},
        "workspaces/dev.yml": {"workspace": {"catalogs": [{"name": "main"}]}},
        "governance/taxonomy.yml": {"taxonomy": {"categories": [category]}},
    }
    for n in range(500):
        files[f"tables/t{n}.yml"] = {"table": f"main.s{n % 10}.t{n}", "columns": columns}
    for name, document in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(document))
    yield (Command([ours("lely"), *PLAN], folder, {"CI": ""}),)
