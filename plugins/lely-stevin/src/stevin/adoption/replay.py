"""The objects that scripts leave behind when they are run in order. Nothing is run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from lely.errors import Place
from lely.toolkit.files import read_bytes, shown
from stevin.adoption import script_files
from stevin.model.relations import Check, Constraint, ForeignKey, Relation, Table
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import Columns, by_name, folded, renaming, walk
from stevin.specs.loader import spec_files
from stevin.specs.reading import Gap, completed, sql_script, sql_source
from stevin.sql.ddl import amendments
from stevin.sql.ddl.create import read_head
from stevin.sql.ddl.names import Namespace
from stevin.sql.ddl.other_statements import NotADefinition
from stevin.sql.ddl.scripts import Definition, Definitions, ShortName, Source

_LITERALS = ("string", "dollar", "unclosed")


class LeftOut(NamedTuple):
    """A statement, or a whole file, that is in no spec."""

    place: Place
    #: Its first words.
    statement: str
    why: str
    way_out: str | None = None


@dataclass
class Replayed:
    files: list[Path] = field(default_factory=list)
    objects: dict[str, Relation] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    #: By key: why the scripts do not tell what the object is in the end.
    unknown: dict[str, str] = field(default_factory=dict)


def replay(
    paths: Sequence[Path],
    variables: Mapping[str, str] | None = None,
    namespace: Namespace | None = None,
) -> Replayed:
    """Files are taken in the order given, and a folder's in the order of their versions."""
    history, variables = _History(namespace or Namespace()), variables or {}
    for entry in paths:
        files, passed_over = script_files.in_order(spec_files([entry], endings=(".sql",)))
        for path, why in passed_over.items():
            history.left_out.append(LeftOut(Place(shown(path)), "", why))
        for path in files:
            history.read_file(path, variables)
    history.settle()
    return history.result()


