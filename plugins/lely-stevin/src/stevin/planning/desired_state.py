"""A spec says part of a definition. This fills in the rest from what is there."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec.structs import replace

from stevin.model import state
from stevin.model.evolution import in_order
from stevin.model.kinds import KINDS
from stevin.model.plans import Aspect, Change, Settings
from stevin.model.properties import is_users, spelled_like
from stevin.model.relations import (
    NO_ROW_FILTER,
    Check,
    Constraint,
    ForeignKey,
    Key,
    PrimaryKey,
    Relation,
    Table,
    UniqueKey,
    View,
    key_name,
)
from stevin.model.sqltext import canonical
from stevin.model.state import NOTHING_PENDING, Pending, digest, properties_of
from stevin.model.types import (
    NO_MASK,
    Column,
    Columns,
    Path,
    by_former_name,
    by_name,
    counterpart,
    everywhere,
    find,
    folded,
    overlap,
    renaming,
    walk,
    without_former_names,
)
from stevin.planning.definitions import completed
from stevin.sql.expressions import columns_read, following_renames

R = TypeVar("R", bound=Relation)
#: Makes a live foreign key follow the renames in the table that it refers to.
Follow = Callable[[ForeignKey], ForeignKey]


def outcome(spec: R, live: R | None, settings: Settings, follow: Follow = lambda key: key) -> R:
    """The whole definition that the object will have. Comparing with it needs no more rules."""
    if isinstance(spec, Table) and spec.governed and isinstance(live, Table):
        spec = _laid_over(spec, live)  # type: ignore[assignment]
    spec = completed(spec, live)  # type: ignore[assignment]
    keeps_comment = "comments" in settings.not_managed or KINDS[spec.kind].keeps_comment
    values: dict[str, Any] = {
        "comment": spec.comment or (live.comment if live and keeps_comment else None),
        "tags": _merged(live.tags if live else {}, spec.tags),
        "grants": _grants(spec, live.grants if live else {}),
    }
    if isinstance(spec, Table | View):
        marks = {state.MANAGED: "true"} | (
            {state.PROJECT: settings.project} if settings.project else {}
        )
        ours = {} if spec.governed else marks
        values["properties"] = _properties(spec, properties_of(live), ours)
    if isinstance(spec, Table):
        found = live if isinstance(live, Table) else Table(name=spec.name)
        values |= _table(spec, found, settings.not_managed, follow)
    return replace(spec, **values)


def _properties(
    spec: Table | View, live: Mapping[str, str | None], marks: Mapping[str, str]
) -> dict[str, str | None]:
    chosen = {k: v for k, v in spec.properties.items() if state.own_properties({k: ""})}
    properties = _merged(live, {**spelled_like(chosen, live), **marks})
    if listed := properties.get(state.STATS_COLUMNS):  # Delta makes it follow a rename
        names = tuple(name.strip() for name in listed.split(","))
        if (renamed := renamed_names(names, spec.columns)) != names:
            properties[state.STATS_COLUMNS] = ",".join(renamed)
    return properties


def _merged(
    live: Mapping[str, str | None], said: Mapping[str, str | None]
) -> dict[str, str | None]:
    return {key: value for key, value in {**live, **said}.items() if value is not None}


def _grants(spec: Relation, live: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    grants = {**({} if spec.grants_complete else live), **spec.grants}
    for who, said in spec.privileges.items():
        grants[who] = tuple(name for name in (*grants.get(who, ()), *said) if said.get(name, True))
    return {who: tuple(sorted(set(held))) for who, held in grants.items() if held}


def _laid_over(spec: Table, live: Table) -> Table:
    said = by_name(spec.columns)
    columns = tuple(
        replace(c, comment=own.comment or c.comment, tags=own.tags, mask=own.mask)
        if (own := said.get(c.name.lower()))
        else c
        for c in live.columns
    )
    return replace(
        spec,
        columns=columns,
        comment=spec.comment or live.comment,
        cluster_by=live.cluster_by,
        cluster_auto=live.cluster_auto,
    )


def _table(
    spec: Table, live: Table, not_managed: Collection[Aspect], follow: Follow
) -> dict[str, Any]:
    pending = NOTHING_PENDING if spec.governed else Pending.on(live)
    kept_comments = pending.comments if "comments" in not_managed else None
    listed = _with_extras(spec.columns, live.columns) if spec.keeps_extra_columns else spec.columns
    columns = _columns(listed, live.columns, (), kept_comments)
    names = _Renames(columns, live.columns)
    clusters = spec.cluster_by or spec.cluster_auto
    kept_partitions = () if clusters else names.listed(live.partitioned_by or ())
    kept_filter = live.row_filter and replace(
        live.row_filter, columns=names.listed(live.row_filter.columns)
    )
    known = {c.name.lower(): c for c in (*pending.constraints, *live.constraints)}
    known.pop(state.NOT_NULL_BRIDGE, None)
    moved = [names.followed(follow(c) if isinstance(c, ForeignKey) else c) for c in known.values()]
    return {
        "columns": tuple(
            replace(c, mask=replace(c.mask, using_columns=names.listed(c.mask.using_columns)))
            if c.mask
            else c
            for c in columns
        ),
        "partitioned_by": kept_partitions if spec.partitioned_by is None else spec.partitioned_by,
        "row_filter": None if spec.row_filter == NO_ROW_FILTER else spec.row_filter or kept_filter,
        "constraints": in_order(
            names.as_stored(constraint)
            for constraint in _constraints(spec, [c for c in moved if not names.loses(c)])
        ),
    }


def _with_extras(listed: Columns, live: Columns) -> Columns:
    """The spec's columns and fields, and after them those that only the table has."""
    extras, columns = by_name(live), []
    for column in listed:
        if old := counterpart(column, extras):
            del extras[old.name.lower()]
            # A `using:` makes the whole value, and would leave NULL in a field that was kept.
            if old.type.name == column.type.name and not column.using:
                fields = _with_extras(column.type.children, old.type.children)
                column = replace(column, type=column.type.holding(fields))
        columns.append(column)
    return (*columns, *extras.values())


