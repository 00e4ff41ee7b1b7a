"""The lakehouse's side of updates, marks and the types of expressions."""

from collections.abc import Sequence
from dataclasses import replace as with_fields

from msgspec.structs import replace

from stevin.backends.lakehouse import backend, tables
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.relations import Ref, Relation, Table
from stevin.model.sqltext import full_name, quote
from stevin.model.state import Facts, Live
from stevin.model.types import DataType


def as_statement(name: str, operation: op.Operation) -> op.Operation:
    match operation:
        case op.Migrate(delete=True):
            return op.RunSql(f"DELETE FROM {full_name(name)} WHERE {operation.where}")
        case op.Backfill() | op.Migrate():
            values = ", ".join(f"{quote(v.column)} = {v.expression}" for v in operation.values)
            return op.RunSql(f"UPDATE {full_name(name)} SET {values} WHERE {operation.where}")
    return operation


def _objection(relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
    if not isinstance(relation, Table):
        return None
    return tables.objection(relation, as_statement(relation.name, operation))


class LocalBackend(backend.LocalBackend):
    abilities = with_fields(backend.LocalBackend.abilities, objection=_objection)

    def inspect(self, live: Live) -> Live:
        if not isinstance(live.relation, Table):
            return live
        folder = self._open(live.relation.name)
        return Live(folder.table, replace(live.facts, table_id=folder.handle.metadata().id))

    def types_of(self, table: str, expressions: Sequence[str]) -> list[DataType]:
        from stevin.backends.lakehouse.evaluator.compiler import Compiler

        compiler = Compiler(self._open(table).table.columns)
        return [compiler.text(expression).type for expression in expressions]

    def run(
        self, ref: Ref, *operations: op.Operation, expected: Table | None = None
    ) -> Sequence[int] | None:
        (operation,) = operations
        is_edit = ref.kind == "table" and not isinstance(operation, op.Create | op.Drop | op.Rename)
        if not (is_edit and self._path(ref.name).exists()):
            super().run(ref, operation)
            return ()
        before = self._open(ref.name)
        version = before.handle.version()
        super().run(ref, as_statement(ref.name, operation))
        if isinstance(operation, op.Rewrite):
            self._open(ref.name).store(evolve(before.table, operation), "SET TBLPROPERTIES")
        return range(version + 1, self._open(ref.name).handle.version() + 1)
