"""The commands for objects that are already there."""

from difflib import unified_diff
from typing import Annotated

from typer import Argument, Option

from lely.errors import LelyError, raise_all
from lely.toolkit.files import shown
from lely.toolkit.flags import Debug, Profile, Var
from lely.toolkit.text import count
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Parallel, Select, Target, Warehouse, line
from stevin.model import Step
from stevin.render.report import summary_line


def adopt(
    names: Annotated[list[str] | None, Argument(help="Globs; by default every spec.")] = None,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    dry_run: Annotated[bool, Option("--dry-run", help="Write nothing.")] = False,
    diff: Annotated[bool, Option("--diff", help="Show each edit.")] = False,
    debug: Debug = False,
) -> None:
    """Edit the specs to say what is there. No table is touched."""
    with shared.command(debug, "Comparing") as terminal:
        opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
        found = api.adopt(*opened, select=names or ())
        copies = None if dry_run else found.write()
        lines, colours = [], {"+": "green", "-": "red", "@": "dim"}
        for file in found.files:
            name, texts = shown(file.path), (file.before.splitlines(), file.after.splitlines())
            brief = f"~ {name}, in place of: {', '.join(file.replaces) or 'nothing'}"
            edits = unified_diff(*texts, name, name, lineterm="") if diff else [brief]
            lines += [line(edit, colours.get(edit[0], "")) for edit in edits]
        lines += [
            line(f"left for apply, {key}: {', '.join(titles)}", "dim")
            for key, titles in found.left.items()
        ]
        lines += [line(f"The specs as they were: {shown(copies)}", "dim")] if copies else []
        summary = f"{'Would edit' if dry_run else 'Edited'} {count(len(found.files), 'spec')}."
        terminal.show([*lines, line(summary, "bold")])
        raise_all(
            LelyError(f"{key} cannot be adopted: {why}", suggestion="Its file is as it was.")
            for key, why in found.refused.items()
        )


def rehearse(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    debug: Debug = False,
) -> None:
    """Take the plan on empty copies in a temporary lakehouse. The target is only read."""

    def named(step: Step) -> str:
        return f"{step.id}. {step.title} on {step.table}"

    with shared.command(debug, "Rehearsing") as terminal:
        opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
        it = api.rehearse(*opened, select=select or ())
        steps = it.plan.steps
        result = (
            f"Rehearsed {len(it.ran)} of {count(len(steps), 'step')} on empty copies of "
            f"{count(it.copied, 'object')}, and the next plan is empty."
        )
        terminal.show(
            [
                line(summary_line(it.plan), "bold"),
                *(line(f"✓ {named(step)}") for step in it.ran),
                *(
                    line(f"not rehearsed: {named(r.step)}: {r.why}", "yellow")
                    for r in it.not_rehearsed
                ),
                *(
                    line(f"apply checks {step.table} for rows that {guard.problem}", "dim")
                    for step in steps
                    for guard in step.guards
                ),
                *(line(f"failed: {named(r.step)}: {r.why}", "red") for r in it.failed),
                *(line(f"in the next plan: {named(step)}", "red") for step in it.left),
                line(result, "green") if it.ok else line("The plan does not run through.", "red"),
            ]
        )
    raise SystemExit(0 if it.ok else 1)
