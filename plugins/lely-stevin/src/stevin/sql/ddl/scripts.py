"""Whole scripts: each statement is folded into the object that it is about."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from lely.errors import ConfigError, Place
from stevin.model import state
from stevin.model.relations import Catalog, ForeignKey, Ref, Relation, Schema, Table, View
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.sql.ddl import amendments
from stevin.sql.ddl.create import read_create
from stevin.sql.ddl.names import Namespace, read_use, with_full_names
from stevin.sql.ddl.other_statements import other_statement
from stevin.sql.ddl.splitting import Statement, split


class Script:
    """One file. `gaps` has an error for each offset at which a variable had no value."""

    def __init__(self, file: str, source: str, gaps: Iterable[SqlSyntaxError] = ()) -> None:
        self.file, self.gaps = file, list(gaps)
        self.text, self.statements = split(source)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def place(self, offset: int) -> Place:
        line = bisect_right(self._line_starts, offset)
        return Place(self.file, line, offset - self._line_starts[line - 1] + 1)

    def located(self, error: SqlSyntaxError) -> ConfigError:
        place = self.place(error.offset)
        return ConfigError(str(error).strip(), place=place, suggestion=error.suggestion)

    def gap_in(self, statement: Statement) -> SqlSyntaxError | None:
        """A variable in a comment between statements needs no value."""
        first = bisect_left(self.gaps, statement.start, key=lambda gap: gap.offset)
        end = statement.tokens[-1].end if statement.tokens else 0
        return next((gap for gap in self.gaps[first : first + 1] if gap.offset < end), None)


class Source(NamedTuple):
    """A statement, and what USE had said before it."""

    script: Script
    statement: Statement
    namespace: Namespace

    @property
    def place(self) -> Place:
        return self.script.place(self.statement.start)

    def cursor(self) -> Cursor:
        return self.statement.cursor(self.script.text)


@dataclass
class Definition:
    relation: Relation
    #: That of the short names in its query or body.
    namespace: Namespace
    #: Its CREATE comes first, unless YAML or only a GRANT defines it.
    sources: list[Source] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return self.sources[0].place


class Definitions:
    """The objects that statements have defined so far, and what was wrong with the others."""

    def __init__(self, default: Namespace) -> None:
        self.default = default
        self.by_key: dict[str, Definition] = {}
        self.problems: list[tuple[Source, SqlSyntaxError]] = []
        self.warnings: list[ConfigError] = []
        #: Statements about objects that had no definition yet. Another file may have it.
        self.waiting: list[Source] = []

    def read(self, script: Script) -> None:
        namespace = self.default
        for statement in script.statements:
            source = Source(script, statement, namespace)
            try:
                cursor = source.cursor()
                if cursor.sees("USE") or cursor.sees("SET CATALOG"):
                    namespace = Namespace()  # after a USE that fails, no short name is guessed at
                    namespace = self._use(source, cursor)
                else:
                    self.take(source, cursor)
            except SqlSyntaxError as error:
                self.failed(source, script.gap_in(statement) or error)

    def _use(self, source: Source, cursor: Cursor) -> Namespace:
        namespace = read_use(cursor, source.namespace, self.default)
        _check_end(source, cursor)
        return namespace

    def take(self, source: Source, cursor: Cursor) -> None:
        if cursor.sees("CREATE") or cursor.sees("REPLACE TABLE"):
            relation = with_full_names(read_create(cursor), source.namespace)
            _check_end(source, cursor)
            check_is_full(relation.ref, source)
            if isinstance(relation, Table | View):
                relation = amendments.with_properties(relation, {})
            self.create(self._without_engine_properties(relation, source), source)
        elif not any(map(cursor.sees, amendments.STARTS)):
            raise other_statement(cursor)
        elif not self.amend(source, cursor):
            self.waiting.append(source)

    def create(self, relation: Relation, source: Source) -> None:
        if first := self.by_key.get(relation.key):
            problem = f"{relation.name} already has a spec, at {first.place}"
            raise SqlSyntaxError(problem, source.statement.start)
        self.by_key[relation.key] = Definition(relation, source.namespace, [source])

    def failed(self, source: Source, error: SqlSyntaxError) -> None:
        self.problems.append((source, error))

    def amend(self, source: Source, cursor: Cursor, *, is_last_try: bool = False) -> bool:
        """False if the statement's object has no definition yet."""
        amendment = amendments.read_amendment(cursor, source.namespace)
        ref = amendment.ref
        check_is_full(ref, source)
        definition = self.by_key.get(ref.key)
        if is_last_try and not definition and ref.kind in ("catalog", "schema"):
            container = Catalog if ref.kind == "catalog" else Schema
            definition = Definition(container(name=ref.name), source.namespace)
        if not definition:
            if is_last_try:
                way_out = "Add its CREATE statement, or take this one out."
                problem = f"no file defines the {ref.kind} {ref.name}"
                raise SqlSyntaxError(problem, source.statement.start, way_out)
            return False
        relation = with_full_names(amendment.apply(definition.relation), source.namespace)
        _check_end(source, cursor)
        if relation.key != ref.key:
            self._rename(ref, relation, source)
        if getattr(relation, "query", None) != getattr(definition.relation, "query", None):
            definition.namespace = source.namespace
        definition.relation = self._without_engine_properties(relation, source)
        definition.sources.append(source)
        self.by_key[relation.key] = definition
        return True

    def _rename(self, old: Ref, renamed: Relation, source: Source) -> None:
        if renamed.key in self.by_key:
            raise SqlSyntaxError(f"{renamed.name} is already defined", source.statement.start)
        self.by_key[renamed.key] = self.by_key.pop(old.key)
        for definition in self.by_key.values():
            definition.relation = _following(definition.relation, old.name, renamed.name)

    def settle(self) -> None:
        """Fold in the statements that waited, now that every file has been read."""
        waiting, self.waiting = self.waiting, []
        for source in waiting:
            try:
                self.amend(source, source.cursor(), is_last_try=True)
            except SqlSyntaxError as error:
                self.failed(source, source.script.gap_in(source.statement) or error)

    def _without_engine_properties(self, relation: Relation, source: Source) -> Relation:
        """SHOW CREATE TABLE prints these, and so they are in many scripts."""
        properties: Mapping[str, str | None] = state.properties_of(relation)
        own = state.own_properties(dict.fromkeys(properties, ""))
        theirs = [
            key
            for key in properties
            if (key not in own and not key.startswith(state.CHECKS)) or key.startswith(state.MARKS)
        ]
        if not theirs:
            return relation
        problem = f"{', '.join(theirs)}: not sent, since Delta or stevin sets these as needed"
        self.warnings.append(ConfigError(problem, place=source.place))
        kept = {key: value for key, value in properties.items() if key not in theirs}
        return replace(relation, properties=kept)


