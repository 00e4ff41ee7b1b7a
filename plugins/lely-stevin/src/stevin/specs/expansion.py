"""What a YAML spec shares with others: `targets`, `for_each`, `include` and `x-` keys.

This works on nodes, so an error in the result still points at the line that was written.
"""

from collections.abc import Mapping
from itertools import product
from math import prod

from lely.errors import ConfigError, did_you_mean
from lely.toolkit.documents import Node, read, shape_of
from lely.toolkit.targets import VARIABLE_NAME, matches
from stevin.specs.project import Project, Target, without_anchor_keys
from stevin.specs.variables import expanded_at
from stevin.specs.yaml_columns import OneOrMore

MAX_COPIES = 10_000
MAX_COLUMNS = 10_000
#: For a whole project: the values that `for_each` and `include` add to those that were written.
MAX_ADDED_VALUES = 5_000_000
_MAX_NESTING = 20


class Expander:
    def __init__(self, project: Project, target: Target) -> None:
        self.project, self.target = project, target
        self.added_values = 0
        self._column_sets: dict[str, list[Node]] = {}

    def copies(self, written: Node) -> list[tuple[Node, Mapping[str, str]]]:
        """For each object that the spec stands for in this target: a plain spec and variables."""
        if not isinstance(written.value, dict):
            return [(written, self.target.vars)]
        keys = dict(without_anchor_keys(written).value)
        if (targets := keys.pop("targets", None)) and not self._is_for_this_target(targets):
            return []
        loops = self._loops(keys.pop("for_each")) if "for_each" in keys else {}
        node = self.with_columns(written.holding(keys))
        if shares_anything(written):
            self._count(node, prod(map(len, loops.values())))
        return [
            (node, {**self.target.vars, **dict(zip(loops, values, strict=True))})
            for values in product(*loops.values())
        ]

    def with_columns(self, spec: Node) -> Node:
        columns = spec.value.get("columns")
        if not (columns and isinstance(columns.value, list)):
            return spec
        return spec.holding({**spec.value, "columns": columns.holding(self.columns(columns.value))})

    def _is_for_this_target(self, node: Node) -> bool:
        patterns, declared = read(shape_of(OneOrMore), node), self.project.targets
        if not patterns:
            raise node.error("`targets` lists no target")
        for pattern in patterns if declared else ():
            if not (matches(pattern, declared) or any(matches(n, [pattern]) for n in declared)):
                raise node.error(f"there is no target '{pattern}'", did_you_mean(pattern, declared))
        return not self.target.name or matches(self.target.name, patterns)

    def _loops(self, node: Node) -> dict[str, list[str]]:
        loops = {}
        for name, written in read(shape_of(Mapping[str, tuple[str, ...] | str]), node).items():
            at = node.value[name]
            if not VARIABLE_NAME.fullmatch(name) or name in self.target.vars:
                problem = f"'{name}' is a variable already, or is no plain name"
                raise ConfigError(problem, place=at.key_place, suggestion="Choose another name.")
            if isinstance(written, str):  # so that one variable can hold a target's whole list
                listed = expanded_at(at.place, written, self.target.vars).split(",")
                values = [value.strip() for value in listed]
            else:
                values = [expanded_at(at.place, value, self.target.vars) for value in written]
            if not (values and all(values)) or len(set(values)) < len(values):
                raise at.error(f"'{name}' needs one or more values, with none empty or there twice")
            loops[name] = values
        if not loops:
            raise node.error("`for_each` names no variable", "Write it as {tenant: [a, b]}.")
        if prod(map(len, loops.values())) > MAX_COPIES:
            raise node.error(f"`for_each` makes at most {MAX_COPIES:,} objects from one spec")
        return loops

    def columns(self, entries: list[Node], inside: tuple[str, ...] = ()) -> list[Node]:
        """The entries, with each `include` replaced by the columns of its set."""
        columns: list[Node] = []
        for entry in entries:
            if not (name := included_set(entry)):
                columns.append(entry)
                continue
            if len(entry.value) > 1 or name.text is None:
                raise entry.error("`include` takes the name of a column set, and no other key")
            columns += self._column_set(name, name.text, inside)
            if len(columns) > MAX_COLUMNS:
                raise entry.error(f"this makes more than {MAX_COLUMNS:,} columns")
        return columns

    def _column_set(self, node: Node, name: str, inside: tuple[str, ...]) -> list[Node]:
        sets = self.project.file.column_sets
        if name not in sets:
            way_out = did_you_mean(name, sets) or "Add it under `column_sets:` in stevin.yml."
            raise node.error(f"there is no column set '{name}'", way_out)
        if name in inside:
            raise node.error(f"these sets include each other: {' → '.join((*inside, name))}")
        if len(inside) >= _MAX_NESTING:
            raise node.error(f"column sets are nested more than {_MAX_NESTING} levels deep")
        if name not in self._column_sets:
            self._column_sets[name] = self.columns(sets[name].value, (*inside, name))
        return self._column_sets[name]

    def _count(self, node: Node, copies: int) -> None:
        waiting = [node]
        while waiting:
            value = waiting.pop().value
            self.added_values += copies
            if self.added_values > MAX_ADDED_VALUES:
                problem = f"`for_each` and `include` make more than {MAX_ADDED_VALUES:,} values"
                raise node.error(problem, "Split the project.")
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value


def included_set(entry: Node) -> Node | None:
    """The name in a list's entry `include: NAME`."""
    return entry.value.get("include") if isinstance(entry.value, dict) else None


def shares_anything(written: Node) -> bool:
    """Whether a spec uses any of these keys, which no spec of one live object would have."""
    keys = written.value if isinstance(written.value, dict) else {}
    columns = keys["columns"].value if "columns" in keys else None
    includes = isinstance(columns, list) and any(map(included_set, columns))
    return includes or "for_each" in keys or "targets" in keys
