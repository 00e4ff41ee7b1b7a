"""A YAML spec to the model."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import fields, replace

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely.toolkit.documents import Node, Reader, Record, SchemaWriter, Shape, read, shape_of
from lely.toolkit.files import MAX_FILE_BYTES
from stevin.model import relations as model
from stevin.model.relations import Relation
from stevin.model.types import NO_MASK, VOID, Column, Identity, Mask, by_name, folded, renaming
from stevin.specs import contracts, seeds, yaml_columns, yaml_definitions, yaml_schema
from stevin.specs.project import ANCHOR_KEY, Project
from stevin.specs.unmanaged_keys import without_aspects
from stevin.specs.variables import expanded_at
from stevin.sql.ddl.names import Namespace

_NOT_WITH_A_CONTRACT = ("constraints", "seed", "renamed_from")
_SHAPE = (
    *_NOT_WITH_A_CONTRACT,
    "cluster_by",
    "partitioned_by",
    "properties",
    "location",
    "hooks",
    "migrations",
    "extra_columns",
)
_ON_ANY_COLUMN = ("name", "comment", "tags", "mask")


class _Expanding(Reader):
    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__()
        self.variables, self.characters = variables, 0

    def read(self, shape: Shape, node: Node) -> Any:
        if type(node.value) is str and "${" in node.value:
            try:
                text = expanded_at(node.place, node.value, self.variables)
            except ConfigError as error:
                self.problems.append(error)
                return None
            self.characters += len(text)
            if self.characters > MAX_FILE_BYTES:
                problem = f"with its variables, this spec is over {MAX_FILE_BYTES >> 20} MiB"
                raise LelyError(problem, place=node.place, code="config")
            node = node.holding(text, text)
        return super().read(shape, node)


def read_spec(
    node: Node,
    folder: Path,
    variables: Mapping[str, str],
    project: Project,
    warnings: list[LelyError],
) -> Relation:
    """It adds to `warnings`."""
    keys = node.value if isinstance(node.value, dict) else {}
    kind = next((kind for kind in yaml_schema.FORMS if kind in keys), None)
    if kind is None:
        hint = did_you_mean(next(iter(keys), ""), yaml_schema.FORMS)
        raise node.error(f"a spec has one of the keys {', '.join(yaml_schema.FORMS)}", hint)
    if "absent" in keys and keys["absent"].value is True:
        return _absent(kind, node, variables)
    spec = read(shape_of(yaml_schema.FORMS[kind]), node, _Expanding(variables))
    common = {
        "name": getattr(spec, kind).lower(),
        "comment": spec.comment or None,
        "tags": getattr(spec, "tags", {}),
        "grants": _grants(spec.grants, node),
        "grants_complete": spec.grants_complete,
        "owner": model.principal(spec.owner) if spec.owner else None,
    }
    own = Namespace(*common["name"].split(".")[:2] if common["name"].count(".") == 2 else ())
    common |= renaming([own.full(name) for name in folded(getattr(spec, "renamed_from", ()))])
    match spec:
        case yaml_schema.TableSpec() if spec.from_contract:
            _check_shapeless(node, "the contract gives that", _NOT_WITH_A_CONTRACT)
            return _with_contract(
                _table(spec, folder, common), spec, node, folder, project, variables, warnings
            )
        case yaml_schema.TableSpec() if spec.port:
            raise node.value["port"].error("`port` goes with `from_contract`")
        case yaml_schema.TableSpec() if not any(column.type for column in spec.columns):
            _check_shapeless(node, "no column has a type, so another tool makes the table", _SHAPE)
            return replace(_table(spec, folder, common), governed=True)
        case yaml_schema.TableSpec():
            untyped = (c for c in node.value["columns"].value if not c.plain.get("type"))
            raise_all(column.error("'type' is required") for column in untyped)
            return _table(spec, folder, common)
        case yaml_schema.PipelineTableSpec():
            return _pipeline_table(spec, node, common)
        case yaml_schema.ViewSpec():
            return yaml_definitions.view(spec, common)
        case yaml_schema.MetricViewSpec():
            if not spec.definition:
                _check_shapeless(node, "without `definition`, another tool makes it", _SHAPE)
            return yaml_definitions.metric_view(spec, common)
        case yaml_schema.FunctionSpec():
            if spec.returns and spec.returns_table:
                raise node.value["returns"].error("a function has `returns` or `returns_table`")
            return yaml_definitions.function(spec, common)
    places: dict[str, type[Relation]] = {
        "volume": model.Volume,
        "schema": model.Schema,
        "catalog": model.Catalog,
    }
    return places[kind](**common, **{"location": spec.location})


def _absent(kind: str, node: Node, variables: Mapping[str, str]) -> Relation:
    """Only the name counts, so that one added line retires a whole spec."""
    known = Record(yaml_schema.FORMS[kind]).fields
    raise_all(
        ConfigError(f"unknown key '{key}'", place=at.key_place, suggestion=did_you_mean(key, known))
        for key, at in node.value.items()
        if key not in known
    )
    name = read(shape_of(str), node.value[kind], _Expanding(variables)).lower()
    struct = next(struct for struct in get_args(Relation) if struct.kind == kind)
    blanks = {f.name: "" if f.type is str else VOID for f in fields(struct) if f.required}
    relation: Relation = struct(**blanks | {"name": name, "absent": True})
    return relation


def _check_shapeless(node: Node, why: str, keys: Collection[str]) -> None:
    said = [(key, value) for key, value in node.value.items() if key in keys]
    for column in node.value["columns"].value if "columns" in node.value else ():
        said += [(key, it) for key, it in column.value.items() if key not in _ON_ANY_COLUMN]
    raise_all(ConfigError(f"'{key}' cannot be here: {why}", place=it.key_place) for key, it in said)


def _with_contract(
    own: model.Table,
    spec: yaml_schema.TableSpec,
    node: Node,
    folder: Path,
    project: Project,
    variables: Mapping[str, str],
    warnings: list[LelyError],
) -> model.Table:
    """The contract's table, with what the spec adds."""
    try:
        path, roles = folder / str(spec.from_contract), project.contract_roles(variables)
        table = contracts.contract_table(path, own.name, spec.port, roles, warnings)
    except LelyError as error:
        error.place = error.place or node.value["from_contract"].place
        raise
    table = without_aspects(table, project.not_managed)
    columns = by_name(table.columns)
    for at, said in enumerate(own.columns):
        if not (it := columns.get(key := said.name.lower())):
            problem = f"the contract has no column '{said.name}'"
            raise node.value["columns"].value[at].error(problem, did_you_mean(key, columns))
        tags, comment = {**it.tags, **said.tags}, said.comment or it.comment
        columns[key] = replace(it, tags=tags, comment=comment, mask=said.mask)
    keeps_partitions = own.partitioned_by is None and not (own.cluster_by or own.cluster_auto)
    return replace(
        own,
        columns=tuple(columns.values()) if own.columns else table.columns,
        comment=own.comment or table.comment,
        tags={**table.tags, **own.tags},
        grants={**table.grants, **own.grants},
        partitioned_by=table.partitioned_by if keeps_partitions else own.partitioned_by,
        constraints=table.constraints,
    )


