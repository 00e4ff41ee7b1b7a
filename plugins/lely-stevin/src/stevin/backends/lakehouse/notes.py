"""What a plan says of a step on a lakehouse: what is not enforced, and where the files stay."""

from collections.abc import Iterable, Iterator, Mapping

from lely.toolkit.text import some
from stevin.backends.lakehouse import properties
from stevin.backends.lakehouse.definitions import check_goes_in_log, is_portable
from stevin.backends.lakehouse.refusals import Lakehouse, stored_table
from stevin.model import operations as op
from stevin.model.relations import Check, Constraint, Function, Relation, Table, View
from stevin.model.state import Facts
from stevin.model.types import Column, walk

_NOT_PORTABLE = "(deltalake would give it another meaning than Spark)"


class Notes:
    def __init__(self, lakehouse: Lakehouse) -> None:
        self._lakehouse = lakehouse

    def remark(self, relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
        notes = list(self._places(relation, operation)) if isinstance(relation, Table) else []
        if recorded := list(self._recorded(relation, operation, facts)):
            notes.append(f"recorded only, and not enforced here: {some(recorded)}")
        return "; ".join(notes) or None

    def _places(self, table: Table, operation: op.Operation) -> Iterator[str]:
        catalog = self._lakehouse.catalog
        match operation:
            case op.Create():
                placement = catalog.new_placement(table.name, table.location)
                if not placement.external and placement.path != catalog.layout.table(table.name)[0]:
                    place = catalog.place(placement)
                    yield f"another table's files are at its usual path, so it goes to {place}"
            case op.Rename() | op.Drop() if current := catalog.placement(table.name):
                if catalog.moves_files(table.name):
                    yield "its folder moves, so whatever reads it by path no longer finds it"
                else:
                    yield (
                        f"its files stay at {catalog.place(current)}, "
                        "where whatever reads or writes it by path still finds it"
                    )
                if isinstance(operation, op.Drop):
                    yield f"`stevin undrop {table.name}` brings it back"

    def _recorded(self, relation: Relation, operation: op.Operation, facts: Facts) -> Iterator[str]:
        match operation:
            case op.Create(Table() as table):
                yield from _in_columns(table.columns, table)
                yield from _in_properties(table.properties, ())
                for constraint in table.constraints:
                    yield from self._constraint(constraint, table, facts)
                if table.cluster_by or table.cluster_auto:
                    yield "clustering"
                if table.row_filter:
                    yield "the row filter"
                if table.location and not self._lakehouse.catalog.follows(table.location):
                    yield "the location"
            case op.Create(View() | Function()) | op.Redefine():
                yield f"the {relation.kind}'s SQL"
            case op.AddColumns(added) if isinstance(relation, Table):
                yield from _in_columns((column for _, column in added), relation)
            case op.AddConstraint(constraint) if isinstance(relation, Table):
                yield from self._constraint(constraint, relation, facts)
            case op.SetProperties(values) if isinstance(relation, Table):
                yield from _in_properties(values, facts.features)
            case op.SetType(path, kind):
                yield from _in_texts([Column(path[-1], kind)])
            case op.Rewrite(table, conversions):
                converted = {conversion.column.lower() for conversion in conversions}
                yield from _in_texts(c for c in table.columns if c.name.lower() in converted)
            case op.SetDefault(name, str()) if "allowColumnDefaults" not in facts.features:
                yield f"the default of {name}"
            case op.ClusterBy(keys, auto) if (keys or auto) and "clustering" not in facts.features:
                yield "clustering"
            case op.SetMask(name, mask) if mask:
                yield f"the mask of {name}"
            case op.SetRowFilter(row_filter) if row_filter:
                yield "the row filter"
            case op.Grant():
                yield "the grant"

    def _constraint(self, constraint: Constraint, table: Table, facts: Facts) -> Iterator[str]:
        if not isinstance(constraint, Check):
            yield f"the key {constraint.name}".strip()
        elif not check_goes_in_log(constraint, table, facts.features, ()):
            source = stored_table(self._lakehouse, table)
            if not (source and constraint.name.lower() in source.foreign_checks):
                yield f"the check {constraint.name} {_NOT_PORTABLE}"


def _in_columns(columns: Iterable[Column], table: Table) -> Iterator[str]:
    for column in columns:
        if column.generated and not is_portable(column, table):
            yield f"the expression of {column.name} {_NOT_PORTABLE}"
        for what in ("default", "identity", "mask"):
            if getattr(column, what):
                yield f"the {what} of {column.name}"
        yield from _in_texts([column])


def _in_texts(columns: Iterable[Column]) -> Iterator[str]:
    for _, column in walk(columns):
        if column.type.name in ("char", "varchar"):
            yield f"the length of {column.name}"
        if getattr(column.type, "collation", None):
            yield f"the collation of {column.name}"


def _in_properties(values: Mapping[str, object], features: tuple[str, ...]) -> Iterator[str]:
    return (key for key in values if not properties.goes_in_log(key, (), features))
