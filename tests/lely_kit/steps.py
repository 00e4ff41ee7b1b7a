"""Step classes that tests copy into their projects."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from lely.errors import LelyError
from lely.model import Change, Difference, Item, Output, Overview, Reconciliation, StepPlan
from lely.step import Step


class Files(Step):
    """Keeps texts in the files of the folder `live/<step>`."""

    @dataclass(frozen=True)
    class Options:
        #: The text of each file.
        texts: Mapping[str, str] = field(default_factory=dict)
        #: Fails the apply.
        broken: bool = False

    outputs = (
        Output("texts", doc="The texts as given."),
        Output("files.<name>.size", "exists"),
        Output("written", "run"),
    )

    def folder(self, ctx):
        return ctx.root / "live" / ctx.name

    def live(self, ctx):
        return {file.name: file.read_text() for file in sorted(self.folder(ctx).glob("*"))}

    def sizes(self, ctx):
        return {f"files.{name}.size": len(text) for name, text in self.live(ctx).items()}

    def plan(self, ctx):
        live, texts = self.live(ctx), ctx.options.texts
        changes = [
            Change(name, "update" if name in live else "create", f"write {name}", detail=text)
            for name, text in texts.items()
            if live.get(name) != text
        ]
        changes += [Change(name, "delete", f"remove {name}") for name in live if name not in texts]
        later = [f"files.{name}.size" for name in texts if name not in live]
        return StepPlan(changes, {"texts": dict(texts), **self.sizes(ctx)}, later)

    def apply(self, ctx, plan):
        if ctx.options.broken:
            raise LelyError("the disk is on fire")
        self.folder(ctx).mkdir(parents=True, exist_ok=True)
        for change in plan.changes:
            if change.action == "delete":
                (self.folder(ctx) / change.key).unlink()
            else:
                (self.folder(ctx) / change.key).write_text(ctx.options.texts[change.key])
        return {"written": len(plan.changes), **self.sizes(ctx)}

    def overview(self, ctx):
        live = self.live(ctx)
        return Overview([Item("file", name, name, name in live) for name in ctx.options.texts])

    def plan_destroy(self, ctx):
        return StepPlan([Change(name, "delete", f"remove {name}") for name in self.live(ctx)])

    def destroy(self, ctx, plan):
        Files.apply(self, ctx, plan)


class Remembering(Files):
    """Also records what it wrote, so it can tell who changed a file."""

    selective = True

    def state(self, ctx):
        return ctx.root / f"{ctx.name}.state"

    def apply(self, ctx, plan):
        outputs = super().apply(ctx, plan)
        if ctx.purpose != "restore":
            self.state(ctx).write_text(json.dumps(ctx.options.texts))
        return outputs

    def reconcile(self, ctx, plan):
        if not self.state(ctx).exists():
            return Reconciliation([Difference(change.key, "unknown") for change in plan.changes])
        sent, live = json.loads(self.state(ctx).read_text()), self.live(ctx)

        def cause(name):
            in_source = sent.get(name) != ctx.options.texts.get(name)
            in_target = sent.get(name) != live.get(name)
            if in_source:
                return "both" if in_target else "source"
            return "unmanaged" if name not in sent else "target" if name in live else "missing"

        differences = [Difference(change.key, cause(change.key)) for change in plan.changes]
        return Reconciliation(differences, len(live.keys() - {one.key for one in differences}))


class Wholesale(Remembering):
    selective = False


if __name__ == "__main__":
    Files.main()