def _columns(
    said: Columns,
    live: Columns,
    above: Path,
    kept: Mapping[str, str] | None,
    in_collection: bool = False,
) -> Columns:
    """`kept` is None where specs govern comments, and else holds those that a rewrite took off."""
    there = by_name(live)

    def filled(column: Column) -> Column:
        old = counterpart(column, there)
        if old is None and not (column.tags or column.mask):
            return column
        if old is None:
            mask = None if column.mask == NO_MASK else column.mask
            return replace(column, tags=_merged({}, column.tags), mask=mask)
        if old == column:
            return column
        path = (*above, column.name)
        below = in_collection or column.type.name in ("array", "map")
        children = _columns(column.type.children, old.type.children, path, kept, below)
        # Where the table has the new name, a column with an old one is another column.
        former = [n for n in column.former_names if there.get(n.lower(), old) is old]
        return replace(
            column,
            type=column.type.holding(children),
            # No spec can say NOT NULL inside an array or a map, but other writers can.
            nullable=old.nullable if in_collection else column.nullable,
            comment=column.comment if kept is None else old.comment or kept.get(".".join(path)),
            **renaming(sorted(former, key=lambda name: name.lower() != old.name.lower())),
            tags=_merged(old.tags, column.tags),
            mask=None if column.mask == NO_MASK else column.mask or old.mask,
        )

    return tuple(map(filled, said))


