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
from lely.toolkit.files import ignored_folder, read_bytes, write_file
from stevin.adoption.drift_merge import adopted
from stevin.adoption.sql_edits import edited_sql
from stevin.adoption.yaml_edits import edited_yaml
from stevin.backends.protocol import Backend
from stevin.model import Diff, Live, Plan, Relation, Schema, Table, state
from stevin.model.relations import Catalog
from stevin.model.types import find, walk
from stevin.planning import planner
from stevin.specs import lint
from stevin.specs.loader import LoadedSpec, Specs, parse_spec
from stevin.specs.project import VARIABLE, Project, Target, expanded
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
        for file in self.files:
            path = file.path.resolve()
            above = self.root if path.is_relative_to(self.root) else path.anchor
            write_file(copies / path.relative_to(above), file.before)
            write_file(path, file.after)
        return copies


def adoption(
    project: Project, target: Target, backend: Backend, specs: Specs, drift: Plan
) -> Adoption:
    loaded = {spec.relation.key: spec for spec in specs.loaded}
    result = Adoption(project.root.resolve())

    def steps(spec: Relation, diff: Diff) -> list[str]:
        assert diff.live
        places = (Catalog(name=spec.name.partition(".")[0]), Schema(name=spec.ref.parent))
        snapshot = {it.key: Live(it, diff.facts) for it in (*places, diff.live)}
        plan = planner.plan([spec], snapshot, backend.abilities, replace(drift.settings, strict=()))
        return [step.refusal or step.title for step in plan.steps]

    by_key = drift.steps_by_key
    for diff in drift.changed:
        planned = [step.refusal or step.title for step in by_key[diff.key]]
        if not (diff.live and diff.live.kind == diff.desired.kind and diff.key in loaded):
            result.left[diff.key] = planned
            continue
        spec = loaded[diff.key]
        new = adopted(spec.relation, diff.live, project.not_managed)
        left = steps(new, diff)
        try:
            if new != spec.relation:
                _check_may_adopt(spec, diff)
                before = read_bytes(spec.path).decode()
                after = _edited(before, spec, new, target.vars)
                reread = parse_spec(after.encode(), spec.path, project, target).relation
                if problems := [it for it in lint.findings(reread, {}) if it.is_error]:
                    raise LelyError(problems[0].message)
                if steps(reread, diff) != left:
                    raise LelyError("the edited text would not say what is there")
                gone = [title for title in planned if title not in left]
                result.files.append(Rewritten(diff.table, spec.path, before, after, gone))
        except UnicodeError:
            result.refused[diff.key] = "its file is not UTF-8; save it as that first"
        except (LelyError, ValueError, yaml.YAMLError) as error:
            result.refused[diff.key] = getattr(error, "message", str(error))
        else:
            result.left |= {diff.key: left} if left else {}
    return result


def _check_may_adopt(spec: LoadedSpec, diff: Diff) -> None:
    if diff.facts.unmodelled:
        raise LelyError(diff.facts.unmodelled[0])
    if state.PENDING in state.properties_of(diff.live):
        raise LelyError("an apply stopped halfway through it, and has to be finished first")
    if spec.node and "from_contract" in spec.node.value:
        raise LelyError("its definition comes from a contract, so change that")
    if isinstance(said := spec.relation, Table) and isinstance(diff.live, Table):
        if said.name != diff.live.name:
            raise LelyError("its `renamed_from` is not applied yet")
        for path, column in walk(said.columns):
            there = find(diff.live.columns, path)
            if column.renamed_from and not there:
                raise LelyError(f"the `renamed_from` of {'.'.join(path)} is not applied yet")
            if column.using and not (there and there.type == column.type):
                raise LelyError(f"the `using` of {column.name} is not applied yet")


def _edited(source: str, spec: LoadedSpec, new: Relation, variables: Mapping[str, str]) -> str:
    text = source.removeprefix(mark := "\ufeff" * source.startswith("\ufeff")).replace("\r\n", "\n")
    respell = partial(_respelled, variables)
    if spec.node:
        spelling = Spelling.of(new.name, variables)
        old = spec_data(spec.relation, spelling)
        if "constraints" in old:
            old["constraints"] = _as_listed(old["constraints"], spec.node.plain["constraints"])
        text = edited_yaml(text, old, spec_data(new, spelling), respell)
    else:
        text = edited_sql(text, new, variables, respell)
    return mark + (text.replace("\n", "\r\n") if "\r\n" in source else text)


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
