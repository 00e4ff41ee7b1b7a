"""Reading a table's log: its definition and its files at one version."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias
from urllib.parse import unquote

import msgspec

from lely.errors import Place
from lely.toolkit.stores import Store
from lely.toolkit.threads import each
from stevin.errors import BackendError

LOG = "_delta_log"

#: The body of an action, or any other JSON object of the log.
Json: TypeAlias = dict[str, Any]
#: What the protocol tells files apart by: the path, and the deletion vector.
FileKey: TypeAlias = tuple[str, str]

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[\w-]+))?\.(parquet|json)")
_READS_IN_TURN = 3
_READS_AT_ONCE = 16
#: The fields that each action must have, with their types.
_REQUIRED: dict[str, dict[str, type]] = {
    "metaData": {"schemaString": str},
    "protocol": {"minReaderVersion": int, "minWriterVersion": int},
    "add": {"path": str, "size": int},
    "remove": {"path": str},
    "domainMetadata": {"domain": str},
}


def commit_name(version: int) -> str:
    return f"{LOG}/{version:020}.json"


def file_key(action: Json) -> FileKey:
    vector = action.get("deletionVector")
    where = vector and f"{vector['storageType']}{vector['pathOrInlineDv']}@{vector.get('offset')}"
    return unquote(action["path"]), where or ""


def logged_rows(files: Iterable[Json]) -> int | None:
    """None unless the statistics of every file say how many rows it has."""
    rows = 0
    for add in files:
        if not (match := re.search(r'"numRecords":\s*(\d+)', add.get("stats") or "")):
            return None
        rows += int(match[1]) - (add.get("deletionVector") or {}).get("cardinality", 0)
    return rows


@dataclass(frozen=True)
class Segment:
    """The files of the log that make up one version."""

    version: int
    checkpoint: Sequence[str]
    #: The versions after the checkpoint.
    commits: range


class TableVersion:
    """A table as one version of its log has it. The list of files is read when it is needed."""

    def __init__(
        self, store: Store, segment: Segment, earlier: "TableVersion | None" = None
    ) -> None:
        """With `earlier`, the segment holds only the commits since that version."""
        self.store, self.version, self._segment = store, segment.version, segment
        latest: dict[str, Json] = {}
        for kind, body in self._newest_first(("metaData", "protocol")):
            latest.setdefault(kind, body)
            if len(latest) == 2:
                break
        if earlier:
            latest = {"metaData": earlier.metadata, "protocol": earlier.protocol} | latest
            self.files = self._replayed_files(earlier.files)
            self.domains = earlier.domains | self._replayed_domains()
        if len(latest) < 2:
            raise _damaged(store, "it has no definition or no protocol")
        self.metadata: Json = latest["metaData"]
        self.protocol: Json = latest["protocol"]

    @classmethod
    def load(cls, store: Store, version: int | None = None) -> "TableVersion | None":
        """The latest version, or a given one. None if there is no table."""
        segment = find_segment(store, version)
        return cls(store, segment) if segment else None

    def latest(self) -> "TableVersion":
        """Only the commits since this version are read, where the log still has them."""
        if not (segment := find_segment(self.store)):
            raise BackendError("the table was dropped or moved meanwhile")
        if "files" in vars(self) and self.version + 1 in segment.commits:
            since = Segment(segment.version, (), range(self.version + 1, segment.version + 1))
            return TableVersion(self.store, since, self)
        return TableVersion(self.store, segment)

    @cached_property
    def fields(self) -> list[Json]:
        return list(msgspec.json.decode(self.metadata["schemaString"])["fields"])

    @property
    def settings(self) -> dict[str, str]:
        return self.metadata.get("configuration") or {}

    @cached_property
    def files(self) -> dict[FileKey, Json]:
        """Each `add` action that is in force."""
        return self._replayed_files({})

    @cached_property
    def domains(self) -> dict[str, Json]:
        return self._replayed_domains()

    def _replayed_files(self, earlier: dict[FileKey, Json]) -> dict[FileKey, Json]:
        latest: dict[FileKey, Json | None] = {}
        for kind, body in self._newest_first(("add", "remove")):
            latest.setdefault(file_key(body), body if kind == "add" else None)
        files = {**earlier, **dict(reversed(latest.items()))}
        return {key: add for key, add in files.items() if add}

    def _replayed_domains(self) -> dict[str, Json]:
        latest: dict[str, Json] = {}
        for _, body in self._newest_first(("domainMetadata",)):
            latest.setdefault(body["domain"], body)
        return latest

    def _newest_first(self, kinds: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
        commits = read_commits(self.store, self._segment.commits[::-1], kinds)
        keys = (f"{LOG}/{name}" for name in self._segment.checkpoint)
        checkpoints = (_checkpoint_actions(self.store, key, kinds) for key in keys)
        for kind, body in chain.from_iterable(chain(map(reversed, commits), checkpoints)):
            for name, expected in _REQUIRED[kind].items():
                if not (isinstance(body, dict) and isinstance(body.get(name), expected)):
                    raise _damaged(self.store, f"an action `{kind}` has no {name}")
            yield kind, body


def find_segment(store: Store, version: int | None = None) -> Segment | None:
    start = _last_checkpoint(store)
    # The pointer only saves listing a long log. It may be stale, or newer than the version.
    if start and (version is None or start <= version):
        names = [entry.name for entry in store.list(LOG, after=f"{start:020}").files]
        if (segment := _segment_among(names, version)) and segment.checkpoint:
            return segment
    names = [entry.name for entry in store.list(LOG).files]
    if not any(_COMMIT.fullmatch(name) or _CHECKPOINT.fullmatch(name) for name in names):
        return None
    if not (segment := _segment_among(names, version)):
        if version is not None:
            raise BackendError(f"version {version} is not in the table's log, or no longer is")
        raise _damaged(store, "a commit is missing")
    return segment


def _last_checkpoint(store: Store) -> int | None:
    stored = store.read(f"{LOG}/_last_checkpoint")
    try:
        return int(msgspec.json.decode(stored.content)["version"]) if stored else None
    except (ValueError, LookupError, TypeError):  # the protocol lets it be half written
        return None


def _segment_among(names: Iterable[str], version: int | None) -> Segment | None:
    """None if the names have a gap on the way to that version."""
    commits: set[int] = set()
    parts: dict[tuple[int, int, str], list[str]] = defaultdict(list)
    for name in names:
        if match := _COMMIT.fullmatch(name):
            commits.add(int(match[1]))
        elif match := _CHECKPOINT.fullmatch(name):
            parts[int(match[1]), int(match[2] or 1), (match[3] or "") + match[4]].append(name)
    checkpoints = {key[0]: files for key, files in parts.items() if len(files) == key[1]}
    if version is None:
        version = max([*commits, *checkpoints], default=0)
    start = max((number for number in checkpoints if number <= version), default=-1)
    needed = range(start + 1, version + 1)
    if not commits.issuperset(needed):
        return None
    return Segment(version, checkpoints.get(start, ()), needed)


def read_commits(
    store: Store, versions: Sequence[int], kinds: tuple[str, ...]
) -> Iterator[list[tuple[str, Json]]]:
    """The actions of these kinds, for each version in turn."""

    def read(version: int) -> list[tuple[str, Json]]:
        return _json_actions(store, commit_name(version), kinds)

    # The first few are often all that is wanted, and are not worth the threads.
    yield from map(read, versions[:_READS_IN_TURN])
    for start in range(_READS_IN_TURN, len(versions), _READS_AT_ONCE):
        yield from each(read, versions[start : start + _READS_AT_ONCE], _READS_AT_ONCE)


def _json_actions(store: Store, key: str, kinds: tuple[str, ...]) -> list[tuple[str, Json]]:
    if not (stored := store.read(key)):
        raise _damaged(store, f"{key} is gone")
    markers = re.compile("|".join(f'"{kind}"' for kind in kinds).encode())
    try:
        lines = stored.content.splitlines()
        if last := next((line for line in reversed(lines) if line.strip()), None):
            msgspec.json.decode(last)  # a file that was cut short must not pass for a whole one
        actions = (msgspec.json.decode(line) for line in lines if markers.search(line))
        return [(kind, action[kind]) for action in actions for kind in kinds if action.get(kind)]
    except (ValueError, AttributeError):
        raise _damaged(store, f"{key} is not JSON") from None


def _checkpoint_actions(
    store: Store, key: str, kinds: tuple[str, ...]
) -> Iterator[tuple[str, Json]]:
    if "add" in kinds:  # its `remove` actions are only tombstones
        kinds = ("add", "sidecar")
    if key.endswith(".json"):
        actions: Iterable[tuple[str, Json]] = _json_actions(store, key, kinds)
    else:
        from stevin.backends.lakehouse.delta.checkpoints import parquet_actions

        actions = parquet_actions(store, key, kinds)
    for kind, body in actions:
        if kind == "sidecar":
            name = unquote(body["path"]).rpartition("/")[2]
            yield from _checkpoint_actions(store, f"{LOG}/_sidecars/{name}", kinds)
        else:
            yield kind, body


def _damaged(store: Store, why: str) -> BackendError:
    return BackendError(f"the table's log cannot be read: {why}", place=Place(store.location))
