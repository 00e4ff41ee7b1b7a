"""Delta tables as other writers leave them: through deltalake, or a log written out here."""

import json
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError


def field(name, kind, **metadata):
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


def logged_table(folder, fields, files=(), *, features=None, partitions=(), **settings):
    """Each file is its path as the log spells it, an Arrow table, and its partition values."""
    protocol = {"minReaderVersion": 1, "minWriterVersion": 2}
    if features is not None:
        for_readers = [name for name in features if name.startswith(("variant", "type", "future"))]
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": for_readers, "writerFeatures": features}
    metadata = {
        "id": "00000000-0000-4000-8000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": list(partitions),
        "configuration": {f"delta.{key}": value for key, value in settings.items()},
        "createdTime": 1,
    }
    actions = [{"protocol": protocol}, {"metaData": metadata}]
    for path, rows, values in files:
        file = folder / unquote(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, file)
        add = {"path": path, "partitionValues": values, "size": file.stat().st_size}
        actions.append({"add": add | {"modificationTime": 1, "dataChange": True}})
    (folder / "_delta_log").mkdir(parents=True)
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    (folder / "_delta_log" / f"{0:020}.json").write_text(lines)


def commits(folder):
    """Each commit's actions, oldest first."""
    files = sorted((folder / "_delta_log").glob("*.json"))
    return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]


def actions(folder, kind):
    return [action[kind] for commit in commits(folder) for action in commit if kind in action]


def orphans(folder):
    """The data files that no commit lists."""
    listed = {unquote(a["path"]) for a in (*actions(folder, "add"), *actions(folder, "cdc"))}
    return {str(file.relative_to(folder)) for file in folder.rglob("*.parquet")} - listed


def append(place, options=None, **columns):
    """The columns that the table has now get these values, or NULL."""
    table = DeltaTable(place, storage_options=options)
    schema, size = pa.schema(table.schema().to_arrow()), len(next(iter(columns.values())))
    arrays = [pa.array(columns.get(f.name, [None] * size)).cast(f.type) for f in schema]
    write_deltalake(table, pa.table(arrays, schema=schema), mode="append")


@contextmanager
def appending(place, seconds, options=None):
    """A job that appends a row of `id` and `v` again and again. Yields the IDs that it wrote."""
    written, ended = [], threading.Event()

    def job():
        while not ended.wait(seconds):
            number = 1_000_000 + len(written)
            try:
                append(place, options, id=[number], v=[number])
            except DeltaError:  # the definition changed under it, as with any ALTER
                continue
            written.append(number)

    thread = threading.Thread(target=job)
    thread.start()
    try:
        yield written
    finally:
        ended.set()
        thread.join()
