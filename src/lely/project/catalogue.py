"""The plugins that a project can use: their listing, and the config's JSON Schema."""

import inspect
from pathlib import Path
from typing import Any

import msgspec

from lely.errors import LelyError, UsageError, did_you_mean
from lely.model import Output
from lely.project import registry
from lely.project.config import ConfigFile, NoConfig, config_path, read_config
from lely.project.provider import Provider, StepHook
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


def providers(
    config: Path | str | None, only: str | None = None
) -> dict[str, Provider | LelyError]:
    """Every installed plugin, and the project's own classes if there is a project."""
    names, root = registry.installed(registry.STEPS), Path.cwd()
    try:
        path = config_path(config)
    except NoConfig:
        pass
    else:
        steps = read_config(path).steps
        names += [entry.uses.value for entry in steps]
        if only not in names:  # then it may be the name of a step
            only = next((entry.uses.value for entry in steps if entry.step_name == only), only)
        root = path.absolute().parent
    if only and only not in names:
        raise UsageError(f"there is no plugin '{only}'", suggestion=did_you_mean(only, names))
    by_uses: dict[str, Provider | LelyError] = {}
    for uses in [only] if only else dict.fromkeys(names):
        try:
            by_uses[uses] = Provider(registry.load(uses, registry.STEPS, root))
        except LelyError as error:
            by_uses[uses] = error
    return by_uses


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
    hooks: dict[str, StepHook] = {
        "apply": "lely_apply",
        "destroy": "lely_destroy",
        "status": "lely_overview",
    }
    if not provider.flags.cannot_restore:
        hooks["restore"] = "lely_reconcile"
    can = [command for command, hook in hooks.items() if provider.has(hook)]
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


def config_schema(by_uses: dict[str, Provider | LelyError]) -> dict[str, Any]:
    writer = _WithReferences()
    root = SchemaWriter().of(shape_of(ConfigFile))
    root["patternProperties"] = {"^x-": {}}
    root["properties"]["steps"]["minItems"] = 1
    del root["required"]  # a file that is included, or that includes its steps, has none
    step = root["properties"]["steps"]["items"]
    step["properties"]["uses"]["examples"] = list(by_uses)
    step["allOf"] = []
    for uses, provider in by_uses.items():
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
