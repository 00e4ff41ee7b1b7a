"""The risk of each operation. Every kind of operation is named here: there is no default."""

from collections.abc import Container, Iterator, Sequence
from itertools import takewhile
from typing import assert_never

from stevin.model import operations as op
from stevin.model.features import FEATURES
from stevin.model.relations import Function, MaterializedView, Relation, Table
from stevin.model.risks import Reason
from stevin.model.sqltext import same_query, tokens
from stevin.model.types import DataType, Path, Struct, by_name, counterpart, find, folded
from stevin.sql.expressions import columns_read
from stevin.sql.reads import values_read

_METADATA, _WRITES_ROWS = Reason("metadata"), Reason("writes-rows")
_SHOWS_HIDDEN = "shows what was hidden to every reader"
_MAY_SHOW_HIDDEN = "may show what was hidden"
#: The statements that change no row, by their first word. A script or a call might do anything.
_HARMLESS_HOOKS = ("ANALYZE", "COMMENT", "GRANT", "OPTIMIZE", "REFRESH", "SELECT")


def reasons(operation: op.Operation, before: Relation, protecting: Container[str]) -> list[Reason]:
    """Never empty. `protecting` names the functions behind masks and row filters."""
    match operation:
        case op.Create(MaterializedView()):
            return [Reason("full-refresh")]
        case op.Redefine(MaterializedView() as view):
            refresh = Reason("full-refresh", warning="a full refresh: every row is computed again")
            return [refresh, *_protection_changes(_table(before), view)]
        case op.ClusterBy(replaces_partitioning=True):
            return [_WRITES_ROWS]
        case op.Create() | op.Rename() | op.Clone() | op.SetComment() | op.SetColumnComments():
            return [_METADATA]
        case op.SetTags() | op.UnsetTags() | op.Grant() | op.Revoke() | op.SetOwner():
            return [_METADATA]
        case op.AddColumns() | op.RenameColumn() | op.SetType() | op.MoveColumn():
            return [_METADATA]
        case op.SetNullable() | op.SetDefault() | op.ClusterBy() | op.UnsetProperties():
            return [_METADATA]
        case op.AddConstraint() | op.DropConstraint() | op.SetSchedule():
            return [_METADATA]
        case op.SetProperties(values):
            features = [
                Reason("table-feature", name, feature.warning)
                for name, feature in FEATURES.items()
                if values.get(feature.key) == feature.value
            ]
            return features or [_METADATA]
        case op.Drop():
            return [Reason("drops-object")]
        case op.DropColumns(paths):
            return [Reason("drops-column", ".".join(path)) for path in paths]
        case op.Redefine(new):
            if new.name in protecting and _changes_result(before, new):
                warning = f"a mask or a row filter uses it, so this {_MAY_SHOW_HIDDEN}"
                return [Reason("edits-protection", warning=warning)]
            return [_METADATA]
        case op.SetMask(name, mask):
            column = find(_table(before).columns, (name,))
            return [_protection(name, column and column.mask, mask)]
        case op.SetRowFilter(row_filter):
            return [_protection("", _table(before).row_filter, row_filter)]
        case op.Backfill(values):
            return [_WRITES_ROWS, *_masked_copies(values, _table(before))]
        case op.Migrate():
            return [_WRITES_ROWS, *_migration(operation, _table(before))]
        case op.Rewrite():
            return [_WRITES_ROWS, *_rewrite(operation, _table(before))]
        case op.LoadSeed(first=True):
            return [_WRITES_ROWS]
        case op.LoadSeed() | op.Restore():
            return [Reason("replaces-rows", warning="replaces every row")]
        case op.RunSql(sql):
            return [hook_reason(sql)]
        case _:
            assert_never(operation)


def hook_reason(sql: str) -> Reason:
    """A hook runs again at every later change of its table, when it may no longer be meant."""
    first, *rest = (token.text.upper() for token in tokens(sql))
    if first in _HARMLESS_HOOKS and not (first == "REFRESH" and "FULL" in rest):
        return Reason("harmless-hook")
    head = takewhile(lambda word: word not in ("VALUES", "SELECT"), rest)
    if first == "INSERT" and not {"OVERWRITE", "REPLACE"} & set(head):
        return _WRITES_ROWS
    return Reason("hook-may-lose-rows", warning="this can overwrite or delete rows")


