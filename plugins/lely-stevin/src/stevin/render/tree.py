"""One object's part of a plan as a tree: its changes, each with the steps that make it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lely.model import TextDiff
from lely.report.rows import cost_text
from lely.toolkit.text import count, one_line
from stevin.model import operations as op
from stevin.model.plans import Change, Diff, Step
from stevin.model.relations import Function, Table, View
from stevin.render.definitions import column_text, definition_lines, in_words, sql_text

_ADDING = ("create_", "add_", "grant")
_TAKING = ("drop_", "unset_", "revoke")
_STEP_WIDTH = 34
#: A longer value is shown as a diff.
_LONGEST_INLINE = 100


@dataclass
class Tree:
    diff: Diff
    steps: Sequence[Step]
    lines: list[str] = field(default_factory=list)
    texts: list[TextDiff] = field(default_factory=list)

    def grow(self, first_change: int, *, own_numbers: bool, verbose: bool) -> "Tree":
        """`first_change` is the index, in the whole plan, of this object's first change.

        With `own_numbers` its steps count from 1, whatever the other objects' do.
        """
        shown_steps = [s for s in self.steps if verbose or s.blocked or not s.bookkeeping]
        has_one_cost = sum(step.cost is not None for step in shown_steps) == 1
        shown_changes = 0
        for number, step in enumerate(shown_steps, 1):
            served = 0 if step.change is None else step.change - first_change + 1
            for change in self.diff.changes[shown_changes:served]:
                self.lines += map(one_line, self._change_lines(change))
            shown_changes = max(shown_changes, served)
            self._add_step(step, number if own_numbers else step.id, with_cost=not has_one_cost)
        return self

    def _add_step(self, step: Step, number: int, *, with_cost: bool) -> None:
        path = step.path if step.change is None and step.path not in step.title else ""
        title = one_line(f"{number}. {step.title} {path}".rstrip())
        self.lines.append(f"  {title:<{_STEP_WIDTH}} [{'blocked' if step.blocked else step.risk}]")
        notes = step.note.split("\n") if step.note else []
        if step.cost and with_cost:
            notes.append(cost_text(step.cost))
        if not step.blocked and any(guard.rows is None for guard in step.guards):
            notes.append("its rows are checked at apply, and have not been yet")
        self.lines += (f"     {one_line(note)}" for note in notes)

    def _change_lines(self, change: Change) -> Iterator[str]:
        kind, path, before, after = change.kind, change.path, change.before, change.after
        desired = self.diff.desired
        match kind:
            case "rename_column" | "rename_table":
                yield f"→ {path or after} (was {before})"
            case "add_column":
                yield f"+ {self._added_column(path) or f'{path}  {after}'}"
            case "drop_column":
                yield f"- {path}  {before or ''}".rstrip()
            case "change_type" if before:
                yield f"~ {path}  {before} → {after}"
            case "set_nullable":
                yield f"~ {path}  {'nullable' if after else 'not null'}"
            case "reorder_columns":
                yield f"~ {path}  {f'after {after}' if after else 'first'}"
            case "load_seed" if isinstance(desired, Table) and desired.seed:
                yield f"~ seed  {count(len(desired.seed.rows), 'row')}"
            case "set_values":
                yield f"~ {path}  using {after}"
            case "run_migration":
                yield f"~ migration {path}  {after}"
            case "claim_table":
                yield "~ ownership"
            case "refresh_view":
                yield "~ columns  follow those of what it reads"
            case _ if kind.startswith("create_"):
                yield from self._created()
            case _ if kind.startswith("replace_"):
                yield from self._redefined(change)
            case _ if kind not in ("drop_table", f"drop_{desired.kind}"):
                yield self._edited(change)

    def _added_column(self, path: str) -> str | None:
        for step in self.steps:
            if isinstance(step.operation, op.AddColumns):
                for parent, column in step.operation.columns:
                    if ".".join((*parent, column.name)) == path:
                        return column_text(column, path)
        return None

    def _created(self) -> Iterator[str]:
        """What is left to later steps, such as grants, is shown with those."""
        creations = (s.operation for s in self.steps if isinstance(s.operation, op.Create))
        relation = next((create.relation for create in creations), self.diff.desired)
        yield from (f"+ {line}" for line in definition_lines(relation))
        label, sql = sql_text(relation)
        if sql:
            self.texts.append(TextDiff(label, "", sql))

    def _redefined(self, change: Change) -> Iterator[str]:
        live, desired = self.diff.live, self.diff.desired
        if isinstance(live, Function | View):
            redefinitions = (
                s.operation for s in self.steps if isinstance(s.operation, op.Redefine)
            )
            new = next((redefine.relation for redefine in redefinitions), desired)
            old_lines, new_lines = list(definition_lines(live)), list(definition_lines(new))
            yield from (f"- {line}" for line in old_lines if line not in new_lines)
            yield from (f"+ {line}" for line in new_lines if line not in old_lines)
        if change.before != change.after:
            label = sql_text(desired)[0] or "definition"
            self.texts.append(TextDiff(label, str(change.before), str(change.after)))

    def _edited(self, change: Change) -> str:
        kind = change.kind
        sign = "+" if kind.startswith(_ADDING) else "-" if kind.startswith(_TAKING) else "~"
        what = (kind.partition("_")[2] or kind).removeprefix(f"{self.diff.desired.kind}_")
        what = "grant" if kind == "revoke" else what.replace("_", " ")
        label = f"{what} {change.path}".rstrip()
        before, after = (
            "" if value is None else in_words(value) for value in (change.before, change.after)
        )
        if any(len(text) > _LONGEST_INLINE or "\n" in text for text in (before, after)):
            self.texts.append(TextDiff(label, before, after))
            return f"{sign} {label}"
        if not (change.before or change.after):
            return f"{sign} {label}"
        values = (
            [before or "none", after or "none"] if sign == "~" else filter(None, (before, after))
        )
        return f"{sign} {label}  {' → '.join(values)}"
