"""The faults in a project's views that its specs alone show."""

from collections.abc import Iterator, Sequence

from stevin.model.relations import Relation, Table, View
from stevin.model.sqltext import SqlSyntaxError
from stevin.planning.impact.readers import readers_among

_VIEWS = ("view", "materialized view")


def view_faults(specs: Sequence[Relation]) -> Iterator[tuple[str, str]]:
    """Each fault, with the key of its view."""
    known = {spec.key: spec for spec in specs if _says_all_columns(spec)}
    views = [reader for reader in readers_among({}, known, ()) if reader.kind in _VIEWS]
    if not views:
        return
    from stevin.planning.impact.analysis import Analysis
    from stevin.planning.impact.queries import parse_query

    analysis = Analysis({}, known, views)
    gone = {spec.key for spec in specs if spec.absent}
    for key in analysis.in_order(view.key for view in views):
        analysis.load(key)
    for view in views:
        assert view.sql is not None
        try:
            query = analysis.query(view, view.sql) or parse_query(view.sql, view.schema)
        except SqlSyntaxError as error:
            yield view.key, f"its query cannot be parsed: {error}"
            continue
        for name in sorted(query.tables & gone):
            yield view.key, f"its query reads {name}, whose spec says `absent: true`"
        for fault in sorted(analysis.bind(view, view.sql, analysis.new_columns).errors):
            yield view.key, f"its query does not fit the specs of what it reads: {fault}"


def _says_all_columns(spec: Relation) -> bool:
    if spec.absent or not isinstance(spec, Table | View) or spec.governed:
        return False
    return not (isinstance(spec, Table) and spec.keeps_extra_columns)
