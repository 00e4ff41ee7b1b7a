"""Files to specs. A statement in one file may amend an object that another defines."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from lely.errors import ConfigError, LelyError, Place
from lely.toolkit.documents import Node, parse_yaml_documents
from lely.toolkit.files import read_bytes, shown
from stevin.model.relations import Relation
from stevin.model.sqltext import SqlSyntaxError
from stevin.specs import yaml_specs
from stevin.specs.expansion import Expander, shares_anything
from stevin.specs.project import Project, Target
from stevin.specs.variables import UndefinedVariable, expanded, is_used
from stevin.sql.ddl import names
from stevin.sql.ddl.scripts import Definition, Definitions, Script, Source

_parsed_again = lru_cache(maxsize=1)(parse_yaml_documents)


@dataclass(frozen=True)
class Document:
    """One of a YAML file's documents. Nodes are large, so it parses the file again when asked."""

    content: bytes = field(repr=False)
    #: Its position in the file, from 0.
    number: int
    place: Place
    expander: Expander = field(repr=False)

    @property
    def written(self) -> Node:
        return _parsed_again(self.content, self.place.file)[self.number]

    @property
    def node(self) -> Node:
        """With the columns of its sets in place."""
        return self.expander.with_columns(self.written)


@dataclass(frozen=True)
class LoadedSpec:
    relation: Relation
    path: Path
    #: None for a SQL spec.
    document: Document | None = None
    #: The SQL statements that are about it, in any file.
    sources: Sequence[Source] = field(default=(), repr=False)
    #: Whether its file says nothing but this, in any target.
    is_whole_file: bool = False

    def place(self, at: Iterable[str | int] = ()) -> Place:
        """As near as the file has to where these keys and list positions lead."""
        if self.document is None:
            return self.sources[0].place
        node = self.document.node
        for step in at:
            try:
                node = node if node.text else node.value[step]
            except (KeyError, IndexError, TypeError):
                break
        return node.place


def sql_source(content: bytes, file: str) -> str:
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeError:
        raise ConfigError(
            "this is not UTF-8 text", place=Place(file), suggestion="Save the file as UTF-8."
        ) from None


def sql_script(source: str, file: str, variables: Mapping[str, str]) -> Script:
    undefined: list[UndefinedVariable] = []
    try:
        text = expanded(source, variables, undefined)
    except ConfigError as error:
        error.place = Place(file)
        raise
    return Script(file, text, (Gap(e.message, e.offset, e.suggestion) for e in undefined))


class Gap(SqlSyntaxError):
    """A variable without a value."""


def completed(
    definition: Definition, objects: Mapping[str, Relation], functions: set[str]
) -> Relation:
    """With what only the other objects can tell. Raises `SqlSyntaxError`."""
    relation = names.with_referenced_columns(definition.relation, objects)
    return names.with_full_query(relation, definition.namespace, functions)


class SpecReader:
    """Give it every file, and then take its `specs`."""

    def __init__(self, project: Project, target: Target) -> None:
        self.project, self.target = project, target
        self.errors: list[LelyError] = []
        self.warnings: list[LelyError] = []
        #: How many specs are only for other targets.
        self.for_other_targets = 0
        #: Those given to the run that nothing declares or uses, which are likely misspelt.
        self.unused_variables = project.undeclared_vars(target)
        self._shared_files: set[str] = set()
        self._expander = Expander(project, target)
        self._definitions = Definitions(target.namespace)
        self._paths: dict[str, Path] = {}

    def read_file(self, path: Path) -> None:
        try:
            content = read_bytes(path)
        except LelyError as error:
            self.errors.append(error)
        else:
            self.read(content, path)

    def read(self, content: bytes, path: Path) -> None:
        file = shown(path)
        self._paths[file] = path
        self.unused_variables -= {name for name in self.unused_variables if is_used(name, content)}
        try:
            if path.suffix.lower() == ".sql":
                self._read_sql(content, file)
            else:
                self._read_yaml(content, path, file)
        except LelyError as error:
            self.errors.append(error)

    def _read_sql(self, content: bytes, file: str) -> None:
        script = sql_script(sql_source(content, file), file, self.target.vars)
        if not script.statements:
            raise ConfigError("this file holds no statement", place=Place(file))
        self._definitions.read(script)
        if self._definitions.waiting and self._definitions.waiting[-1].script is script:
            self._shared_files.add(file)
        self._take_problems()

    def _take_problems(self) -> None:
        problems, self._definitions.problems = self._definitions.problems, []
        self.errors += (source.script.located(error) for source, error in problems)

    def _read_yaml(self, content: bytes, path: Path, file: str) -> None:
        documents = parse_yaml_documents(content, file)
        if all(node.value is None for node in documents):
            raise ConfigError("this file holds no spec", place=Place(file))
        if len(filled := [node for node in documents if node.value is not None]) > 1 or (
            shares_anything(filled[0])
        ):
            self._shared_files.add(file)
        for number, written in enumerate(documents):
            try:
                if written.value is not None:
                    self._read_document(
                        Document(content, number, written.place, self._expander), written, path
                    )
            except LelyError as error:
                self.errors.append(error)

    def _read_document(self, document: Document, written: Node, path: Path) -> None:
        namespace, copies = self.target.namespace, self._expander.copies(written)
        self.for_other_targets += not copies
        for node, variables in copies:
            spec = yaml_specs.read_spec(node, path.parent, variables, self.project, self.warnings)
            spec = names.with_full_names(spec, namespace)
            if first := self._definitions.by_key.get(spec.key):
                way_out = None
                if isinstance(first, _YamlDefinition) and first.document is document:
                    way_out = "Put each variable of `for_each` in the object's name."
                raise node.error(f"{spec.name} already has a spec, at {first.place}", way_out)
            definition = _YamlDefinition(spec, namespace, document=document)
            self._definitions.by_key[spec.key] = definition

    def specs(self, others: Mapping[str, Relation] | None = None) -> dict[str, LoadedSpec]:
        """By key. `others` are the project's objects, where not all of its files were given."""
        # After an error, a statement may seem to be about nothing only because of that error.
        if others is None and not self.errors:
            self._definitions.settle()
            self._take_problems()
        self.warnings += self._definitions.warnings
        by_key = self._definitions.by_key
        objects = {**(others or {}), **{key: it.relation for key, it in by_key.items()}}
        functions = {it.name for it in objects.values() if it.kind == "function"}
        loaded, specs_in = {}, Counter(definition.place.file for definition in by_key.values())
        for key, definition in by_key.items():
            try:
                relation = completed(definition, objects, functions)
            except SqlSyntaxError as error:
                place, way_out = definition.place, error.suggestion
                self.errors.append(ConfigError(str(error), place=place, suggestion=way_out))
                continue
            document = definition.document if isinstance(definition, _YamlDefinition) else None
            file = definition.place.file
            is_whole_file = specs_in[file] == 1 and file not in self._shared_files
            loaded[key] = LoadedSpec(
                relation, self._paths[file], document, definition.sources, is_whole_file
            )
        return loaded


@dataclass(kw_only=True)
class _YamlDefinition(Definition):
    document: Document

    @property
    def place(self) -> Place:
        return self.document.place