def check_is_full(ref: Ref, source: Source) -> None:
    if Namespace().missing(ref.name.count(".") + 1, ref.kind):
        lacking = "schema" if source.namespace.catalog else "catalog"
        raise ShortName(
            f"the name {ref.name} does not say which {lacking} it is in",
            source.statement.start,
            "Write it in full, put USE CATALOG and USE SCHEMA before it, or set "
            "`default_catalog` and `default_schema` in stevin.yml.",
        )


class ShortName(SqlSyntaxError):
    """Neither the name, nor USE, nor a default says where the object is."""


def _check_end(source: Source, cursor: Cursor) -> None:
    if gap := source.script.gap_in(source.statement):
        raise gap
    if not cursor.done:
        raise cursor.error("the end of the statement, or a clause that stevin knows")


def _following(relation: Relation, old: str, new: str) -> Relation:
    if not isinstance(relation, Table):
        return relation
    constraints = tuple(
        replace(key, references=new)
        if isinstance(key, ForeignKey) and key.references == old
        else key
        for key in relation.constraints
    )
    return replace(relation, constraints=constraints)


def read_object(text: str) -> Relation:
    """The one object of a script that has only full names."""
    definitions = Definitions(Namespace())
    definitions.read(Script("", text))
    definitions.settle()
    for _, error in definitions.problems:
        raise error
    (definition,) = definitions.by_key.values()
    return definition.relation