class _History(Definitions):
    """Unlike in specs, an object may be dropped or made again."""

    def __init__(self, default: Namespace) -> None:
        super().__init__(default)
        self.left_out: list[LeftOut] = []
        self.unknown: dict[str, str] = {}
        self.files: list[Path] = []

    def read_file(self, path: Path, variables: Mapping[str, str]) -> None:
        file = shown(path)
        self.files.append(path.resolve())
        # A file that cannot be read stops the import: any table might be changed in it.
        source = sql_source(read_bytes(path), file)
        if down := script_files.DOWN_SECTION.search(source):
            place = Place.in_text(file, source, down.start())
            self.left_out.append(LeftOut(place, down[0], "the rest of the file undoes a migration"))
            source = source[: down.start()]
        names = [name for name in variables if name != "target"]
        source = script_files.with_placeholders_filled(source, variables, names)
        earlier, self.waiting = self.waiting, []
        self.read(sql_script(source, file, variables))
        if script_files.is_versioned(path):  # its place in the order is certain
            self.settle()
        self.waiting[:0] = earlier

    def take(self, source: Source, cursor: Cursor) -> None:
        if not cursor.accept("DROP"):
            return super().take(source, cursor)
        ref = amendments.read_ref(cursor, source.namespace)
        keys = {**self.by_key, **self.unknown}
        gone = [k for k in keys if k == ref.key or k.rpartition(":")[2].startswith(f"{ref.name}.")]
        for key in gone:
            self.by_key.pop(key, None)
            self.unknown.pop(key, None)
        why = "what it drops gets no spec" if gone else "it drops nothing that the scripts made"
        return self._leave_out(source, why)

    def create(self, relation: Relation, source: Source) -> None:
        head, key = [token.text.upper() for token in source.statement.tokens[:6]], relation.key
        if first := self.by_key.get(key):
            if "REPLACE" not in head[:3]:
                return self._leave_out(source, f"{relation.name} was already made at {first.place}")
            relation = _replacing(first.relation, relation)
        elif key in self.unknown and "REPLACE" not in head[:3]:
            return self._leave_out(source, f"{relation.name} was already made")
        self.unknown.pop(key, None)
        self.by_key[key] = Definition(relation, source.namespace, [source])
        return None

    def failed(self, source: Source, error: SqlSyntaxError) -> None:
        way_out = None if isinstance(error, NotADefinition) else error.suggestion
        if isinstance(error, Gap):
            way_out = "Give its value with --var NAME=VALUE."
        elif isinstance(error, ShortName):
            way_out = "Say where short names belong with --schema [CATALOG.]SCHEMA."
        place = source.script.place(error.offset)
        self.left_out.append(LeftOut(place, _first_words(source), str(error).strip(), way_out))
        # A spec that missed this statement would plan to undo it, such as by dropping a column.
        if key := self._reshaped_by(source):
            self.unknown.setdefault(
                key, f"the statement at {source.place} changes it, and was left out"
            )

    def _reshaped_by(self, source: Source) -> str | None:
        if not source.statement.tokens:
            return None
        cursor = Cursor(source.script.text, source.statement.tokens)
        try:
            if cursor.sees("CREATE OR REPLACE") or cursor.sees("REPLACE"):
                kind, name = read_head(cursor)
                key, reshapes = amendments.ref_of(kind, name, source.namespace).key, True
            else:
                amendment = amendments.read_amendment(cursor, source.namespace)
                key, reshapes = amendment.ref.key, amendment.changes_columns
        except SqlSyntaxError:
            return None
        return key if reshapes and key in self.by_key else None

    def _leave_out(self, source: Source, why: str, way_out: str | None = None) -> None:
        self.left_out.append(LeftOut(source.place, _first_words(source), why, way_out))

    def result(self) -> Replayed:
        result = Replayed(self.files, {}, self.left_out, self.unknown)
        objects = {key: definition.relation for key, definition in self.by_key.items()}
        functions = {it.name for it in objects.values() if it.kind == "function"}
        for key, definition in self.by_key.items():
            if key in self.unknown:
                continue
            try:
                relation = completed(definition, objects, functions)
            except SqlSyntaxError as error:
                result.unknown[key] = str(error)
                continue
            former = [name for name in relation.former_names if name not in objects]
            relation = replace(relation, **renaming(former))
            if isinstance(relation, Table):
                relation = replace(
                    relation,
                    columns=_without_reused_names(relation.columns),
                    constraints=tuple(self._possible_constraints(relation, definition, objects)),
                )
            if lost := _former_names(definition.relation) - _former_names(relation):
                why = "a name was used again, so a target that is behind will not follow its rename"
                way_out = "Run the scripts to their end on each target before the first apply."
                renames = f"{relation.name}: renamed from {', '.join(sorted(lost))}"
                self.left_out.append(LeftOut(definition.place, renames, why, way_out))
            result.objects[key] = relation
        for warning in self.warnings:
            assert warning.place
            result.left_out.append(LeftOut(warning.place, "TBLPROPERTIES", warning.message))
        return result

    def _possible_constraints(
        self, table: Table, definition: Definition, objects: Mapping[str, Relation]
    ) -> Iterator[Constraint]:
        """Databricks refuses a foreign key whose parent lacks the key that it refers to."""
        for constraint in table.constraints:
            parent = (
                objects.get(constraint.references) if isinstance(constraint, ForeignKey) else None
            )
            if not (isinstance(constraint, ForeignKey) and isinstance(parent, Table)):
                yield constraint
                continue
            keys = (k for k in parent.constraints if not isinstance(k, Check | ForeignKey))
            if {*folded(constraint.referenced_columns)} in [{*folded(k.columns)} for k in keys]:
                yield constraint
                continue
            naming = (
                source
                for source in reversed(definition.sources)
                if any(token.value == constraint.name for token in source.statement.tokens)
            )
            why = "this foreign key refers to columns that are no key of their table"
            self._leave_out(next(naming, definition.sources[0]), why, "Add that primary key.")


def _replacing(old: Relation, new: Relation) -> Relation:
    """Replacing a table keeps its grants, tags, owner, masks and row filter."""
    if not (isinstance(old, Table) and isinstance(new, Table)):
        return new
    before = by_name(old.columns)
    columns = tuple(
        replace(column, tags=was.tags, mask=column.mask or was.mask)
        if (was := before.get(column.name.lower()))
        else column
        for column in new.columns
    )
    kept = {"grants": old.grants, "tags": old.tags, "owner": old.owner}
    return replace(new, columns=columns, row_filter=new.row_filter or old.row_filter, **kept)


def _former_names(relation: Relation) -> set[str]:
    columns = relation.columns if isinstance(relation, Table) else ()
    return {*relation.former_names, *(n for _, c in walk(columns) for n in c.former_names)}


def _without_reused_names(columns: Columns) -> Columns:
    """A name that another column took later cannot tell which of the two a table means."""
    uses = Counter(n.lower() for column in columns for n in (column.name, *column.former_names))
    return tuple(
        replace(
            column,
            type=column.type.holding(_without_reused_names(column.type.children)),
            **renaming([name for name in column.former_names if uses[name.lower()] == 1]),
        )
        for column in columns
    )


def _first_words(source: Source) -> str:
    """Up to its first literal, which could be a password or a person's data."""
    words = list(takewhile(lambda token: token.kind not in _LITERALS, source.statement.tokens[:20]))
    text = " ".join(source.script.text[words[0].start : words[-1].end].split()) if words else ""
    return text if len(text) <= 70 else f"{text[:69]}…"
