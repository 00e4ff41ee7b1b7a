"""The commands that ask about a target."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from typer import Argument, Option

from lely.toolkit.commands import to_json
from lely.toolkit.flags import Debug, Profile, Var
from lely.toolkit.masking import mask_data
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Json, Parallel, Target, Warehouse, line
from stevin.model.state import to_data
from stevin.verify.doctor import doctor as examined
from stevin.verify.runner import scratch_name

_GOOD, _UNSURE, _BAD = ("✓", "green"), ("?", "yellow"), ("✗", "red")
_SIGNS = {"ok": _GOOD, "warning": ("⚠", "yellow"), "problem": _BAD}
_SIGNS |= {"held": _GOOD, "unknown": _UNSURE, "differed": _BAD}


def access(
    table: Annotated[str, Argument(help="A full name, or the end of one that has a spec.")],
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Show who can read a table, and through what."""
    with shared.command(debug, "Reading") as terminal:
        project = shared.project_or_blank(config, target, variables)
        _, chosen, backend = shared.connected(project, target, warehouse_id, profile, parallel)
        found = api.access(backend, shared.table_name(project, chosen, table))
        if json:
            terminal.document(to_json(mask_data(to_data(found))))
        else:
            notes = (line(f"This does not {what}.", "dim") for what in found.does_not)
            terminal.show([line(found.table, "bold"), *map(line, _access_lines(found)), *notes])


def _access_lines(it: api.Access) -> Iterator[str]:
    for reader in it.readers:
        lacks = f"; needs {' and '.join(reader.lacks)} too" if reader.lacks else ""
        yield f"  {reader.principal} reads through {', '.join(reader.through)}{lacks}"
    if not it.readers:
        yield "  no grant lets anyone read it"
    for held in it.grants:
        if held.privilege in ("MODIFY", "MANAGE"):
            yield f"  {held.principal} has {held.privilege} on {held.level} {held.on}"
    if it.row_filter:
        yield f"  rows are filtered by {it.row_filter.function}({', '.join(it.row_filter.columns)})"
    for mask in it.masks:
        yield f"  {mask.column} is masked by {mask.function}"
    for policy in it.policies:
        said = {"on": policy.on, "by": policy.function, "to": ", ".join(policy.to)}
        said |= {"except": ", ".join(policy.excepted), "when": policy.when}
        said |= {"matching": ", ".join(policy.match_columns)}
        details = "".join(f" {word} {value}" for word, value in said.items() if value)
        yield f"  policy {policy.name}: {policy.kind or 'in force'}{details}"
    if it.policies_unread:
        yield "  its policies cannot be read, so there may be some"


def doctor(
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Check the project, the sign-in and the target. It changes nothing."""
    with shared.command(debug, "Checking") as terminal:
        found = list(
            examined(
                lambda: shared.project_at(config, variables),
                lambda project: project.resolve(target, profile=profile),
                lambda *both: api.connect(*both, profile=profile, warehouse_id=warehouse_id),
                api.plan,
            )
        )
        if json:
            terminal.document(to_json(mask_data(to_data(found))))
        for it in () if json else found:
            remedy = [line(f"  {it.remedy}", "cyan")] if it.remedy else []
            terminal.show([[_SIGNS[it.verdict], *line(f" {it.about}: {it.found}")], *remedy])
    raise SystemExit(int(any(it.verdict == "problem" for it in found)))


def verify(
    schema: Annotated[
        str, Option("--schema", help="A new catalog.schema to make and drop, or just a catalog.")
    ],
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    principal: Annotated[str, Option(help="Gets grants on scratch objects.")] = "account users",
    slow: Annotated[bool, Option(help="Also race writes against a replace.")] = False,
    undrop: Annotated[bool, Option(help="Drop a table and bring it back.")] = True,
    create_policy: Annotated[bool, Option(help="Also put policies on a scratch table.")] = False,
    keep: Annotated[bool, Option("--keep", help="Leave the scratch schema.")] = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Try stevin's assumptions about Databricks in a scratch schema."""
    with shared.command(debug, "Trying") as terminal:
        project, schema = shared.project_or_blank(config, target, variables), scratch_name(schema)
        backend = shared.connected(project, target, warehouse_id, profile)[2]
        results, flags = [], {"slow": slow, "undrop": undrop, "create_policy": create_policy}
        with closing(api.verify(backend, schema, principal=principal, keep=keep, **flags)) as run:
            for it in run:
                results.append(it)
                lines = [[_SIGNS[it.outcome], *line(f" {it.name}  {it.detail}".rstrip())]]
                if it.outcome == "differed":
                    lines += [[*line(f"  Assumed: {it.docs}")], [*line(f"  So: {it.matters}")]]
                terminal.show(lines, aside=json)
        terminal.say(f"{schema} {'stays' if keep else 'was made, and dropped again'}.", "dim")
        if json:
            terminal.document(to_json(mask_data(to_data(results))))
    raise SystemExit(int(any(it.failed for it in results)))
