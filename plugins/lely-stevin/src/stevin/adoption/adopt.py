"""Writing drift back into the specs' files. No edit is kept that does not read back right."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import yaml
from msgspec.structs import replace

from lely.errors import LelyError
from lely.toolkit.documents import Node
from lely.toolkit.files import ignored_folder, read_bytes, shown, write_file
from stevin.adoption.drift_merge import adopted
from stevin.adoption.sql_edits import edited_sql
from stevin.adoption.yaml_edits import edited_yaml
from stevin.backends.protocol import Backend
from stevin.model import Diff, Live, Plan, Relation, Schema, Table, state
from stevin.model.relations import Catalog
from stevin.model.types import find, walk
from stevin.planning import planner
from stevin.specs import lint
from stevin.specs.expansion import Expander, included_set
from stevin.specs.loader import Specs, parse_specs
from stevin.specs.project import Project, Target
from stevin.specs.reading import LoadedSpec
from stevin.specs.variables import VARIABLE, expanded
from stevin.specs.yaml_writer import Data, Spelling, spec_data


@dataclass(frozen=True)
class Rewritten:
    name: str
    path: Path
    before: str
    after: str
    #: The titles of the steps that `apply` no longer takes after this edit.
    replaces: Sequence[str]


@dataclass
class Adoption:
    root: Path
    files: list[Rewritten] = field(default_factory=list)
    #: By key: why a file could not be edited.
    refused: dict[str, str] = field(default_factory=dict)
    #: By key: the titles of the steps that no edit takes away, such as a claim or a seed's load.
    left: dict[str, list[str]] = field(default_factory=dict)

    def write(self) -> Path | None:
        """Gives the folder with the texts as they were, which may hold edits not applied yet."""
        if not self.files:
            return None
        copies = ignored_folder(self.root / ".lely") / "adopted" / str(time.time_ns())
        first_texts = {file.path.resolve(): file.before for file in reversed(self.files)}
        last_texts = {file.path.resolve(): file.after for file in self.files}
        for path, text in last_texts.items():
            above = self.root if path.is_relative_to(self.root) else path.anchor
            write_file(copies / path.relative_to(above), first_texts[path])
            write_file(path, text)
        return copies


def adoption(
    project: Project, target: Target, backend: Backend, specs: Specs, drift: Plan
) -> Adoption:
    loaded = {spec.relation.key: spec for spec in specs.loaded}
    relations = {key: spec.relation for key, spec in loaded.items()}
    result = Adoption(project.root.resolve())
    texts: dict[Path, str] = {}

    def steps(spec: Relation, diff: Diff) -> list[str]:
        assert diff.live
        places = (Catalog(name=spec.name.partition(".")[0]), Schema(name=spec.ref.parent))
        snapshot = {it.key: Live(it, diff.facts) for it in (*places, diff.live)}
        plan = planner.plan([spec], snapshot, backend.abilities, replace(drift.settings, strict=()))
        return [step.refusal or step.title for step in plan.steps]

    def rewritten(path: Path, new: Relation, diff: Diff, left: list[str]) -> tuple[str, str]:
        before = texts.get(path) or read_bytes(path).decode()
        were = parse_specs(before.encode(), path, project, target, relations)
        after = _edited(before, were[diff.key], new, project, target)
        are = parse_specs(after.encode(), path, project, target, relations)
        reread = are[diff.key].relation if diff.key in are else None
        if reread is None or steps(reread, diff) != left:
            raise LelyError("the edited text would not say what is there")
        if problems := [finding for finding in lint.findings(reread, {}) if finding.is_error]:
            raise LelyError(problems[0].message)
        for key in were.keys() - {diff.key}:
            if key not in are or are[key].relation != were[key].relation:
                raise LelyError(f"the edit would change {key} too")
        texts[path] = after
        return before, after

    by_key = drift.steps_by_key
    for diff in drift.changed:
        planned = [step.refusal or step.title for step in by_key[diff.key]]
        is_there = diff.live and diff.live.kind == diff.desired.kind
        if not (diff.live and is_there and diff.key in loaded) or diff.desired.absent:
            result.left[diff.key] = planned
            continue
        spec = loaded[diff.key]
        new = adopted(spec.relation, diff.live, project.not_managed)
        left = steps(new, diff)
        try:
            if new != spec.relation:
                _check_is_its_own(spec)
                _check_is_applied(spec.relation, diff)
                before, after = rewritten(spec.path, new, diff, left)
                gone = [title for title in planned if title not in left]
                result.files.append(Rewritten(diff.table, spec.path, before, after, gone))
        except UnicodeError:
            result.refused[diff.key] = "its file is not UTF-8; save it as that first"
        except (LelyError, ValueError, yaml.YAMLError) as error:
            result.refused[diff.key] = getattr(error, "message", str(error))
        else:
            result.left |= {diff.key: left} if left else {}
    return result


def _check_is_its_own(spec: LoadedSpec) -> None:
    """One object's drift is no reason to change what others share."""
    keys = spec.document.written.value if spec.document else {}
    if "from_contract" in keys:
        raise LelyError("its definition comes from a contract, so change that")
    if "for_each" in keys:
        raise LelyError("`for_each` makes other objects from its spec too, so edit that by hand")
    for source in spec.sources:
        if source.script.file != shown(spec.path):
            raise LelyError(f"a part of its definition is at {source.place}, so edit it by hand")