def _table(relation: Relation) -> Table:
    assert isinstance(relation, Table)
    return relation


def _changes_result(before: Relation, after: Relation) -> bool:
    if not (isinstance(before, Function) and isinstance(after, Function)):
        return False
    same_call = (before.parameters, before.returns) == (after.parameters, after.returns)
    return not (same_call and same_query(before.body, after.body))


def _protection(column: str, before: object, after: object) -> Reason:
    if after is None:
        return Reason("removes-protection", column, _SHOWS_HIDDEN)
    if before is not None:
        return Reason("replaces-protection", column, _MAY_SHOW_HIDDEN)
    return _METADATA


def _protection_changes(before: Table, after: Table) -> Iterator[Reason]:
    if before.row_filter and before.row_filter != after.row_filter:
        yield _protection("", before.row_filter, after.row_filter)
    masks = {column.name.lower(): column.mask for column in after.columns}
    for column in before.columns:
        if column.mask and column.mask != (mask := masks.get(column.name.lower())):
            yield _protection(column.name, column.mask, mask)


def _masked_copies(values: Sequence[op.Conversion], table: Table) -> Iterator[Reason]:
    columns = by_name(table.columns)
    for value in values:
        target = columns[value.column.lower()]
        paths = columns_read(value.source) if value.source else []
        for name in sorted({path[0].lower() for path in paths}):
            if (source := columns.get(name)) and source.mask and source.mask != target.mask:
                warning = f"{target.name} gets values of {source.name}, without the mask on that"
                yield Reason("copies-masked", f"{source.name},{target.name}", warning)


def _migration(migrate: op.Migrate, table: Table) -> Iterator[Reason]:
    if migrate.delete:
        yield Reason("deletes-rows", warning="deletes rows")
    for value in migrate.values:
        if value.loses:
            yield Reason("overwrites-values", value.column, f"overwrites values of {value.column}")
    yield from _masked_copies(migrate.values, table)


def _rewrite(rewrite: op.Rewrite, table: Table) -> Iterator[Reason]:
    old, new = by_name(table.columns), by_name(rewrite.table.columns)
    for name, column in old.items():
        if name not in new:
            yield Reason("drops-column", column.name)
    for value in rewrite.conversions:
        if value.fills or not value.source:
            continue
        name, key = value.column, value.column.lower()
        if value.loses:
            yield Reason("makes-nulls", name, f"that turns values of {name} into NULL")
        reads = [read for read in values_read(value.source) if read[0][0] == key]
        if not reads:
            warning = f"that does not read {name}, so all of its values are replaced"
            yield Reason("replaces-values", name, warning)
            continue
        for path, whole in _parts_lost((name,), old[key].type, new[key].type, reads):
            part = ".".join(path)
            warning = f"{part} is gone afterwards" if whole else f"only part of {part} is kept"
            yield Reason("keeps-part", part, warning)
    yield from _masked_copies(rewrite.conversions, table)


def _parts_lost(
    path: Path, before: DataType, after: DataType | None, reads: list[tuple[Path, bool]]
) -> Iterator[tuple[Path, bool]]:
    """What an expression leaves out of a nested value, and whether it leaves out all of that.

    `after` is the type in the same place of the result, if the result has such a place.
    """
    uses = [keeps_all for read, keeps_all in reads if read == folded(path)]
    if uses and after and after.name == before.name:
        yield from ((field, True) for field in _fields_left_out(path, before, after))
    elif any(uses) or (uses and not before.children):
        return
    elif isinstance(before, Struct) and not uses:
        fields = after.children if isinstance(after, Struct) else ()
        olds = by_name(before.children)
        kept = {was.name: new.type for new in fields if (was := counterpart(new, olds))}
        for child in before.children:
            yield from _parts_lost((*path, child.name), child.type, kept.get(child.name), reads)
    else:
        is_read = any(read[: len(path)] == folded(path) for read, _ in reads)
        yield path, not is_read


def _fields_left_out(path: Path, before: DataType, after: DataType) -> Iterator[Path]:
    """The fields of the old type that have no place in the new one."""
    olds = by_name(before.children)
    news = after.children if before.name == after.name else ()
    kept = {was.name: new for new in news if (was := counterpart(new, olds))}
    for child in olds.values():
        if new := kept.get(child.name):
            yield from _fields_left_out((*path, child.name), child.type, new.type)
        else:
            yield (*path, child.name)
