"""Opening a Parquet file in a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from lely.toolkit.stores import Store
from stevin.errors import BackendError


@contextmanager
def parquet_file(store: Store, key: str) -> Iterator[Any]:
    try:
        with store.open(key) as source:
            # Microseconds, because nanoseconds cannot hold a time before 1677 or after 2262.
            yield pq.ParquetFile(
                source,
                coerce_int96_timestamp_unit="us",
                arrow_extensions_enabled=False,
                pre_buffer=False,
            )
    except (pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise BackendError(f"the file {key} cannot be read: {reason}") from None