@dataclass
class _Renames:
    wanted: Columns
    live: Columns

    def listed(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return renamed_names(names, self.wanted)

    def followed(self, constraint: Constraint) -> Constraint:
        if isinstance(constraint, PrimaryKey):
            constraint = replace(constraint, timeseries=self.listed(constraint.timeseries))
        if not isinstance(constraint, Check):
            return replace(constraint, columns=self.listed(constraint.columns))
        if not any(column.renamed_from for _, column in walk(self.wanted)):
            return constraint
        return replace(constraint, expression=following_renames(constraint.expression, self.wanted))

    def as_stored(self, constraint: Constraint) -> Constraint:
        """Databricks finds the columns of a new key only by their exact case."""
        if isinstance(constraint, Check):
            return constraint
        columns = by_name((*self.wanted, *self.live))
        stored = (
            columns[n.lower()].name if n.lower() in columns else n for n in constraint.columns
        )
        return replace(constraint, columns=tuple(stored))

    def loses(self, constraint: Constraint) -> bool:
        """Whether a column that it reads is dropped."""
        wanted = {folded(path) for path, _ in walk(self.wanted)}
        if all(folded(path) in wanted for path, _ in walk(self.live)):
            return False
        return any(
            find(self.live, path) and folded(path) not in wanted for path in paths_read(constraint)
        )


def renamed_names(names: tuple[str, ...], columns: Columns) -> tuple[str, ...]:
    if not names:
        return names
    new = {former: column.name for former, column in by_former_name(columns).items()}
    return tuple(new.get(name.lower(), name) for name in names)


def paths_read(constraint: Constraint) -> list[Path]:
    if isinstance(constraint, Check):
        return columns_read(constraint.expression)
    return [(name,) for name in constraint.columns]


def reads_any(constraint: Constraint, paths: Collection[Path]) -> bool:
    return bool(paths) and any(overlap(a, b) for a in paths_read(constraint) for b in paths)


def _constraints(spec: Table, live: list[Constraint]) -> Iterator[Constraint]:
    said = [c if isinstance(c, Check) else _completed(c, spec.name, live) for c in spec.constraints]
    yield from said
    settled = {*folded(c.name for c in said), *folded(spec.dropped_constraints)}
    for constraint in live:
        replaced = isinstance(constraint, PrimaryKey) and spec.primary_key
        renamed = any(same_key(constraint, other) for other in said)
        if not (constraint.name.lower() in settled or replaced or renamed):
            yield constraint


def _completed(key: Key, table: str, live: list[Constraint]) -> Constraint:
    twin = next((c for c in live if not isinstance(c, Check) and same_key(c, key)), None)
    if isinstance(key, PrimaryKey) and isinstance(twin, PrimaryKey) and not key.timeseries:
        key = replace(key, timeseries=twin.timeseries)
    return replace(
        key,
        name=key.name or (twin.name if twin else key_name(key, table)),
        rely=bool(twin and twin.rely) if key.rely is None else key.rely,
    )


def same_key(one: Constraint, other: Constraint) -> bool:
    """The same columns and the same reference, whatever the name."""
    match one, other:
        case (PrimaryKey(a), PrimaryKey(b)) | (UniqueKey(a), UniqueKey(b)):
            return folded(a) == folded(b)
        case ForeignKey(a, to_a, at_a), ForeignKey(b, to_b, at_b):
            return (folded(a), to_a, folded(at_a)) == (folded(b), to_b, folded(at_b))
    return False


def outcome_digest(whole: Relation) -> str:
    """Leaves out what a run's own steps, or the engine, alter on the way."""
    if isinstance(whole, Table | View):
        theirs = (state.MARKS, "delta.")
        own = {k: v for k, v in whole.properties.items() if not k.startswith(theirs)}
        whole = replace(whole, properties=own)
    if isinstance(whole, Table):
        bare = (everywhere(c, without_former_names) for c in whole.columns)
        whole = replace(
            whole, columns=tuple(bare), constraints=tuple(map(_gist, whole.constraints))
        )
    return digest(whole)


def overwritten(changes: Iterable[Change]) -> tuple[str, ...]:
    """A digest of each value that these changes replace, where an earlier step cannot have set it
    to something that the plan could not foresee."""
    return tuple(
        digest((change.kind, change.path, change.before))
        for change in changes
        if change.before is not None
        and change.kind != "set_owner"  # whoever creates an object owns it at first
        and change.path != state.NOT_NULL_BRIDGE  # the engine respells a CHECK
    )


def _gist(constraint: Constraint) -> Constraint:
    if isinstance(constraint, Check):
        return Check(constraint.name.lower(), " ".join(canonical(constraint.expression)))
    return replace(constraint, name=constraint.name.lower(), rely=bool(constraint.rely))


def left_alone(spec: Relation, whole: Relation) -> tuple[str, ...]:
    """What stays although the spec does not name it."""
    found = [f"tag {key}" for key in whole.tags if key not in spec.tags]
    named = {*spec.grants, *spec.privileges}
    found += [f"grants to {who}" for who in whole.grants if who not in named]
    found += [
        f"property {key}"
        for key in properties_of(whole)
        if key not in properties_of(spec)
        and is_users(key)
        and not key.startswith((state.MARKS, "delta."))
    ]
    if isinstance(spec, Table) and isinstance(whole, Table) and not spec.governed:
        found += [
            f"constraint {c.name}"
            for c in whole.constraints
            if not any(c.name.lower() == s.name.lower() or same_key(c, s) for s in spec.constraints)
        ]
        found += ["row filter"] if whole.row_filter and not spec.row_filter else []
        listed = by_name(spec.columns)
        for column in whole.columns:
            said = listed.get(column.name.lower(), Column(column.name, column.type))
            if column.name.lower() not in listed and spec.kind == "table":
                found.append(f"column {column.name}")
                continue
            found += [f"mask on {column.name}"] if column.mask and not said.mask else []
            found += [f"tag {k} on {column.name}" for k in column.tags if k not in said.tags]
    return tuple(found)
