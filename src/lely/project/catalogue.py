"""The plugins that a project can use: their listing, and the config's JSON Schema."""

import inspect
from pathlib import Path
from typing import Any

import msgspec

from lely.errors import LelyError
from lely.model import Output
from lely.project import registry
from lely.project.config import ConfigFile, NoConfig, read_config
from lely.project.loading import config_path
from lely.project.provider import Provider
from lely.toolkit.documents import Field, SchemaWriter, Shape, shape_of


class OptionInfo(msgspec.Struct):
    name: str
    type: str
    required: bool
    #: As a config would spell it.
    default: str | None
    help: str


class PluginInfo(msgspec.Struct):
    uses: str
    doc: str = ""
    options: list[OptionInfo] = []
    outputs: tuple[Output, ...] = ()
    #: What it can do besides plan: apply, destroy, status, restore.
    can: list[str] = []
    #: Why it could not be loaded.
    error: str | None = None


def providers(config: Path | str | None) -> dict[str, Provider | LelyError]:
    """Every installed plugin, and the project's own classes if there is a project."""
    names, root = registry.installed(registry.STEPS), Path.cwd()
    try:
        path = config_path(config)
    except NoConfig:
        pass
    else:
        names += [entry.uses.value for entry in read_config(path).steps]
        root = path.absolute().parent
    found: dict[str, Provider | LelyError] = {}
    for uses in dict.fromkeys(names):
        try:
            found[uses] = Provider(registry.load(uses, registry.STEPS, root))
        except LelyError as error:
            found[uses] = error
    return found


def describe(uses: str, provider: Provider | LelyError) -> PluginInfo:
    if isinstance(provider, LelyError):
        return PluginInfo(uses, error=str(provider))
    record = provider.options
    options = [
        OptionInfo(
            key, field.shape.label, field.required, _default(field), record.help.get(field.name, "")
        )
        for key, field in record.fields.items()
    ]
    try:
        outputs = provider.outputs({})
    except LelyError:  # they depend on options, and there are none here
        outputs = ()
    hooks = {"apply": "apply", "destroy": "destroy", "status": "overview", "restore": "reconcile"}
    can = [command for command, hook in hooks.items() if provider.has(f"lely_{hook}")]
    doc = inspect.cleandoc(provider.cls.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    return PluginInfo(uses, doc, options, outputs, can)


def _default(field: Field) -> str | None:
    if field.required:
        return None
    return msgspec.json.encode(field.default, enc_hook=_plain).decode()


def _plain(value: Any) -> Any:
    return dict(value) if hasattr(value, "keys") else str(value)


class _WithReferences(SchemaWriter):
    """Any option may be given by a reference."""

    def of(self, shape: Shape) -> dict[str, Any]:
        schema = super().of(shape)
        if "string" in schema.get("type", ()) or not schema:
            return schema
        return {"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]}


def config_schema(found: dict[str, Provider | LelyError]) -> dict[str, Any]:
    writer = _WithReferences()
    root = SchemaWriter().of(shape_of(ConfigFile))
    root["patternProperties"] = {"^x-": {}}
    root["properties"]["steps"]["minItems"] = 1
    step = root["properties"]["steps"]["items"]
    step["properties"]["uses"]["examples"] = list(found)
    step["allOf"] = []
    for uses, provider in found.items():
        if isinstance(provider, Provider):
            options = provider.options.schema(writer)
            needs = provider.options.required
            then = {"with": options if needs else {"anyOf": [options, {"type": "null"}]}}
            step["allOf"].append(
                {
                    "if": {"properties": {"uses": {"const": uses}}, "required": ["uses"]},
                    "then": {"properties": then, "required": ["with"] if needs else []},
                }
            )
    return writer.document({"title": "lely config", **root})
