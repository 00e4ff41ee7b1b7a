"""The commands that change nothing."""

import re
from json import dumps, loads
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from typer import Argument, Option

from lely.errors import ConfigError
from lely.toolkit.commands import to_json
from lely.toolkit.flags import Debug, Output, Profile, Var, Verbose
from lely.toolkit.masking import mask_data
from lely.toolkit.terminal import aligned
from lely.toolkit.text import count, some
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Deep, Format, Json, Look, Parallel, Select, Target, Warehouse
from stevin.errors import Blocked
from stevin.model.state import to_data


def validate(
    paths: Annotated[list[Path] | None, Argument(help="Specs; by default the project's.")] = None,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    debug: Debug = False,
) -> None:
    """Check the specs, without a connection."""
    with shared.command(debug, "Checking") as terminal:
        project = shared.project_at(config, variables)
        names = [target] if target or project.default else project.target_names
        for chosen in [project.target(name) for name in names] or [api.Target("")]:
            specs = api.validate(project, chosen, paths or ())
        for warning in specs.warnings:
            terminal.say(f"warning: {warning}", "yellow")
        if specs.for_other_targets:
            skipped = count(specs.for_other_targets, "spec")
            terminal.say(f"{skipped} for other targets than '{chosen.name}': use -t.", "dim")
        terminal.show([[(f"{count(len(specs.loaded), 'spec')}, no errors.", "green")]])


def plan(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    output: Output = None,
    look: Format = Look.rich,
    check_order: Annotated[
        bool, Option("--check-order", help="Put columns in the spec's order.")
    ] = False,
    clone: Annotated[
        bool, Option("--clone", help="Back a table up before a rewrite or a loss.")
    ] = False,
    deep: Deep = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Show what apply would do. Exits with 3 if the plan is blocked."""
    with shared.command(debug, "Planning") as terminal:
        opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
        made = api.plan(
            *opened, select=select or (), check_order=check_order, clone=clone, deep=deep
        )
        shared.present(terminal, made, look, output, verbose=verbose)
        if blocked := [step.table for step in made.steps if step.blocked]:
            raise Blocked(
                f"this plan cannot be applied: it is blocked for {some(dict.fromkeys(blocked))}"
            )


def show(
    plan_file: Path,
    output: Output = None,
    look: Format = Look.rich,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Show a saved plan."""
    with shared.command(debug, "Reading") as terminal:
        shared.present(terminal, shared.read_plan(plan_file), look, output, verbose=verbose)


def drift(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    output: Output = None,
    look: Format = Look.rich,
    deep: Deep = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Exit with 2 if the target is not as the specs say."""
    with shared.command(debug, "Comparing") as terminal:
        opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
        found = api.drift(*opened, select=select or (), deep=deep)
        shared.present(terminal, found, look, output, "drift", verbose=verbose)
    raise SystemExit(0 if found.empty else shared.DRIFT)


def list_objects(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """List the objects that have a spec, and whether they exist."""
    with shared.command(debug, "Reading") as terminal:
        opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
        found = api.list_objects(*opened, select=select or ()).items()
        if json:
            objects = [
                {"name": ref.name, "kind": ref.kind, "exists": exists} for ref, exists in found
            ]
            terminal.document(to_json(mask_data({"target": opened[1].name, "objects": objects})))
        else:
            cells = [[ref.name, ref.kind, "yes" if exists else "no"] for ref, exists in found]
            terminal.show(aligned(cells, ["name", "kind", "exists"]))


def rows(
    table: Annotated[str, Argument(help="A full name, or the end of one that has a spec.")],
    limit: Annotated[int, Option("--limit", "-n", min=1)] = 20,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Show some of a table's rows."""
    with shared.command(debug, "Reading") as terminal:
        project, chosen, backend = shared.opened(config, target, variables, warehouse_id, profile)
        header, found = backend.rows(shared.table_name(project, chosen, table), limit)
        if json:
            records = [dict(zip(header, map(_for_json, row), strict=True)) for row in found]
            terminal.document(to_json(mask_data(records)))
        else:
            terminal.show(aligned([[_cell(value) for value in row] for row in found], header))


def _for_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become text."""
    return loads(dumps(msgspec.to_builtins(value)), parse_constant=str)


def _cell(value: Any) -> str:
    match value:
        case None | bool():
            return "NULL" if value is None else str(value).lower()
        case dict():
            return "{" + ", ".join(f"{name}: {_cell(item)}" for name, item in value.items()) + "}"
        case list():
            return f"[{', '.join(map(_cell, value))}]"
        case tuple():
            return ": ".join(map(_cell, value))
    return value.hex() if isinstance(value, bytes) else str(value)


def history(
    run: Annotated[str | None, Argument(help="Show this run's steps.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1)] = 20,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """List the latest runs, or the steps of one."""
    with shared.command(debug, "Reading") as terminal:
        _, chosen, backend = shared.opened(config, target, variables, warehouse_id, profile)
        records = (
            api.run_steps(chosen, backend, run) if run else api.history(chosen, backend, limit)
        )
        data = mask_data(to_data(records))
        if json:
            terminal.document(to_json(data))
            return
        header = ["step_id", "table_name", "status", "delta_version_before", "sql", "error"]
        if not run:
            header = ["run_id", "started_at", "status", "user", "commit", "tables"]
            if any(row["label"] for row in data):
                header.insert(4, "label")
            for row in data:
                row["commit"] = row["commit"] and re.sub(r"^(\w{10})\w+", r"\1", row["commit"])
                row["tables"] = some(row["tables"], 2)
        cells = [
            ["" if row[key] is None else " ".join(str(row[key]).split())[:100] for key in header]
            for row in data
        ]
        terminal.show(aligned(cells, header))


def schema(
    of: Annotated[Literal["spec", "project"], Argument()] = "spec",
    config: Config = None,
    debug: Debug = False,
) -> None:
    """Print the JSON Schema of a spec, or of the project file."""
    with shared.command(debug) as terminal:
        try:
            not_managed = shared.project_at(config).not_managed
        except ConfigError as error:
            if error.code != "no-project":
                raise
            not_managed = ()
        terminal.document(
            to_json(api.spec_schema(not_managed) if of == "spec" else api.project_schema())
        )
