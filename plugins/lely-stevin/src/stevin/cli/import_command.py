"""`stevin import`: specs from a target's objects, or from SQL scripts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

from lely.errors import ConfigError, LelyError, UsageError
from lely.toolkit.files import shown, write_file
from lely.toolkit.flags import Debug, Profile, Var
from lely.toolkit.targets import parse_variables
from lely.toolkit.terminal import Line
from lely.toolkit.text import count
from stevin import api
from stevin.backends.spark.address import holds_secret
from stevin.cli import shared
from stevin.cli.shared import Config, Parallel, Target, Warehouse, line
from stevin.specs.project import lakehouse_at
from stevin.specs.yaml_writer import yaml_text
from stevin.sql.ddl.names import Namespace


class _NewProject(NamedTuple):
    """What the flags say of the project to write, where there is none."""

    target: str
    lakehouse: str | None
    spark: str | None
    warehouse_id: str | None
    profile: str | None

    def parsed(self, catalog: str | None) -> api.Project:
        """Without a catalog, it serves only this run."""
        entry: dict[str, Any] = {
            "lakehouse": self.lakehouse,
            "spark": self.spark,
            "warehouse_id": self.warehouse_id,
            "profile": self.profile,
            "vars": catalog and {"catalog": catalog},
        }
        data = {
            "name": catalog and re.sub(r"[^\w.-]+", "-", Path.cwd().name),
            "specs": ["tables"],
            "history_schema": catalog and not self.lakehouse and "${catalog}.stevin",
            "targets": {self.target: {key: value for key, value in entry.items() if value}},
        }
        text = yaml_text({key: value for key, value in data.items() if value})
        return api.Project.parse(text.encode(), Path("stevin.yml"))


def import_specs(
    sources: Annotated[
        list[str],
        Argument(help="catalog.schema or a catalog; or else SQL files, and folders of them."),
    ],
    target: Target = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    output: Annotated[Path | None, Option("--output", "-o", help="The specs' folder.")] = None,
    format: Annotated[Literal["yaml", "sql"], Option("--format", "-f")] = "yaml",
    lakehouse: Annotated[
        str | None,
        Option("--lakehouse", help="A folder or a bucket of Delta tables, for a new project."),
    ] = None,
    spark: Annotated[
        str | None,
        Option("--spark", metavar="URL", help="A Spark Connect server, for a new project."),
    ] = None,
    schema: Annotated[
        str | None,
        Option("--schema", metavar="[CATALOG.]SCHEMA", help="Where the files' short names belong."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace specs that differ.")] = False,
    variables: Var = None,
    debug: Debug = False,
) -> None:
    """Write specs for what a schema or a catalog holds, or for what SQL files make."""
    with shared.command(debug, "Reading") as terminal:
        existing = _existing_project(config, variables, target, lakehouse)
        if spark:
            _check_spark_flag(spark, existing, target)
        folder = output and output.absolute()
        new = _NewProject(target or "dev", lakehouse, spark, warehouse_id, profile)
        if _are_files(sources):
            if format == "sql":
                raise UsageError("scripts become YAML specs, which can hold their renames")
            if not (lakehouse or spark or warehouse_id or profile):
                new = new._replace(lakehouse=".lakehouse")
            draft = existing or new.parsed(None).with_variables(parse_variables(variables))
            replayed = _replayed(sources, draft.target(target), schema)
            catalogs = Counter(it.name.partition(".")[0] for it in replayed.objects.values())
            catalog = max(catalogs, key=catalogs.__getitem__, default=None)
            project = existing or new.parsed(None if output else catalog)
            chosen = project.target(target)
            done = api.import_scripts(project, chosen, replayed, folder=folder, force=force)
        else:
            if schema:
                raise UsageError("--schema is for SQL files")
            catalog = sources[0].partition(".")[0].lower()
            project = existing or new.parsed(None if output else catalog)
            opened = shared.connected(project, target, warehouse_id, profile, parallel)
            done = api.import_schema(*opened, sources[0], folder=folder, format=format, force=force)
        lines = [line(f"+ {shown(path)}", "green") for path in done.written]
        if not (existing or output) and (done.written or done.unchanged):
            write_file(project.path, project.source)
            lines.append(line("+ stevin.yml", "green"))
        terminal.show([*lines, *_remarks(done)])
        if done.left_out and not (done.written or done.unchanged or done.kept):
            raise LelyError("no object got a spec", suggestion="The lines above say why.")


def _existing_project(
    config: Path | None, variables: list[str] | None, target: str | None, lakehouse: str | None
) -> api.Project | None:
    try:
        project = shared.project_at(config, variables)
    except ConfigError as error:
        if error.code != "no-project":
            raise
        return None
    if lakehouse and lakehouse_at(lakehouse, Path.cwd()) != project.target(target).lakehouse:
        raise UsageError(f"{shown(project.path)} says where the tables are; drop --lakehouse")
    return project


def _check_spark_flag(url: str, project: api.Project | None, target: str | None) -> None:
    if project and url != project.target(target).spark:
        raise UsageError(f"{shown(project.path)} says where the tables are; drop --spark")
    if not project and holds_secret(url):
        raise UsageError(
            "--spark is written to stevin.yml, so it may hold no token",
            suggestion="Name a variable, as in 'sc://HOST:PORT/;token=${env.NAME}'.",
        )


def _are_files(sources: list[str]) -> bool:
    """A folder may have the name of a catalog, so it counts only if it holds SQL files."""
    first = Path(sources[0])
    if sources[1:] or first.is_file() or "/" in sources[0]:
        return True
    if first.is_dir():
        return any(first.rglob("*.[sS][qQ][lL]"))
    return first.suffix.lower() == ".sql"


def _replayed(sources: list[str], target: api.Target, schema: str | None) -> api.Replayed:
    catalog, _, own_schema = (schema or "").lower().rpartition(".")
    usual_catalog = target.vars.get("catalog", "spark_catalog" if target.spark else "main")
    namespace = Namespace(
        catalog or target.namespace.catalog or usual_catalog.lower(),
        own_schema or target.namespace.schema,
    )
    variables = {"target": target.name, **target.own_vars}
    replayed = api.replay(list(map(Path, sources)), variables, namespace)
    if not (replayed.objects or replayed.left_out):
        raise LelyError(f"there is no SQL statement in {', '.join(sources)}")
    return replayed


def _remarks(done: api.Imported) -> Iterator[Line]:
    by_reason = defaultdict(list)
    for left in done.left_out:
        by_reason[left.why, left.way_out].append(left)
    for (why, way_out), statements in by_reason.items():
        yield line(f"left out: {why}", "yellow")
        yield from (
            line(f"  {left.place}  {left.statement}".rstrip(), "dim") for left in statements
        )
        if way_out:
            yield line(f"  {way_out}", "cyan")
    for path in done.kept:
        way_out = "`stevin adopt` brings it up to date, and --force replaces it"
        yield line(f"kept {shown(path)}: {way_out}", "yellow")
    yield from (line(f"no spec for {key}: {why}", "yellow") for key, why in done.skipped.items())
    summary = (
        f"Wrote {count(len(done.written), 'spec')} · {len(done.unchanged)} unchanged · "
        f"{len(done.kept)} kept · {len(done.skipped)} skipped"
    )
    if done.left_out:
        summary += f" · {count(len(done.left_out), 'statement')} left out"
    yield line(summary, "bold")
