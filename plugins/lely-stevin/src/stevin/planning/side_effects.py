"""What a step costs, and what it does to streams, the change feed, row ids and older clients."""

from collections.abc import Iterator

from lely.model import Cost
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.features import CLUSTERING_WARNING, FEATURES, features_for
from stevin.model.relations import Relation, Table
from stevin.model.state import Facts

_STREAMS_STOP = "a stream that reads this table stops at this change"
_FEED_DOUBLES = "the change feed gets every row as deleted and inserted again"
_NEW_ROW_IDS = "every row gets a new row id"


def side_effects(operation: op.Operation, before: Relation, facts: Facts) -> Iterator[str]:
    """Nothing reads a table that is yet to be made."""
    if not (facts.exists and isinstance(before, Table)):
        return
    match operation:
        case op.Rewrite() | op.LoadSeed(first=False):
            yield _STREAMS_STOP
            if _is_on(before, "delta.enableChangeDataFeed"):
                yield _FEED_DOUBLES
            if _is_on(before, "delta.enableRowTracking"):
                yield _NEW_ROW_IDS
        case op.Backfill() | op.Migrate() | op.RenameColumn() | op.DropColumns() | op.SetType():
            yield _STREAMS_STOP
        case op.ClusterBy(columns, auto) if (columns or auto) and not before.cluster_by:
            yield CLUSTERING_WARNING
    if isinstance(operation, op.AddColumns | op.SetType | op.Rewrite):
        yield from _features_brought(before, evolve(before, operation), facts)


def _is_on(table: Table, key: str) -> bool:
    return (table.properties.get(key) or "").lower() == "true"


def _features_brought(before: Table, after: Table, facts: Facts) -> Iterator[str]:
    """Some back ends turn a feature on with the column that needs it, and not in its own step."""
    needed = set(features_for(after.columns)) - set(features_for(before.columns))
    for name in sorted(needed - set(facts.features)):
        feature = FEATURES[name]
        if feature.warning and feature.key not in before.properties:
            yield feature.warning


def cost_of(operation: op.Operation, facts: Facts, *, checks_rows: bool) -> Cost | None:
    """None for a step that touches no row."""
    match operation:
        case op.LoadSeed():
            return Cost("loads", rows=len(operation.rows))
        case op.Rewrite():
            verb = "rewrites"
        case op.Backfill() | op.Migrate():
            verb = "rewrites up to"
        case _ if checks_rows:
            verb = "reads"
        case _:
            return None
    return Cost(verb, facts.rows, facts.size_bytes, facts.files) if facts.exists else None
