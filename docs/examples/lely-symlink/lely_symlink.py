from dataclasses import dataclass
from pathlib import Path

from lely.errors import Refused
from lely.model import Change, Item, Output, Overview, StepPlan
from lely.step import Context


class Symlink:
    """Points a symbolic link, such as `current`, at a release."""

    @dataclass(frozen=True)
    class Options:
        #: The link.
        link: Path
        #: What it points at, from the link's folder.
        to: str

    outputs = (Output("to", doc="What the link points at."),)

    def plan(self, ctx: Context[Options]) -> StepPlan:
        link, to = ctx.options.link, ctx.options.to
        if link.exists() and not link.is_symlink():
            raise Refused(f"{link.name} is there already, and is no link")
        changes = []
        if not link.is_symlink():
            changes.append(Change(link.name, "create", f"{link.name} → {to}"))
        elif (old := link.readlink()) != Path(to):
            changes.append(Change(link.name, "update", f"{link.name} → {to} (was {old})"))
        return StepPlan(tuple(changes), outputs={"to": to})

    def apply(self, ctx: Context[Options], plan: StepPlan) -> None:
        ctx.options.link.unlink(missing_ok=True)
        ctx.options.link.symlink_to(ctx.options.to)

    def overview(self, ctx: Context[Options]) -> Overview:
        link = ctx.options.link
        return Overview((Item("link", link.name, link.name, link.is_symlink()),))

    def plan_destroy(self, ctx: Context[Options]) -> StepPlan:
        link = ctx.options.link
        removal = Change(link.name, "delete", f"remove {link.name}")
        return StepPlan((removal,) if link.is_symlink() else ())

    def destroy(self, ctx: Context[Options], plan: StepPlan) -> None:
        ctx.options.link.unlink()
