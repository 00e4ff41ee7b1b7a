"""Binds each reader against the objects before and after a plan, and compares."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lely.model import EFFECTS, Effect, Impact
from lely.toolkit.text import count, some
from stevin.model.readers import Reader
from stevin.model.relations import Function, Ref, Relation, Table
from stevin.model.sqltext import SqlSyntaxError, names_in
from stevin.model.types import DataType, Path, overlap, stored
from stevin.planning.impact.binding import Binding, bind
from stevin.planning.impact.queries import Query, parse_query
from stevin.planning.impact.readers import readers_among
from stevin.planning.impact.values import (
    Origin,
    Outputs,
    Value,
    changed_paths,
    named,
    table_outputs,
)


class Verdict(NamedTuple):
    effect: Effect
    reason: str


@dataclass
class Shift:
    """How an object differs after the plan, as its readers see it."""

    #: The keys of the changed objects that this comes from.
    causes: set[str]
    #: What any reader gets, whichever columns it reads.
    for_all: Verdict | None = None
    #: The columns and fields that are gone, new or of another type.
    paths: Collection[Path] = ()
    #: Whether the plan itself makes the difference, and not a later run of another tool.
    is_in_plan: bool = False


@dataclass
class Impacts:
    #: By the key of the changed object, with each reader after those that it reads through.
    by_cause: dict[str, list[Impact]] = field(default_factory=lambda: defaultdict(list))
    #: Our views that must be made anew, because their columns change.
    refresh: set[str] = field(default_factory=set)


class Analysis:
    """`before` and `after` hold every object that is known, by key."""

    def __init__(
        self,
        before: Mapping[str, Relation],
        after: Mapping[str, Relation],
        readers: Iterable[Reader],
    ) -> None:
        self.before, self.after = before, after
        self.readers = {reader.key: reader for reader in readers}
        self.known = {*before, *after, *self.readers}
        self.old_columns: dict[str, Outputs | None] = {}
        self.new_columns: dict[str, Outputs | None] = {}
        self.shifts: dict[str, Shift] = {}
        self.impacts = Impacts()
        self._queries: dict[tuple[str, str], Query | None] = {}
        #: For a reader's SQL: each binding so far, with the columns of its tables at the time.
        self._bindings: dict[tuple[str, str | None], list[tuple[object, Binding]]] = defaultdict(
            list
        )

    def run(self, changed: Collection[str], reached: Iterable[str]) -> Impacts:
        """`reached` are the keys of the readers that may read the `changed` objects."""
        for key in self.in_order([*changed, *reached]):
            self.load(key)
            if key in changed and (shift := self._own_shift(key)):
                self.shifts[key], shift.is_in_plan = shift, True
            if reader := self.readers.get(key):
                self._judge(reader)
        return self.impacts

    def query(self, reader: Reader, sql: str | None) -> Query | None:
        """None if there is no SQL, or it cannot be read."""
        if sql is None:
            return None
        if (reader.schema, sql) not in self._queries:
            try:
                self._queries[reader.schema, sql] = parse_query(sql, reader.schema, self.known)
            except SqlSyntaxError:
                self._queries[reader.schema, sql] = None
        return self._queries[reader.schema, sql]

    def sources(self, reader: Reader, sql: str | None) -> list[str]:
        """The keys of what it reads."""
        keys = set(reader.depends_on)
        query = self.query(reader, sql)
        if query:
            keys |= query.tables | {Ref("function", name).key for name, _ in query.calls}
        if sql and (not query or query.is_dynamic):
            keys |= self._mentioned(sql, reader.schema)
        return sorted(keys & self.known - {reader.key})

    def _mentioned(self, sql: str, schema: str) -> set[str]:
        """Whatever the text might name, for SQL that cannot be parsed."""
        try:
            names = list(names_in(sql.replace("'", " ")))
        except SqlSyntaxError:
            return {key for key in self.known if key.rpartition(".")[2] in sql.lower()}
        full = {".".join([*schema.split(".")[: max(3 - len(n), 0)], *n[:3]]) for n in names}
        return full | {Ref("function", name).key for name in full}

    def in_order(self, keys: Iterable[str]) -> Iterator[str]:
        """These and all that they read, each after its sources. A cycle is cut where it closes."""
        seen: set[str] = set()
        stack = [(key, False) for key in sorted(keys, reverse=True)]
        while stack:
            key, sources_done = stack.pop()
            if sources_done:
                yield key
            elif key not in seen:
                seen.add(key)
                stack.append((key, True))
                if reader := self.readers.get(key):
                    for sql in dict.fromkeys((reader.sql, reader.old_sql)):
                        stack += [(source, False) for source in self.sources(reader, sql)]

    def load(self, key: str) -> None:
        """Work out the object's columns before and after. Its sources must be loaded."""
        for relations, columns in ((self.before, self.old_columns), (self.after, self.new_columns)):
            if isinstance(table := relations.get(key), Table):
                columns[key] = table_outputs(table)
        if (reader := self.readers.get(key)) and reader.sql is not None:
            old, new = self._outputs(reader, old=True), self._outputs(reader, old=False)
            # Where its SQL does not tell, the table that a dbt model has made may.
            self.old_columns[key] = old or self.old_columns.get(key)
            self.new_columns[key] = new or (None if old else self.new_columns.get(key))

    def bind(
        self, reader: Reader, sql: str | None, columns: Mapping[str, Outputs | None]
    ) -> Binding:
        if not (query := self.query(reader, sql)):
            return Binding(is_partial=True)
        inputs = [columns.get(name) for name in sorted(query.tables)]
        for earlier_inputs, binding in self._bindings[reader.key, sql]:
            if earlier_inputs == inputs:
                return binding
        binding = bind(query, columns, reader.parameters)
        self._bindings[reader.key, sql].append((inputs, binding))
        return binding

    def _outputs(self, reader: Reader, *, old: bool) -> Outputs | None:
        """The reader's columns, as those who read it see them."""
        if old:
            sql, names, columns = reader.old_sql, reader.old_column_names, self.old_columns
        else:
            sql, names, columns = reader.sql, reader.column_names, self.new_columns
        outputs = named(self.bind(reader, sql, columns).outputs or (), names)
        own = [(name, Value(value.type, Origin(reader.key, (name,)))) for name, value in outputs]
        return tuple(own) or None

    def _shifted(self, reader: Reader) -> list[str]:
        return [key for key in self.sources(reader, reader.sql) if key in self.shifts]

    def _own_shift(self, key: str) -> Shift | None:
        old, new = self.before[key], self.after.get(key)
        if new is None:
            return Shift({key}, Verdict("breaks", f"there is no {old.kind} {old.name} any more"))
        if isinstance(old, Function):
            return Shift({key}, Verdict("may be affected", f"it calls {old.name}, which changes"))
        old_columns, new_columns = self.old_columns.get(key), self.new_columns.get(key)
        if old_columns is None or new_columns is None:
            return Shift({key}, Verdict("may be affected", f"it reads {old.name}, which changes"))
        paths = changed_paths(old_columns, new_columns)
        return Shift({key}, paths=paths) if paths else None

    def _judge(self, reader: Reader) -> None:
        sources = self._shifted(reader)
        verdict, passes_doubt_on = self._verdict(reader, sources, self.new_columns)
        if not verdict:
            return
        if len(sources) > 1:  # name only those that would do something to it on their own
            sources = [key for key in sources if self._alone(reader, key, verdict)] or sources
        refreshes = verdict.effect != "breaks" and self._needs_refresh(reader, sources, verdict)
        if refreshes:
            self.impacts.refresh.add(reader.key)
            verdict = Verdict(verdict.effect, f"{verdict.reason}; stevin makes it anew")
        causes = {cause: source for source in sources for cause in self.shifts[source].causes}
        for cause, source in causes.items():
            via = "" if source == cause else self.readers[source].name
            self.impacts.by_cause[cause].append(Impact(reader.name, reader.kind, *verdict, via))

        shift = self.shifts.setdefault(reader.key, Shift(set()))
        shift.causes |= causes.keys()
        shift.is_in_plan |= refreshes or (reader.evolves and self._is_in_plan(sources))
        old, new = self.old_columns.get(reader.key), self.new_columns.get(reader.key)
        if verdict.effect == "breaks":
            shift.for_all = Verdict("breaks", f"it reads {reader.name}, which breaks")
            return
        if reader.keeps_columns and not reader.is_ours:
            self.new_columns[reader.key], passes_doubt_on = old, True
        elif old and new:
            shift.paths = changed_paths(old, new)
        if passes_doubt_on:
            shift.for_all = Verdict("may be affected", f"it reads {reader.name}")

    def _is_in_plan(self, sources: list[str]) -> bool:
        return any(self.shifts[key].is_in_plan for key in sources)

    def _needs_refresh(self, reader: Reader, sources: list[str], verdict: Verdict) -> bool:
        """A view keeps the names and types that it was made with, even those that it computes."""
        if not (reader.is_ours and self._is_in_plan(sources)):
            return False
        columns = self.new_columns.get(reader.key)
        types_are_known = columns is not None and all(value.type for _, value in columns)
        return verdict.effect == "output changes" or not types_are_known

    def _alone(self, reader: Reader, source: str, overall: Verdict) -> bool:
        columns = ChainMap({source: self.new_columns.get(source)}, self.old_columns)
        verdict, _ = self._verdict(reader, [source], columns)
        return verdict is not None and EFFECTS.index(verdict.effect) <= EFFECTS.index(
            overall.effect
        )

    def _verdict(
        self, reader: Reader, sources: list[str], columns: Mapping[str, Outputs | None]
    ) -> tuple[Verdict | None, bool]:
        """What these sources do to the reader, and whether any of its rows or values may change."""
        if not sources:
            return None, False
        inherited = [verdict for key in sources if (verdict := self.shifts[key].for_all)]
        if broken := next((verdict for verdict in inherited if verdict.effect == "breaks"), None):
            return broken, True
        old = self.bind(reader, reader.sql, self.old_columns)
        new = self.bind(reader, reader.sql, columns)
        unbound = (
            new.errors - old.errors
            if inherited
            else (new.errors | new.assumed) - (old.errors | old.assumed)
        )
        if errors := sorted(unbound) + self._wrong_calls(reader, sources):
            return Verdict("breaks", some(errors, 3)), True
        if reader.sql != reader.old_sql:
            return None, False  # the plan redefines it, and the new definition holds

        doubts = [verdict.reason for verdict in inherited]
        if used := self._touched(old.used | new.used, sources):
            doubts.insert(0, f"it uses {used}")
        if old.is_partial or new.is_partial:
            unread = "its SQL is not known" if reader.sql is None else "its SQL cannot be followed"
            doubts.append(f"it reads {some(sources, 3)}, and {unread}")
        if (
            old.outputs
            and new.outputs
            and (change := _output_change(reader, old.outputs, new.outputs))
        ):
            return Verdict(change.effect, "; ".join([change.reason, *doubts[:1]])), bool(doubts)
        if selected := self._touched(old.selected | new.selected, sources):
            doubts.append(f"it selects {selected}")
        if not doubts and old.outputs is None:
            doubts.append(f"it reads {some(sources, 3)}, and its columns are not known")
        return (Verdict("may be affected", doubts[0]), True) if doubts else (None, False)

    def _touched(self, origins: Iterable[Origin], sources: Collection[str]) -> str:
        by_column = defaultdict(list)
        for key in sources:
            for path in self.shifts[key].paths:
                by_column[key, path[0]].append(path)
        touched = {
            str(origin)
            for origin in origins
            if any(overlap(origin.path, path) for path in by_column[origin.table, origin.path[0]])
        }
        return some(sorted(touched), 3)

    def _wrong_calls(self, reader: Reader, sources: Collection[str]) -> list[str]:
        query, errors = self.query(reader, reader.sql), []
        for name, arguments in sorted(query.calls if query else ()):
            key = Ref("function", name).key
            function = self.after.get(key) if key in sources else None
            if not isinstance(function, Function):
                continue
            required = sum(not parameter.default for parameter in function.parameters)
            if not required <= arguments <= len(function.parameters):
                takes = count(len(function.parameters), "argument")
                errors.append(f"{name} takes {takes}, and is given {arguments}")
        return errors


