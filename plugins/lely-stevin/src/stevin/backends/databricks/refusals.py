"""What Databricks would refuse halfway through an apply, said at plan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import evolve
from stevin.model.kinds import in_words
from stevin.model.relations import PRIVILEGES, Check, Function, Relation, Table, View
from stevin.model.state import Facts, properties_of
from stevin.model.types import by_name, find, stored
from stevin.sql.dialects.databricks_views import needs_replace
from stevin.sql.expressions import columns_read

_RESERVED_PROPERTIES = ("owner", "location", "provider", "external")
_NOT_IN_TAG_KEYS = ".=><%&?\\"
_MOST_TAG_CHARACTERS = 256
_MOST_TAGS = 50
_MOST_CLUSTERING_KEYS = 4
_CHANGE_FEED = "delta.enableChangeDataFeed"


@dataclass
class Rules:
    """A survey fills these in, so that judging an operation takes no I/O."""

    #: The principals to which the caller may not give a view or a function.
    forbidden_owners: set[str] = field(default_factory=set)
    #: By key, the values that each allows. None if they were not read.
    governed_tags: Mapping[str, tuple[str, ...]] | None = None

    def objection(self, relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
        return next(self._objections(relation, operation, facts), None)

    def _objections(
        self, relation: Relation, operation: op.Operation, facts: Facts
    ) -> Iterator[str]:
        if facts.takes_only_grants and not isinstance(
            operation, op.Grant | op.Revoke | op.SetOwner
        ):
            yield f"{facts.unmodelled[0]}, of which stevin changes only the grants and the owner."
        if isinstance(relation, Table):
            yield from _table(relation, operation)
        if isinstance(relation, View) and relation.columns:
            for name in _columns_named(operation):
                if not find(relation.columns, (name,)):
                    yield f"it has no column {name}. Take that out of the spec."
        match operation:
            case op.Create(new):
                yield from _properties(relation, properties_of(new))
            case op.SetProperties(values):
                yield from _properties(relation, values)
            case op.SetTags(column, values):
                holder = find(getattr(relation, "columns", ()), (column,)) if column else relation
                yield from self._tags(values, holder.tags if holder else {})
            case op.Grant() | op.Revoke() if facts.grants_unread:
                yield "its grants cannot be read. Plan as its owner, or with MANAGE on it."
            case op.Grant(_, names) if (
                "REFRESH" in names and "REFRESH" not in PRIVILEGES[relation.kind]
            ):
                yield f"a {in_words(relation.kind)} takes no REFRESH."
            case op.SetOwner(owner) if isinstance(relation, View | Function):
                yield from self._new_owner(relation, owner)
            case op.Redefine(View() | Function() as new) if needs_replace(new):
                yield from self._replace(relation, new, facts)

    def _tags(self, values: Mapping[str, str], old: Mapping[str, str | None]) -> Iterator[str]:
        if len({*values, *old}) > _MOST_TAGS:
            yield f"Databricks takes at most {_MOST_TAGS} tags on one object or column."
        for key, value in values.items():
            may_be_governed = self.governed_tags is None or key in self.governed_tags
            refused = set(key) & set(_NOT_IN_TAG_KEYS) - ({"."} if may_be_governed else set())
            if refused:
                yield f"Databricks takes no '{min(refused)}' in the key of the tag {key}."
            if max(len(key), len(value)) > _MOST_TAG_CHARACTERS:
                yield (
                    f"the key and the value of the tag {key[:40]} may each have at most "
                    f"{_MOST_TAG_CHARACTERS} characters on Databricks."
                )
            allowed = (self.governed_tags or {}).get(key)
            if allowed and value not in allowed:
                yield f"the governed tag {key} allows only {some(list(allowed))}."

    def _new_owner(self, relation: Relation, owner: str | None) -> Iterator[str]:
        if owner in self.forbidden_owners:
            yield (
                f"only a metastore admin, or a member of {owner}, may make {owner} the owner of a "
                f"{in_words(relation.kind)}. Have an admin add you to that group."
            )

    def _replace(self, old: Relation, new: View | Function, facts: Facts) -> Iterator[str]:
        if facts.grants_unread:
            yield (
                "a replace drops its grants, and they cannot be read to be given back. "
                "Plan as its owner, or with MANAGE on it."
            )
        for problem in self._new_owner(new, new.owner):
            yield f"a replace makes you its owner, and {problem}"
        if isinstance(old, Function) and isinstance(new, Function):
            types = [[stored(p.type) for p in function.parameters] for function in (old, new)]
            if types[0] != types[1]:
                yield (
                    "Databricks cannot replace a function with one of other parameter types. "
                    "Give it a new name, or drop it with `absent: true` in an apply of its own."
                )


def _columns_named(operation: op.Operation) -> list[str]:
    match operation:
        case op.SetColumnComments(comments):
            return [path[0] for path, _ in comments]
        case op.SetTags(str(column)):
            return [column]
    return []


def _properties(relation: Relation, values: Mapping[str, str | None]) -> Iterator[str]:
    for key in _RESERVED_PROPERTIES:
        if key in values:
            yield f"Databricks reserves the property {key}. Give it another name."
    if isinstance(relation, Table):
        for name in (values.get(state.STATS_COLUMNS) or "").split(","):
            first = name.strip().partition(".")[0].strip("`")
            if first and "`" not in name and first.lower() not in by_name(relation.columns):
                yield f"{state.STATS_COLUMNS} names {name.strip()}, which the table does not have."


def _table(table: Table, operation: op.Operation) -> Iterator[str]:
    match operation:
        case op.AddConstraint(Check()) | op.SetMask() | op.SetRowFilter() | op.AddColumns():
            yield from _protection(table, evolve(table, operation))
        case op.Create():
            yield from _protection(Table(name=table.name), table)
            yield from _clustering(table.cluster_by)
        case op.ClusterBy(columns):
            yield from _clustering(columns)
        case op.Rewrite(new):
            yield from _change_feed(table, new)


def _protection(before: Table, after: Table) -> Iterator[str]:
    checks = [constraint.name for constraint in after.constraints if isinstance(constraint, Check)]
    if checks and after.protected:
        yield (
            "Databricks allows no check on a table with a mask or a row filter, and this one would "
            f"have both. Drop the check {some(checks)}, or protect a view of the table instead."
        )
    masked = {c.name.lower() for c in after.columns if c.mask}
    masked -= {c.name.lower() for c in before.columns if c.mask}
    for column in after.columns:
        for path in columns_read(column.generated) if column.generated and masked else ():
            if path[0].lower() in masked:
                yield (
                    f"Databricks cannot mask {path[0]}, since the generated column {column.name} "
                    "reads it. Drop that column, or protect a view of the table instead."
                )


def _clustering(columns: tuple[str, ...]) -> Iterator[str]:
    if len(columns) > _MOST_CLUSTERING_KEYS:
        yield f"Databricks clusters by at most {_MOST_CLUSTERING_KEYS} columns."


def _change_feed(old: Table, new: Table) -> Iterator[str]:
    """Under column mapping, Delta takes a column of a new type for one that was dropped."""
    has_feed = (new.properties.get(_CHANGE_FEED) or "").lower() == "true"
    if has_feed and old.properties.get(state.COLUMN_MAPPING) in ("name", "id"):
        types = {column.name.lower(): stored(column.type) for column in new.columns}
        changed = [c.name for c in old.columns if types.get(c.name.lower()) != stored(c.type)]
        if changed:
            yield (
                f"Delta cannot rewrite {some(changed)} in a table that has both column mapping and "
                "a change data feed. Add a column with `using:` and drop the old one later, or set "
                f"{_CHANGE_FEED} to false in an apply of its own, which leaves a gap in the feed."
            )


def remark(relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
    match operation:
        case op.Rewrite() if properties_of(relation).get("delta.enableRowTracking") == "true":
            return "every row gets a new row id, so materialized views over it refresh in full"
        case op.Clone(deep=True):
            return "a deep clone, which copies the files: this table can have no shallow one"
        case op.ClusterBy(replaces_partitioning=True):
            return "converted in place; OPTIMIZE FULL clusters the rows that are there"
        case op.Create(View() as view) | op.Redefine(View() as view) if view.default_catalog:
            place = ".".join(filter(None, (view.default_catalog, view.default_schema)))
            return f"short names in its query are looked up in {place}"
    return None
