"""A project with a govern step, on either back end, driven through the `lely` command."""

import yaml

from stevin import api
from stevin.model import Column, Function, Ref, Schema, Table, parse_type
from stevin.model import operations as op
from stevin.sql.dialects.databricks import DATABRICKS


def role(name, *permissions, **more):
    """Each permission is written `TYPE PATTERN PRIVILEGE`."""
    keys = ("resource_type", "resource_pattern", "privilege")
    listed = [dict(zip(keys, it.split(" ", 2), strict=True)) for it in permissions]
    return {"id": name, "permissions": listed, **more}


def category(name, masking, *columns, **more):
    return {"id": name, "handling": {"masking": masking}, "columns": list(columns), **more}


class Estate:
    """It starts with the catalog `sales` declared, and its schemas `gold` and `raw`."""

    def __init__(self, project, account=None):
        self.project, self.account = project, account
        project.env |= account.env if account else {}
        self.where = {"warehouse_id": "loopback"} if account else {"lakehouse": "lake"}
        self.configure()
        self.schemas("gold", "raw")

    def write(self, name, document):
        self.project.write(name, yaml.safe_dump(document, sort_keys=False))

    def configure(self, *above, **options):
        options = {"path": "platform", **({} if "tables" in options else self.where), **options}
        own = {"name": "access", "uses": "govern", "with": options}
        self.write("lely.yml", {"steps": [*above, own]})

    def link(self, *above):
        self.write("stevin.yml", {"targets": {"dev": self.where}})
        self.configure(*above, {"name": "tables", "uses": "stevin"}, tables="tables")

    def workspace(self, **keys):
        self.write("platform/workspaces/all.yml", {"workspace": {"name": "all", **keys}})

    def schemas(self, *names, catalog="sales", **keys):
        self.workspace(catalogs=[{"name": catalog, "schemas": list(names)}], **keys)

    def rbac(self, *roles, domain="sales", **assigned):
        assignments = [
            {"principal": who, "roles": own.split(), "domains": [domain]}
            for who, own in assigned.items()
        ]
        document = {"rbac": {"roles": list(roles), "assignments": assignments}}
        self.write("platform/governance/rbac.yml", document)

    def taxonomy(self, *categories, rules=()):
        self.write("platform/governance/taxonomy.yml", {"taxonomy": {"categories": [*categories]}})
        self.write("platform/governance/masking.yml", {"masking": {"builtins": list(rules)}})

    def lely(self, *args, **options):
        return self.project.lely(*args, "-t", "dev", **options)

    def plan(self, *args):
        return self.lely("plan", "-f", "json", *args).json["steps"][-1]["plan"]

    def changes(self, *args):
        return {change["key"]: change for change in self.plan(*args)["changes"]}

    def apply(self, *args):
        """The next plan must be empty."""
        ran = self.lely("apply", "--yes", *args)
        self.lely("plan", "--detailed-exitcode")
        return ran

    def refused(self, *args, command="apply"):
        return self.lely(command, "--yes", *args, code=2).err

    def drift(self, code=3):
        (*_, step) = self.lely("drift", "-f", "json", code=code).json["steps"]
        return {it["key"]: it["cause"] for it in step["differences"]}

    def by_hand(self, kind, name, operation):
        """Change the target as someone else would."""
        if self.account:
            self.account.sql(DATABRICKS.statement(Ref(kind, name), operation))
        else:
            api.lakehouse(self.project.root / "lake").run(Ref(kind, name), operation)

    def create(self, *relations):
        for it in relations:
            self.by_hand(it.kind, it.name, op.Create(it))

    def table(self, name, **types):
        columns = tuple(Column(column, parse_type(kind)) for column, kind in types.items())
        self.create(Table(name=name, columns=columns))

    def live(self, key):
        if self.account:
            return self.account.engine.objects.get(key)
        schema = ".".join([*key.rpartition(":")[2].split("."), "any"][:2])
        probes = [Schema(name=schema), Function(name=f"{schema}.f", returns=None, body="")]
        found = api.lakehouse(self.project.root / "lake").survey(probes).get(key)
        return found and found.relation

    def grants(self, name):
        return {who: set(held) for who, held in self.live(name).grants.items()}

    def masks(self, table):
        return {c.name: c.mask.function for c in self.live(table).columns if c.mask}

    def lose_state(self):
        for file in (self.project.root / ".lely/state").glob("*.json"):
            file.unlink()
