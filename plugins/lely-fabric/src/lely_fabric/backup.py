"""Saves what a run is about to overwrite or delete, as a zip file beside the state."""

import io
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from lely.toolkit.stores import Store
from lely.toolkit.threads import each
from lely_fabric import parts
from lely_fabric.model import Record, SourceItem, Verdict, history
from lely_fabric.secrets import without_secrets
from lely_fabric.service import WORKERS
from lely_fabric.workspace import Workspace


def save_copies(
    verdicts: Sequence[Verdict],
    source: Mapping[str, SourceItem],
    records: Mapping[str, Record],
    workspace: Workspace,
    store: Store,
) -> str:
    """The items as they are now, in the Git format. Returns where they are."""

    def files_of(verdict: Verdict) -> list[tuple[str, bytes]]:
        versions: list[Record | SourceItem] = [*history(records.get(verdict.recorded_as or ""))]
        item = source.get(verdict.key)
        if item:
            versions.append(item)
        return list(_files(workspace, str(verdict.id), item.parts if item else {}, versions))

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for files in each(files_of, verdicts, WORKERS):
            for path, content in files:
                writer.writestr(path, content)
    key = f"overwritten/{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.urandom(3).hex()}.zip"
    store.write(key, archive.getvalue())
    return f"{store.location}/{key}"


def _files(
    workspace: Workspace, item_id: str, like: parts.Parts, versions: Sequence[Record | SourceItem]
) -> Iterator[tuple[str, bytes]]:
    live = workspace.with_definition(workspace.items[item_id], like)
    private = {path for version in versions for path in version.private}
    lines = {line for version in versions for line in version.secret_lines}
    definition = dict(live.parts or {})
    # The secrets' lines were taken from the normal form, in which JSON has one value on a line.
    definition |= parts.normal({path: definition[path] for path in private & definition.keys()})
    definition = parts.edited(
        definition, lambda path, text: without_secrets(text, lines if path in private else ())
    )
    metadata = {"type": live.type, "displayName": live.name, "description": live.description}
    definition.setdefault(parts.PLATFORM, parts.json_text({"metadata": metadata}).encode())
    directory = f"{live.folder}/{live.key.replace('/', '_')}".lstrip("/")
    for path, content in definition.items():
        yield f"{directory}/{path}", content