def _check_is_applied(spec: Relation, diff: Diff) -> None:
    assert diff.live
    if diff.facts.unmodelled:
        raise LelyError(diff.facts.unmodelled[0])
    if state.PENDING in state.properties_of(diff.live):
        raise LelyError("an apply stopped halfway through it, and has to be finished first")
    if spec.name != diff.live.name:
        raise LelyError("its `renamed_from` is not applied yet")
    if isinstance(spec, Table) and isinstance(diff.live, Table):
        for path, column in walk(spec.columns):
            there = find(diff.live.columns, path)
            if column.renamed_from and not there:
                raise LelyError(f"the `renamed_from` of {'.'.join(path)} is not applied yet")
            if column.using and not (there and there.type == column.type):
                raise LelyError(f"the `using` of {column.name} is not applied yet")


def _edited(source: str, spec: LoadedSpec, new: Relation, project: Project, target: Target) -> str:
    text = source.removeprefix(mark := "\ufeff" * source.startswith("\ufeff")).replace("\r\n", "\n")
    respell = partial(_respelled, target.vars)
    if document := spec.document:
        spelling = Spelling.of(new.name, target.vars)
        before, after = spec_data(spec.relation, spelling), spec_data(new, spelling)
        written = document.written.value
        if "constraints" in before:
            before["constraints"] = _as_listed(before["constraints"], written["constraints"].plain)
        if isinstance(new, Table) and "columns" in written:
            _put_includes_back(before, after, written["columns"], Expander(project, target))
        text = edited_yaml(text, document.number, before, after, respell)
    else:
        text = edited_sql(text, spec, new, target.vars, respell)
    return mark + (text.replace("\n", "\r\n") if "\r\n" in source else text)


def _put_includes_back(before: Data, after: Data, written: Node, expander: Expander) -> None:
    """The columns of a set become its `include` again, and none of them may have changed."""
    position, listed = 0, []
    for entry in written.value:
        columns = before["columns"][position : position + len(expander.columns([entry]))]
        position += len(columns)
        if not (name := included_set(entry)):
            listed += columns
            continue
        for column in columns:
            if column not in after["columns"]:
                raise LelyError(
                    f"its column {column['name']} differs from the column set '{name.text}', "
                    "which other tables share. Change the set, or list the column by hand"
                )
        listed.append({"include": name.text})
        start = after["columns"].index(columns[0])
        after["columns"][start : start + len(columns)] = listed[-1:]
    before["columns"] = listed


def _as_listed(constraints: Sequence[Data], listed: Sequence[Data]) -> list[Data]:
    """The model keeps those to drop apart from the others, and a file need not."""
    kinds = {drops: iter([c for c in constraints if ("drop" in c) == drops]) for drops in (0, 1)}
    return [next(kinds["drop" in entry]) for entry in listed]


def _respelled(variables: Mapping[str, str], new: str, old: str) -> str:
    """Each variable stays where it stood. Elsewhere, its words may be there by chance."""
    if values := {expanded(found[0], variables) for found in VARIABLE.finditer(old)} - {""}:
        words = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
        piece = re.compile(rf"{VARIABLE.pattern}|(?:{words})(?![^\W_])|[^\W_]+|\s+|.")
        was, now = ([found[0] for found in piece.finditer(text)] for text in (old, new))
        before, after = ([expanded(it, variables) for it in pieces] for pieces in (was, now))
        for start, at, size in SequenceMatcher(None, before, after).get_matching_blocks():
            now[at : at + size] = was[start : start + size]
        new = "".join(now)
    if old.startswith("${") and VARIABLE.fullmatch(old) and old not in new:
        raise LelyError(f"'{new}' would replace {old} for every target")
    return new
