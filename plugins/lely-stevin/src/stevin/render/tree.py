"""Each object as a tree of changes, with numbered steps. Every format shows these same lines."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lely.toolkit.text import count, one_line, some
from stevin.model.operations import Drop, DropColumns
from stevin.model.plans import Change, Diff, Plan, Step
from stevin.model.relations import Table

SIGNS = {"create": "+", "update": "~", "delete": "-"}
_ADDING = ("create_", "add_", "grant")
_TAKING = ("drop_", "unset_", "revoke")
_STEP_WIDTH = 34


class Tree(NamedTuple):
    diff: Diff
    steps: list[Step]
    lines: list[str]


def trees(plan: Plan, *, own_numbers: bool = False) -> Iterator[Tree]:
    """With `own_numbers` each object's steps count from 1, whatever the others do."""
    by_key, offset = plan.steps_by_key, 0
    for diff in plan.tables:
        if steps := by_key.get(diff.key):
            yield Tree(
                diff, steps, [one_line(line) for line in _lines(diff, steps, offset, own_numbers)]
            )
        offset += len(diff.changes)


def _lines(diff: Diff, steps: list[Step], offset: int, own_numbers: bool) -> Iterator[str]:
    shown = 0
    for number, step in enumerate(steps, 1):
        for change in diff.changes[shown : 0 if step.change is None else step.change - offset + 1]:
            yield from _change(change, diff)
            shown += 1
        path = step.path if step.change is None and step.path not in step.title else ""
        title = f"{number if own_numbers else step.id}. {step.title} {path}".rstrip()
        yield f"  {title:<{_STEP_WIDTH}} [{'blocked' if step.blocked else step.risk}]"
        if step.note:
            yield f"     {_short(step.note)}"
        yield from (f"     ⚠ {text}" for text in (*step.warnings, step.refusal) if text)


def _change(change: Change, diff: Diff) -> Iterator[str]:
    kind, path, before, after = change.kind, change.path, change.before, change.after
    sign = "+" if kind.startswith(_ADDING) else "-" if kind.startswith(_TAKING) else "~"
    match kind:
        case "create_table" if isinstance(diff.desired, Table):
            for column in diff.desired.columns:
                yield f"+ {column.name}  {column.type!r}{'' if column.nullable else ' not null'}"
        case "rename_column" | "rename_table":
            yield f"→ {path or after} (was {before})"
        case "add_column" | "drop_column":
            yield f"{sign} {path}  {after or before or ''}".rstrip()
        case "change_type" if before:
            yield f"~ {path}  {before} → {after}"
        case "set_nullable":
            yield f"~ {path}  {'nullable' if after else 'not null'}"
        case "reorder_columns":
            yield f"~ {path}  {f'after {after}' if after else 'first'}"
        case "load_seed" if isinstance(diff.desired, Table) and diff.desired.seed:
            yield f"~ seed  {count(len(diff.desired.seed.rows), 'row')}"
        case "set_values":
            yield f"~ {path}  using {after}"
        case "run_migration":
            yield f"~ migration {path}  {after}"
        case "claim_table":
            yield "~ ownership"
        case _ if not kind.startswith("create_") and kind != "drop_table":
            what = (
                (kind.partition("_")[2] or "grant")
                .removeprefix(f"{diff.desired.kind}_")
                .replace("_", " ")
            )
            values = " → ".join(
                _short(_value(v)) for v in (before, after) if v is not None or sign == "~"
            )
            yield f"{sign} {what} {path}".rstrip() + (f"  {values}" if before or after else "")


def _value(value: Any) -> str:
    match value:
        case None | []:
            return "none"
        case {"kind": "check", "expression": str(expression)}:
            return f"check ({expression})"
        case {"kind": "primary_key", "columns": [*columns]}:
            return f"primary key ({_value(columns)})"
        case {
            "kind": "foreign_key",
            "columns": columns,
            "references": str(parent),
            "referenced_columns": _,
        }:
            return f"({_value(columns)}) references {parent}"
        case {"function": str(function), "columns": [*names]}:
            return f"{function}({_value(names)})"
        case {"function": str(function), "using_columns": [*names]}:
            return f"{function}({', '.join(names)})" if names else function
        case dict():
            return ", ".join(f"{key}={item}" for key, item in value.items())
        case list() | tuple():
            return ", ".join(map(str, value))
    return str(value)


def _short(text: str) -> str:
    text = " ".join(text.split("\n"))
    return text if len(text) <= 160 else text[:159] + "…"


def losses(tree: Tree) -> Iterator[str]:
    """What its destructive steps do, in a few words each."""
    for step in tree.steps:
        match step.operation:
            case Drop():
                yield "drops it"
            case DropColumns(paths):
                yield f"drops {some(map('.'.join, paths))}"
            case _ if step.risk == "destructive":
                lost = (
                    reason.warning or f"drops {reason.subject}"
                    for reason in step.reasons
                    if reason.risk == "destructive"
                )
                yield f"{step.title} {step.path}".rstrip() + f" ({some(lost, 3)})"


def heading(diff: Diff) -> str:
    kind = "" if diff.desired.kind == "table" else f" {diff.desired.kind}"
    return f"{SIGNS[diff.action]} {diff.action}{kind}"


def size(diff: Diff) -> str:
    if not (amount := float(diff.facts.size_bytes or 0)):
        return ""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if amount < 999.5 or unit == "TB":
            break
        amount /= 1000
    return f"  ({amount:,.0f} {unit})"


def summary_line(plan: Plan) -> str:
    if plan.empty:
        return f"No changes. {count(plan.in_sync, 'object')} as specified."
    it = plan.summary
    counts = (count(it.steps, "step"), count(it.rewrites, "rewrite"), count(it.warnings, "warning"))
    return " · ".join((f"Plan: {it.add} add, {it.change} change, {it.destroy} destroy", *counts))


def remarks(plan: Plan) -> list[str]:
    """What the plan leaves alone."""
    found = [f"{diff.table}: {note}" for diff in plan.tables for note in diff.notes]
    found += [
        f"{d.table}: not in the spec, left untouched: {some(d.unmanaged)}"
        for d in plan.tables
        if d.unmanaged
    ]
    found = found[:20] + (
        [f"and {count(len(found) - 20, 'more remark')}, in the JSON"] if found[20:] else []
    )
    if plan.orphaned_tables:
        found.append(f"no spec any more, and kept: {some(plan.orphaned_tables)}")
    for owner in sorted({owner for _, owner in plan.owned_tables}):
        names = tuple(name for name, its_owner in plan.owned_tables if its_owner == owner)
        found.append(f"made by {owner}: {some(names)}")
    if plan.unmanaged_tables:
        found.append(f"not managed by this project: {some(plan.unmanaged_tables)}")
    return list(map(one_line, found))
