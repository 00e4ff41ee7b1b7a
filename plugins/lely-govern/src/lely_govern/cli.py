"""The `lely govern` commands."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lely import api
from lely.errors import Refused, UsageError, raise_all
from lely.toolkit.commands import command, to_json
from lely.toolkit.files import write_new_files
from lely.toolkit.flags import Debug, ListFormat, ListLook, Profile, new_app
from lely.toolkit.terminal import Line, Terminal, aligned
from lely.toolkit.text import count, one_line
from lely_govern import access, adoption, loader
from lely_govern.claims import IDENTITIES
from lely_govern.context import GovernContext

app = new_app("Look at access, and take over an estate that exists.")

Target = Annotated[str, Option("--target", "-t", help="The target.")]
Step = Annotated[str | None, Option("--step", help="The govern step, if there are several.")]
Config = Annotated[Path | None, Option("--config", "-c", help="lely's config file.")]
Catalogs = Annotated[list[str] | None, Option("--catalog", help="Only this catalog; repeatable.")]
System = Annotated[bool, Option("--include-system", help="Also what Databricks makes by itself.")]


@contextmanager
def _opened(
    target: str,
    step: str | None,
    config: Path | None,
    profile: str | None,
    debug: bool,
    look: ListLook = ListLook.rich,
) -> Iterator[tuple[GovernContext, Terminal]]:
    with command(
        "reading",
        debug=debug,
        json_errors=look == ListLook.json,
        exit_code=lambda error: 2 if isinstance(error.problems[0], Refused | UsageError) else 1,
    ) as terminal:
        yield (
            GovernContext(api.context(target, "govern", step, config=config, profile=profile)),
            terminal,
        )


def _print(terminal: Terminal, look: ListLook, document: object, lines: Sequence[Line]) -> None:
    if look == ListLook.json:
        terminal.document(to_json(document))
    else:
        terminal.show(lines)


@app.command()
def discover(
    target: Target,
    catalog: Catalogs = None,
    identities: Annotated[
        bool, Option("--include-identities", help="Also users, groups and service principals.")
    ] = False,
    system: System = False,
    look: ListFormat = ListLook.rich,
    step: Step = None,
    config: Config = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """List the catalogs, schemas and tables that exist, with their grants."""
    with _opened(target, step, config, profile, debug, look) as (context, terminal):
        found = adoption.discover(context, catalog or (), system=system)
        directory = context.directory() if identities else None
        people = [
            (kind, entry.name)
            for kind in IDENTITIES
            for entry in (directory.listed(kind) if directory else ())
            if system or entry.name not in adoption.SYSTEM_GROUPS
        ]
        document = {
            "objects": [{"kind": it.kind, "name": it.name, "grants": it.grants} for it in found],
            "identities": [{"kind": kind, "name": name} for kind, name in people],
        }
        rows = [
            (it.kind, it.name, "; ".join(f"{who}: {', '.join(p)}" for who, p in it.grants.items()))
            for it in found
        ]
        _print(terminal, look, document, aligned(rows + [(*it, "") for it in people]))
        terminal.say(f"Found {count(len(found), 'object')}.")


@app.command()
def generate(
    target: Target,
    catalog: Catalogs = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder; by default the step's `path`.")
    ] = None,
    system: System = False,
    step: Step = None,
    config: Config = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """Write a workspace file and roles that say what exists. It overwrites nothing."""
    with _opened(target, step, config, profile, debug) as (context, terminal):
        folder = output or context.options.path
        raise_all(
            Refused(f"{path} is in the way", suggestion="Name another folder with --output.")
            for part in ("workspaces", "governance")
            for path in loader.yaml_files(folder / part)
            if part == "workspaces" or path.stem.lower() == "rbac"
        )
        found = adoption.discover(context, catalog or (), system=system)
        documents = {
            f"workspaces/{Path(target).name}.yml": adoption.workspace_document(target, found),
            "governance/rbac.yml": adoption.rbac_document(found),
        }
        write_new_files({folder / name: adoption.yaml_text(it) for name, it in documents.items()})
        for name in documents:
            terminal.say(f"Wrote {folder / name}")


@app.command()
def adopt(
    target: Target,
    addresses: Annotated[
        list[str], Argument(help="Such as catalog:sales or rbac_role:reader; '*' is all.")
    ],
    yes: Annotated[bool, Option("--yes", help="Ask nothing.")] = False,
    look: ListFormat = ListLook.rich,
    step: Step = None,
    config: Config = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """Record in the state what already is as the files say. The target is not changed."""
    with _opened(target, step, config, profile, debug, look) as (context, terminal):
        claims = adoption.adoptable(context, addresses)
        keys, things = [claim.key for claim in claims], count(len(claims), "thing")
        if keys and not yes:
            terminal.say("\n".join(map(one_line, keys)))
            if not (terminal.interactive and terminal.agrees(f"Adopt {things}?")):
                hint = "Give consent with --yes."
                raise Refused("nothing was adopted", suggestion=hint, code="no-consent")
        if claims:
            adoption.adopt(context, claims)
        _print(terminal, look, {"adopted": keys}, aligned([(key,) for key in keys if yes]))
        terminal.say(f"Adopted {things}.")


@app.command()
def who(
    target: Target,
    name: Annotated[str, Argument(metavar="OBJECT", help="A catalog, schema, table or view.")],
    look: ListFormat = ListLook.rich,
    step: Step = None,
    config: Config = None,
    profile: Profile = None,
    debug: Debug = False,
) -> None:
    """Say who gets what on an object, and through which role."""
    with _opened(target, step, config, profile, debug, look) as (context, terminal):
        found = access.who(context, name)
        rows = [
            (
                *(it.principal, it.privilege, it.on),
                ("; ".join(it.through) or "no role") + ("" if it.granted else " (not applied)"),
            )
            for it in found
        ]
        header = ("PRINCIPAL", "PRIVILEGE", "ON", "THROUGH")
        _print(terminal, look, {"object": name, "access": found}, aligned(rows, header))
