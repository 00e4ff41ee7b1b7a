"""The actions in a Parquet checkpoint, in the form that a JSON commit has them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lely.toolkit.stores import Store
from stevin.backends.lakehouse.delta.parquet import parquet_file


def parquet_actions(store: Store, key: str, kinds: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    with parquet_file(store, key) as file:
        schema = file.schema_arrow
        for kind in (kind for kind in kinds if kind in schema.names):
            # The parsed fields repeat others, with the table's own types.
            fields = [field.name for field in schema.field(kind).type]
            columns = [f"{kind}.{name}" for name in fields if not name.endswith("_parsed")]
            if "stats_parsed" in fields:
                columns.append(f"{kind}.stats_parsed.numRecords")
            for batch in file.iter_batches(8192, columns=columns, use_threads=False):
                for body in batch.column(kind).drop_null().to_pylist(maps_as_pydicts="lossy"):
                    yield kind, _as_in_json(body)


def _as_in_json(body: dict[str, Any]) -> dict[str, Any]:
    if (parsed := body.pop("stats_parsed", None)) and not body.get("stats"):
        body["stats"] = msgspec.json.encode(parsed).decode()
    return {name: value for name, value in body.items() if value is not None}
