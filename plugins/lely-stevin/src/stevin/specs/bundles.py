"""What a `databricks.yml` says for a target: variables, workspace, and the objects it declares."""

import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lely.errors import ConfigError, Place
from lely.toolkit.documents import Node, load_yaml

if TYPE_CHECKING:
    from lely.databricks import Cli

_REFERENCE = re.compile(r"\$\{([\w.-]+)\}")
_MOST_LENGTH = 10_000
#: The keys that make up each kind's full name.
_NAME_KEYS = {
    "catalogs": ("name",),
    "schemas": ("catalog_name", "name"),
    "volumes": ("catalog_name", "schema_name", "name"),
}
_SECTIONS: dict[str, type] = {
    "include": list,
    "targets": dict,
    "variables": dict,
    "resources": dict,
}
#: Texts by dotted path, as `${…}` names them. A variable is `var.NAME`.
Values = dict[str, str]


@dataclass(frozen=True)
class BundleTarget:
    variables: Mapping[str, str] = field(default_factory=dict)
    #: The keys of its catalogs, schemas and volumes.
    declared: tuple[str, ...] = ()
    profile: str | None = None
    host: str | None = None
    #: The name by which the variable `warehouse_id` looks a warehouse up.
    warehouse_name: str | None = None


def find_cli(env: Mapping[str, str]) -> str | None:
    return env.get("DATABRICKS_CLI_PATH") or shutil.which("databricks", path=env.get("PATH"))


@dataclass(frozen=True)
class Bundle:
    path: Path
    #: The file and all that it includes, with each scalar as it was spelled.
    data: Mapping[str, Any]

    @classmethod
    def load(cls, path: Path) -> "Bundle":
        data = _document(path)
        for pattern in data.get("include") or ():
            for name in sorted(glob(str(pattern), root_dir=path.parent)):  # noqa: PTH207
                data = _merged(data, _document(path.parent / name))
        return cls(path, data)

    @property
    def targets(self) -> Mapping[str, Any]:
        return _section(self.data, "targets") or {"default": {}}

    @property
    def default(self) -> str | None:
        marked = (n for n, it in self.targets.items() if _is_true(_mapping(it).get("default")))
        return next(marked, None)

    def read(self, target: str, env: Mapping[str, str], *, exact: bool) -> BundleTarget:
        """From the files. What only a workspace knows is undefined if `exact`, or else a word."""
        data = self._merged_for(target)
        if exact and _renames_schemas(data):
            raise ConfigError(
                f"the target '{target}' prefixes schema names, which only the CLI can work out",
                place=Place(str(self.path)),
                suggestion="Install the Databricks CLI, or set DATABRICKS_CLI_PATH.",
            )
        variables = _section(data, "variables")
        words = {} if exact else {n: n for n in variables if _section(variables, n, "lookup")}
        return _target(data, words | self._variables(target, env), exact)

    def ask(self, target: str, env: Mapping[str, str], cli: "Cli") -> BundleTarget:
        from lely.databricks import answer

        data = answer(cli, ["bundle", "validate", "--target", target], self.path.parent)
        values = {
            name: _mapping(it).get("value") for name, it in _section(data, "variables").items()
        }
        # In a bundle with secrets the CLI hides every value, which the files may still give.
        shown = {name: it for name, it in values.items() if it not in (None, "[redacted]")}
        return _target(data, self._variables(target, env) | shown, exact=True)

    def _merged_for(self, target: str) -> dict[str, Any]:
        own = _section(self.targets, target)
        variables = {
            name: {"default": None, "lookup": None} | it
            if isinstance(it, dict) and it.keys() & {"default", "lookup"}
            else {"default": it, "lookup": None}
            for name, it in _section(own, "variables").items()
        }
        return _merged(self.data, {**own, "variables": variables, "bundle": {"target": target}})

    def _variables(self, target: str, env: Mapping[str, str]) -> dict[str, Any]:
        file = self.path.parent / ".databricks" / "bundle" / target / "variable-overrides.json"
        saved, found = _document(file) if file.exists() else {}, {}
        for name, it in _section(self._merged_for(target), "variables").items():
            said = _mapping(it)
            default = None if said.get("lookup") else saved.get(name, said.get("default"))
            if (value := env.get(f"BUNDLE_VAR_{name}", default)) is not None:
                found[name] = value
        return found


def _target(data: Mapping[str, Any], given: Mapping[str, Any], exact: bool) -> BundleTarget:
    resources = {kind: _section(data, "resources", kind) for kind in _NAME_KEYS}
    named = {key: _section(data, key) for key in ("bundle", "workspace")}
    values = _resolved(dict(_flat({**named, "var": given, "resources": resources})), exact)
    declared = []
    for kind, keys in _NAME_KEYS.items():
        for own in resources[kind]:
            parts = [values.get(f"resources.{kind}.{own}.{key}", "") for key in keys]
            if all(parts):
                values[f"resources.{kind}.{own}.id"] = name = ".".join(parts)
                declared.append(("volume:" if kind == "volumes" else "") + name.lower())
    return BundleTarget(
        {path.removeprefix("var."): value for path, value in values.items()},
        tuple(declared),
        values.get("workspace.profile"),
        values.get("workspace.host"),
        _section(data, "variables", "warehouse_id", "lookup").get("warehouse"),
    )


def _resolved(values: Values, exact: bool) -> Values:
    """With references filled in. A value in a circle, or with an unknown one, is left out."""
    done: Values = {}

    def known(found: re.Match[str]) -> str:
        if not exact and found[1] not in values and not found[1].startswith("var."):
            return found[1].rpartition(".")[2]
        return done[found[1]]

    while True:
        before = len(done)
        for path in values.keys() - done.keys():
            try:
                text = _REFERENCE.sub(known, values[path])
            except KeyError:
                continue
            done |= {path: text} if len(text) <= _MOST_LENGTH else {}
        if len(done) == before:
            return done


def _renames_schemas(data: Mapping[str, Any]) -> bool:
    prefixes = data.get("mode") == "development" or _section(data, "presets").get("name_prefix")
    exempt = _is_true(_section(data, "experimental").get("skip_name_prefix_for_schema"))
    return bool(prefixes and _section(data, "resources", "schemas") and not exempt)


def _document(path: Path) -> dict[str, Any]:
    node = load_yaml(path)
    if not isinstance(node.value, dict | None):
        raise node.error("expected a mapping")
    for key, child in (node.value or {}).items():
        if child.value is not None and not isinstance(child.value, _SECTIONS.get(key, object)):
            raise child.error(f"expected a {'list' if key == 'include' else 'mapping'}")
    return _mapping(_spelled(node))


def _spelled(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _spelled(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return list(map(_spelled, node.value))
    return None if node.value is None else node.text


def _flat(data: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{above}{key}.")
        elif isinstance(value, str | int | float):
            yield above + key, str(value).lower() if isinstance(value, bool) else str(value)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    return {**base} | {
        key: _merged(_mapping(base.get(key)), value) if isinstance(value, dict) else value
        for key, value in over.items()
    }


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _section(data: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    found = _mapping(data.get(keys[0]))
    return _section(found, *keys[1:]) if keys[1:] else found


def _is_true(text: object) -> bool:
    return str(text).lower() == "true"
