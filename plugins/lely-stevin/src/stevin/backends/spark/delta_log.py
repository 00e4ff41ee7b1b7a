"""The definitions of many tables, read from their Delta logs by the server in three queries.

No statement of Spark's shows a generated or an identity column, and DESCRIBE takes one statement
for each table. Only each log's last checkpoint and the commits after it are opened.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from stevin.backends.spark.session import Session
from stevin.backends.sql.engine import Rows, StatementFailed

_LOCATION = re.compile(r"(?:(?P<scheme>\w+):(?://(?P<authority>[^/]*))?)?(?P<path>.*)", re.DOTALL)
_LOG_FILE = re.compile(
    r"(?P<table>.*)/_delta_log/(?P<name>(?P<version>\d{20})"
    r"\.(?:json|checkpoint\.(?:\d{10}\.(?P<parts>\d{10})\.|[\w-]+\.)?(?:parquet|json)))",
    re.DOTALL,
)
_ACTIONS = ("metaData", "protocol", "domainMetadata")
_CHECKPOINT_COLUMNS = (
    "metaData struct<id: string, description: string, schemaString: string, "
    "partitionColumns: array<string>, configuration: map<string, string>>, "
    "protocol struct<readerFeatures: array<string>, writerFeatures: array<string>>, "
    "domainMetadata struct<domain: string, configuration: string, removed: boolean>"
)
_ANY_ACTION = "coalesce(metaData.id, to_json(protocol), domainMetadata.domain) IS NOT NULL"


@dataclass
class TableLog:
    """The latest of each action that makes up a table's definition, as Delta writes them."""

    metadata: dict[str, Any] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    #: Each clustering column, as a path of physical names.
    clustering: list[list[str]] = field(default_factory=list)

    def replay(self, action: Mapping[str, Any]) -> None:
        self.metadata = action.get("metaData") or self.metadata
        self.protocol = action.get("protocol") or self.protocol
        domain = action.get("domainMetadata") or {}
        if domain.get("domain") == "delta.clustering":
            removed = domain.get("removed")
            settings = {} if removed else json.loads(domain["configuration"])
            self.clustering = settings.get("clusteringColumns", [])

    @property
    def fields(self) -> list[dict[str, Any]]:
        return list(json.loads(self.metadata["schemaString"])["fields"])


@dataclass(frozen=True)
class _Checkpoint:
    version: int = -1
    files: tuple[str, ...] = ()


def normal_location(location: str) -> str:
    """One spelling for `/a`, `file:/a/` and `file:///a`."""
    root, path = _split(location)
    return root + path.rstrip("/")


def _split(location: str) -> tuple[str, str]:
    parts = _LOCATION.fullmatch(location)
    assert parts
    return f"{(parts['scheme'] or 'file').lower()}://{parts['authority'] or ''}", parts["path"]


def read_logs(session: Session, locations: Iterable[str]) -> dict[str, TableLog]:
    """By normal location. A table whose log has no definition is left out."""
    tables = sorted(set(map(normal_location, locations)))
    checkpoints = dict.fromkeys(tables, _Checkpoint()) | _last_checkpoints(session, tables)
    in_parquet, in_json = {}, {}
    for table in tables:
        last = checkpoints[table]
        in_parquet[table] = [name for name in last.files if name.endswith(".parquet")]
        in_json[table] = [name for name in last.files if name.endswith(".json")]
        in_json[table].append(f"{_versions_after(last.version)}*.json")
    rows = [row for glob in _globs(in_parquet) for row in _parquet_actions(session, glob)]
    rows += [row for glob in _globs(in_json) for row in _json_actions(session, glob)]

    logs: dict[str, TableLog] = defaultdict(TableLog)
    for row in sorted(rows, key=lambda row: str(row["file"]).rpartition("/")[2]):
        if file := _LOG_FILE.fullmatch(unquote(row["file"])):
            logs[normal_location(file["table"])].replay(json.loads(row["action"]))
    return {table: log for table, log in logs.items() if log.metadata}


def _last_checkpoints(session: Session, tables: Iterable[str]) -> dict[str, _Checkpoint]:
    """From the names of the files. Spark reads no file whose name starts with an underscore, so
    `_last_checkpoint` is of no use."""
    names: dict[tuple[str, int, int], list[str]] = defaultdict(list)
    # The first commit is asked for too, since the server logs an error if nothing matches.
    for glob in _globs({table: [f"{{*.checkpoint.*,{0:020}.json}}"] for table in tables}):
        for path in _matches(session, glob):
            file = _LOG_FILE.fullmatch(unquote(path))
            if file and "checkpoint" in file["name"]:
                key = normal_location(file["table"]), int(file["version"]), int(file["parts"] or 1)
                names[key].append(file["name"])
    return {
        table: _Checkpoint(version, tuple(sorted(files)[:parts]))
        for (table, version, parts), files in sorted(names.items())
        if len(files) >= parts  # its writer may have died between two parts
    }


def _versions_after(version: int) -> str:
    """A glob for the start of every greater version's name."""
    if version < 0:
        return "0"
    digits = f"{version:020}"
    starts = (f"{digits[:at]}[{int(d) + 1}-9]" for at, d in enumerate(digits) if d != "9")
    return f"{{{','.join(starts)}}}"


def _globs(patterns: Mapping[str, list[str]]) -> Iterator[str]:
    """One for each bucket or file system, for these patterns in each table's log."""
    paths: dict[str, list[str]] = defaultdict(list)
    for table, own in patterns.items():
        root, path = _split(table)
        # Hadoop drops escapes inside braces. What `?` matches besides is told apart by its name.
        folder = re.sub(r"[\\{}\[\]*?,]", "?", path.lstrip("/"))
        paths[root] += [f"{folder}/_delta_log/{pattern}" for pattern in own]
    return (f"{root}/{{{','.join(own)}}}" for root, own in paths.items() if own)


def _matches(session: Session, glob: str) -> list[str]:
    try:
        return list(session.call(lambda spark: spark.read.format("text").load(glob).inputFiles()))
    except StatementFailed as error:
        if error.means("PATH_NOT_FOUND"):
            return []
        raise


def _parquet_actions(session: Session, glob: str) -> Rows:
    action = f"to_json(struct({', '.join(_ACTIONS)})) AS action"
    return session.collect(
        lambda spark: (
            spark.read.format("parquet")
            .schema(_CHECKPOINT_COLUMNS)
            .load(glob)
            .where(_ANY_ACTION)
            .selectExpr("_metadata.file_path AS file", action)
        )
    )


def _json_actions(session: Session, glob: str) -> Rows:
    holds_action = " OR ".join(f"contains(value, '\"{action}\"')" for action in _ACTIONS)
    try:
        return session.collect(
            lambda spark: (
                spark.read.format("text")
                .load(glob)
                .where(holds_action)
                .selectExpr("_metadata.file_path AS file", "value AS action")
            )
        )
    except StatementFailed as error:
        if error.means("PATH_NOT_FOUND"):  # no commit has followed any checkpoint
            return []
        raise
