"""Reading many objects of a lakehouse at once."""

from collections.abc import Sequence

from msgspec.structs import replace

from lely.errors import LelyError
from lely.toolkit.threads import each
from stevin.backends.lakehouse import records
from stevin.backends.lakehouse.catalog import LakehouseCatalog
from stevin.backends.lakehouse.delta.log import TableVersion
from stevin.backends.lakehouse.index import Placement
from stevin.backends.lakehouse.layout import joined
from stevin.backends.lakehouse.tables import LakehouseTable
from stevin.backends.protocol import schemas_of, with_references
from stevin.errors import BackendError
from stevin.model.relations import Catalog, Ref, Relation, Schema, Table
from stevin.model.state import Facts, Live, Snapshot

_RECORDED_KINDS = (".view.json", ".function.json", ".volume.json")
_SCHEMA_RECORD = ".schema.json"


def survey(
    catalog: LakehouseCatalog, specs: Sequence[Relation], more: Sequence[str], at_once: int
) -> Snapshot:
    schemas = schemas_of(specs, more)
    catalogs = sorted({name.partition(".")[0] for name in (*schemas, *(s.name for s in specs))})
    parents = [ref for name in catalogs for ref in _parents(catalog, name)]
    locations = {spec.name: spec.location for spec in specs if isinstance(spec, Table)}
    locations |= {
        name: s.location for s in specs if isinstance(s, Table) for name in s.former_names
    }

    def read_table(name: str) -> Live | None:
        try:
            return _table(catalog, name, locations.get(name))
        except LelyError as error:
            if name in locations:
                raise BackendError(
                    f"{name}: {error.message}", place=error.place, suggestion=error.suggestion
                ) from error
            why = f"it cannot be read: {error.message}"
            return Live(Table(name=name), Facts(exists=True, unmodelled=(why,)))

    names = [name for part in each(catalog.table_names, schemas, at_once) for name in part]
    objects = [
        *each(lambda ref: _existing(read_object(catalog, ref)), parents, at_once),
        *map(_existing, recorded_objects(catalog, schemas, at_once)),
        *each(read_table, names, at_once),
    ]
    return with_references({live.relation.key: live for live in objects if live})


def _parents(catalog: LakehouseCatalog, name: str) -> list[Ref]:
    """The catalog and its schemas. In a bucket, an empty one has a record and no folder."""
    home, layout = catalog.layout.catalog(name), catalog.layout
    files = (file.name for file in layout.listing(home.path).files)
    recorded = (
        file.removesuffix(_SCHEMA_RECORD) for file in files if file.endswith(_SCHEMA_RECORD)
    )
    refs = [Ref("schema", f"{name}.{own}") for own in sorted({*layout.schemas(name), *recorded})]
    own = Ref("catalog", name)
    if home.exists or catalog.root.read(catalog.record_key(own)):
        refs.insert(0, own)
    return [ref for ref in refs if ref.name not in catalog.index.dropped_parents]


def recorded_objects(
    catalog: LakehouseCatalog, schemas: Sequence[str], at_once: int
) -> list[Relation]:
    """The views, functions and volumes."""

    def keys_in(schema: str) -> list[str]:
        folder = catalog.layout.schema(schema)
        names = (file.name for file in catalog.layout.listing(folder).files)
        return [joined(folder, name) for name in names if name.endswith(_RECORDED_KINDS)]

    keys = [key for keys in each(keys_in, schemas, at_once) for key in keys]
    loaded = each(lambda key: records.load(catalog.root, key, records.ObjectRecord), keys, at_once)
    return [record.object for record in loaded if record]


def read_object(catalog: LakehouseCatalog, ref: Ref) -> Relation | None:
    """Anything but a table. A catalog or a schema needs no record."""
    if record := records.load(catalog.root, catalog.record_key(ref), records.ObjectRecord):
        return record.object
    if ref.kind == "catalog":
        return Catalog(name=ref.name)
    return Schema(name=ref.name) if ref.kind == "schema" else None


def _table(catalog: LakehouseCatalog, name: str, said: str | None) -> Live | None:
    placement = catalog.placement(name)
    if not (placement and (version := TableVersion.load(catalog.store(placement)))):
        return None
    location = placement.path if placement.external else None
    if (
        said
        and catalog.follows(said)
        and catalog.place(Placement(said)) == catalog.place(placement)
    ):
        location = said  # a place can be spelt in several ways
    return live_table(LakehouseTable(name, version), location)


def live_table(table: LakehouseTable, location: str | None) -> Live:
    facts = Facts(
        exists=True,
        delta_version=table.version.version,
        table_id=table.version.metadata.get("id"),
        features=tuple(sorted(table.definition.features)),
        unmodelled=table.unmodelled,
    )
    return Live(replace(table.table, location=location or table.table.location), facts)


def _existing(relation: Relation | None) -> Live | None:
    return Live(relation, Facts(exists=True, kind=relation.kind)) if relation else None