def output_names(key: str, objects: Mapping[str, Relation]) -> list[str]:
    """A view's columns. Empty if they cannot be worked out."""
    analysis = Analysis({}, objects, readers_among({}, objects, ()))
    for source in analysis.in_order([key]):
        analysis.load(source)
    return [name for name, _ in analysis.new_columns.get(key) or ()]


def _output_change(reader: Reader, old: Outputs, new: Outputs) -> Verdict | None:
    if reader.column_names and len(old) == len(reader.column_names) != len(new):
        return Verdict("breaks", f"it names {len(old)} columns, and its query gives {len(new)}")
    before, after = ({name: value.type for name, value in outputs} for outputs in (old, new))
    lost = [name for name in before if name not in after]
    gained = [name for name in after if name not in before]
    retyped = [name for name in before if name in after and _differs(before[name], after[name])]
    if reader.keeps_columns and not reader.is_ours:
        lost += [name for name in retyped if _shape(before[name]) != _shape(after[name])]
        if lost:
            return Verdict("breaks", f"it was made with {some(lost, 3)}, and must be made anew")
    parts = [
        f"it loses {some(lost, 3)}" if lost else "",
        f"it gains {some(gained, 3)}" if gained else "",
        *(f"{name} becomes {after[name]!r}" for name in retyped[:3]),
    ]
    return Verdict("output changes", ", ".join(filter(None, parts))) if any(parts) else None


def _differs(old: DataType | None, new: DataType | None) -> bool:
    return old is not None and new is not None and stored(old) != stored(new)


def _shape(kind: DataType | None) -> tuple[object, ...]:
    """Spark casts a view's column back to its old type, which works only for the same shape."""
    children = kind.children if kind else ()
    return (kind.name, *(_shape(child.type) for child in children)) if kind and children else ()
