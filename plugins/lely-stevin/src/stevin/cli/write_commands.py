"""The commands that change a target."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lely.errors import LelyError, UsageError
from lely.toolkit.flags import Debug, Profile, Var, Verbose
from lely.toolkit.terminal import Terminal
from lely.toolkit.text import count
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Deep, Look, Parallel, Select, Target, Warehouse, Yes
from stevin.running.executor import check_may_run


def apply(
    plan_file: Annotated[
        Path | None, Argument(help="A saved plan. Without one, plan and ask.")
    ] = None,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    yes: Yes = False,
    allow_destructive: Annotated[
        bool, Option("--allow-destructive", help="Consent to the plan's losses.")
    ] = False,
    deep: Deep = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Make the target as the specs say."""
    with shared.command(debug, "Planning") as terminal:
        if plan_file and (target or select):
            raise UsageError("a plan file has its own target and selection")
        plan = shared.read_plan(plan_file) if plan_file else None
        project = shared.project_at(config, variables)
        if plan:
            given = {name: plan.variables[name] for name in plan.given_variables}
            project, target = project.with_variables(given | dict(project.given_vars)), plan.target
            api.check_variables(plan, project.target(target))
        opened = shared.connected(project, target, warehouse_id, profile, parallel)
        if plan is None:
            plan = api.plan(*opened, select=select or (), deep=deep)
            shared.present(terminal, plan, Look.rich, None, verbose=verbose)
            if plan.empty:
                return
            check_may_run(plan, allow_destructive=allow_destructive)
            _confirm(terminal, f"Apply this to '{plan.target}'?", yes)
        terminal.progress("Applying")
        done = api.apply(
            plan,
            opened[2],
            allow_destructive=allow_destructive,
            observer=lambda step: terminal.say(f"✓ {step.table}: {step.title}"),
        )
        points = [
            [(f"{table} was at version {version}", "dim")]
            for table, version in done.restore_points.items()
        ]
        result = (
            f"Applied {count(len(done.ran), 'step')} in run {done.run_id}."
            if done.ran
            else "Nothing was left to do."
        )
        terminal.show([*points, [(result, "green")]])


def rollback(
    run: Annotated[str, Argument(help="A run's id, from `stevin history`.")],
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    yes: Yes = False,
    debug: Debug = False,
) -> None:
    """Restore the tables that a run changed, unless someone has written since."""
    with shared.command(debug, "Reading") as terminal:
        _, chosen, backend = shared.opened(config, target, variables, warehouse_id, profile)
        if not (points := api.restore_points(backend, chosen.name, run)):
            raise LelyError(
                f"run {run} has no table that can be restored",
                suggestion="Grants, tags, new and dropped objects, and masked tables "
                "have no version to go back to.",
            )
        terminal.show([[(f"{point.table}  → version {point.version}", "")] for point in points])
        left = api.not_undone(backend, chosen.name, run)
        terminal.show([shared.line(f"stays as it is: {what}", "yellow") for what in left])
        _confirm(terminal, f"Restore {count(len(points), 'table')}?", yes)
        terminal.progress("Restoring")
        restored = api.rollback(backend, chosen.name, run)
        terminal.show([[(f"Restored {count(len(restored), 'table')}.", "green")]])


def undrop(
    table: Annotated[str, Argument(help="A full name, or the end of one that has a spec.")],
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """Bring back a dropped table, with its rows."""
    with shared.command(debug, "Restoring") as terminal:
        project, chosen, backend = shared.opened(config, target, variables, warehouse_id, profile)
        name = shared.table_name(project, chosen, table)
        api.undrop(chosen, backend, name)
        advice = "Give it its spec back, or a strict schema will drop it again."
        terminal.show([shared.line(f"Brought back {name}.", "green"), shared.line(advice, "dim")])


def force_unlock(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """Free the lock of a run that has died."""
    with shared.command(debug) as terminal:
        _, chosen, backend = shared.opened(config, target, variables, warehouse_id, profile)
        holder = api.force_unlock(chosen, backend)
        terminal.show(
            [[(f"Freed the lock of run {holder}." if holder else "It was not locked.", "")]]
        )


def _confirm(terminal: Terminal, question: str, yes: bool) -> None:
    if not (yes or terminal.agrees(question)):
        raise LelyError(
            "nothing was changed", suggestion="Answer yes, or pass --yes.", code="declined"
        )