def _grants(entries: tuple[yaml_schema.GrantEntry, ...], node: Node) -> dict[str, tuple[str, ...]]:
    grants = {}
    for at, entry in enumerate(entries):
        if (who := model.principal(entry.principal)) in grants:
            raise node.value["grants"].value[at].error(f"'{who}' is listed twice")
        grants[who] = tuple(sorted({model.privilege(name) for name in entry.privileges}))
    return grants


def _table(spec: yaml_schema.TableSpec, folder: Path, common: dict[str, Any]) -> model.Table:
    columns = tuple(map(_column, spec.columns))
    return model.Table(
        columns=columns,
        cluster_by=() if isinstance(spec.cluster_by, str) else spec.cluster_by,
        cluster_auto=isinstance(spec.cluster_by, str),
        partitioned_by=spec.partitioned_by,
        properties=spec.properties,
        constraints=tuple(_constraint(entry) for entry in spec.constraints if entry.drop is None),
        dropped_constraints=tuple(entry.drop for entry in spec.constraints if entry.drop),
        row_filter=_row_filter(spec.row_filter),
        location=spec.location,
        keeps_extra_columns=spec.extra_columns == "keep",
        seed=seeds.read_seed(spec.seed, folder, columns) if spec.seed else None,
        hooks=model.Hooks(spec.hooks.before, spec.hooks.after),
        migrations=tuple(model.Migration(m.id, m.set, m.delete, m.where) for m in spec.migrations),
        **common,
    )


