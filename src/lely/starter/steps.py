from dataclasses import dataclass
from pathlib import Path

from lely.model import Change, Output, StepPlan
from lely.step import Context


class TextFile:
    """Keeps a text in a file."""

    @dataclass(frozen=True)
    class Options:
        #: The file, from the project's folder.
        path: str
        #: What it holds.
        text: str

    outputs = (Output("path"),)

    def plan(self, ctx: Context[Options]) -> StepPlan:
        name, text = ctx.options.path, ctx.options.text
        file = Path(ctx.root, name)
        changes = []
        if not file.exists():
            changes.append(Change(name, "create", f"write {name}", detail=(text,)))
        elif file.read_text(encoding="utf-8") != text:
            changes.append(Change(name, "update", f"rewrite {name}", detail=(text,)))
        return StepPlan(tuple(changes), outputs={"path": name})

    def apply(self, ctx: Context[Options], plan: StepPlan) -> None:
        file = Path(ctx.root, ctx.options.path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(ctx.options.text, encoding="utf-8")
