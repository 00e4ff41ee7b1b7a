"""The `lely govern` commands."""

from collections.abc import Iterable, Iterator, Sequence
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
from lely.toolkit.text import count, one_line, some
from lely_govern import access, adoption, generation, loader
from lely_govern.claims import IDENTITIES
from lely_govern.context import GovernContext
from lely_govern.live_objects import securables
from lely_govern.scim import SYSTEM_GROUPS
from stevin.model import Function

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
        relations = list(securables(adoption.discover(context, catalog or (), system=system)))
        directory = context.directory() if identities else None
        people = [
            (kind, entry.name)
            for kind in IDENTITIES
            for entry in (directory.listed(kind) if directory else ())
            if system or entry.name not in SYSTEM_GROUPS
        ]
        document = {
            "objects": [
                {"kind": relation.kind, "name": relation.name, "grants": relation.grants}
                for relation in relations
            ],
            "identities": [{"kind": kind, "name": name} for kind, name in people],
        }
        rows = [
            (
                relation.kind,
                relation.name,
                "; ".join(f"{who}: {', '.join(held)}" for who, held in relation.grants.items()),
            )
            for relation in relations
        ]
        _print(terminal, look, document, aligned(rows + [(*identity, "") for identity in people]))
        terminal.say(f"Found {count(len(relations), 'object')}.")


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
    """Write the files that say what exists. It overwrites nothing."""
    with _opened(target, step, config, profile, debug) as (context, terminal):
        folder = output or context.options.path
        _require_free(loader.yaml_files(folder / "workspaces"))
        snapshot = adoption.discover(context, catalog or (), system=system, columns=True)
        relations = list(securables(snapshot))
        functions = {
            live.relation.name: live.relation
            for live in snapshot.values()
            if isinstance(live.relation, Function)
        }
        classification = generation.Classification(relations, functions)
        governance = {"rbac": generation.rbac_document(relations), **classification.documents()}
        existing = loader.yaml_files(folder / "governance")
        _require_free(path for path in existing if path.stem.lower() in governance)
        directory = context.directory()
        identities = generation.principals(directory, relations) if directory else {}
        workspace = generation.workspace_document(target, relations, identities)
        documents = {folder / f"workspaces/{Path(target).name}.yml": workspace}
        documents |= {folder / f"governance/{name}.yml": governance[name] for name in governance}
        write_new_files({path: generation.yaml_text(documents[path]) for path in documents})
        for path in documents:
            terminal.say(f"Wrote {path}")
        if left_out := classification.left_out:
            terminal.say(f"Left out, since their masks read other columns: {some(left_out)}")


def _require_free(paths: Iterable[Path]) -> None:
    suggestion = "Name another folder with --output."
    raise_all(Refused(f"{path} is in the way", suggestion=suggestion) for path in paths)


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
        accesses = access.who(context, name)
        rows = [
            (
                *(entry.principal, entry.privilege, entry.on),
                ("; ".join(entry.through) or "no role")
                + ("" if entry.granted else " (not applied)"),
            )
            for entry in accesses
        ]
        header = ("PRINCIPAL", "PRIVILEGE", "ON", "THROUGH")
        _print(terminal, look, {"object": name, "access": accesses}, aligned(rows, header))
