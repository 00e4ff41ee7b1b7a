from dataclasses import dataclass
from pathlib import Path

from lely.model import Action, Change, StepPlan
from lely.step import Context


class TableIndex:
    """Keeps a list of the tables in a file."""

    @dataclass(frozen=True)
    class Options:
        #: The file, from the project's folder.
        path: str
        #: The tables' full names.
        tables: tuple[str, ...]

    def plan(self, ctx: Context[Options]) -> StepPlan:
        name, tables = ctx.options.path, ctx.options.tables
        file = Path(ctx.root, name)
        if file.exists() and tuple(file.read_text(encoding="utf-8").split()) == tables:
            return StepPlan()
        action: Action = "update" if file.exists() else "create"
        return StepPlan((Change(name, action, f"list {len(tables)} tables", detail=tables),))

    def apply(self, ctx: Context[Options], plan: StepPlan) -> None:
        file = Path(ctx.root, ctx.options.path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{table}\n" for table in ctx.options.tables), encoding="utf-8")