def _pipeline_table(
    spec: yaml_schema.PipelineTableSpec, node: Node, common: dict[str, Any]
) -> model.Table:
    columns, row_filter = tuple(map(_column, spec.columns)), _row_filter(spec.row_filter)
    if not (isinstance(spec, yaml_schema.MaterializedViewSpec) and spec.query):
        _check_shapeless(node, "a pipeline or dbt defines it", (*_SHAPE, "schedule"))
        is_streaming = isinstance(spec, yaml_schema.StreamingTableSpec)
        struct = model.StreamingTable if is_streaming else model.MaterializedView
        return struct(columns=columns, row_filter=row_filter, governed=True, **common)
    return model.MaterializedView(
        query=spec.query,
        schedule=spec.schedule,
        columns=columns,
        cluster_by=() if isinstance(spec.cluster_by, str) else spec.cluster_by,
        cluster_auto=isinstance(spec.cluster_by, str),
        partitioned_by=spec.partitioned_by,
        properties=spec.properties,
        constraints=tuple(_constraint(entry) for entry in spec.constraints if entry.drop is None),
        dropped_constraints=tuple(entry.drop for entry in spec.constraints if entry.drop),
        row_filter=row_filter,
        **common,
    )


def _row_filter(entry: yaml_schema.RowFilterEntry | str | None) -> model.RowFilter | None:
    if isinstance(entry, yaml_schema.RowFilterEntry):
        return model.RowFilter(entry.function.lower(), entry.columns)
    return model.NO_ROW_FILTER if entry is None else None


def _column(entry: yaml_columns.ColumnEntry) -> Column:
    return Column(
        entry.name,
        entry.type or VOID,
        entry.nullable,
        entry.comment or None,
        using=entry.using,
        tags=entry.tags or {},
        mask=_mask(entry.mask),
        identity=_identity(entry.identity),
        generated=entry.generated,
        default=entry.default,
        **renaming(entry.renamed_from),
    )


def _mask(entry: yaml_columns.MaskEntry | str | None) -> Mask | None:
    if isinstance(entry, yaml_columns.MaskEntry):
        return Mask(entry.function.lower(), entry.using_columns)
    return NO_MASK if entry is None else Mask(entry.lower()) if entry else None


def _identity(entry: yaml_columns.IdentityEntry | str | None) -> Identity | None:
    if isinstance(entry, yaml_columns.IdentityEntry):
        return Identity(entry.generated == "always", entry.start, entry.increment)
    return Identity(entry == "always") if entry else None


def _constraint(entry: yaml_schema.ConstraintEntry) -> model.Constraint:
    if entry.check:
        return model.Check(entry.check.name, entry.check.expression)
    if key := entry.foreign_key:
        references = key.references.lower()
        return model.ForeignKey(key.columns, references, key.referenced_columns, key.name, key.rely)
    if isinstance(primary := entry.primary_key, yaml_schema.PrimaryKeyEntry):
        return model.PrimaryKey(primary.columns, primary.name, primary.rely, primary.timeseries)
    if isinstance(unique := entry.unique, yaml_schema.KeyEntry):
        return model.UniqueKey(unique.columns, unique.name, unique.rely)
    if unique is not None:
        return model.UniqueKey(unique)
    return model.PrimaryKey(primary or ())


def spec_schema(not_managed: Collection[str] = ()) -> dict[str, Any]:
    """The JSON Schema of a spec, without the keys that the project leaves to other tools."""
    ruled_out = {key for aspect in not_managed for key in yaml_schema.ASPECT_KEYS.get(aspect, ())}

    def pruned(schema: Any, holds_keys: bool = False) -> Any:
        if isinstance(schema, list):
            return [pruned(item) for item in schema]
        if not isinstance(schema, dict):
            return schema
        return {
            key: pruned(value, key == "properties" and not holds_keys)
            for key, value in schema.items()
            if not (holds_keys and key in ruled_out)
        }

    writer = SchemaWriter()
    kinds = [writer.of(shape_of(form)) for form in yaml_schema.FORMS.values()]
    for kind, schema in zip(yaml_schema.FORMS, kinds, strict=True):
        schema["patternProperties"] = {f"^{ANCHOR_KEY}": {}}
        if others := [key for key in schema["required"] if key != kind]:
            is_absent = {"properties": {"absent": {"const": True}}, "required": ["absent"]}
            schema |= {"required": [kind], "anyOf": [{"required": others}, is_absent]}
    return dict(pruned(writer.document({"anyOf": kinds})))
