"""The back ends, one row for each. A back end's code is imported only when it is opened."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stevin.backends.protocol import Backend
from stevin.specs.project import Target

if TYPE_CHECKING:
    from lely.databricks import Connection


@dataclass(frozen=True)
class Caller:
    """What a run brings to any target."""

    #: The project's folder. Plans name a local lakehouse from it, so that they fit any checkout.
    root: Path | None = None
    env: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    #: Without one, the Databricks back end signs in as the Databricks SDK would.
    connection: "Connection | None" = None
    parallel: int = 8


@dataclass(frozen=True)
class BackendKind:
    #: The key of a target that chooses this back end.
    key: str
    #: Follows "the target is".
    label: str
    open: Callable[[Target, Caller], Backend]
    #: Whether it is in a Databricks workspace, which the run must be signed in to.
    needs_workspace: bool = False


def _open_lakehouse(target: Target, caller: Caller) -> Backend:
    from lely.toolkit.stores import Folder, is_url, store_at
    from stevin.backends.lakehouse.backend import LakehouseBackend

    assert target.lakehouse
    if is_url(str(target.lakehouse)):
        return LakehouseBackend(store_at(str(target.lakehouse), Path()), caller.parallel)
    folder = Path(target.lakehouse).absolute()
    shown = os.path.relpath(folder, caller.root) if caller.root else None
    return LakehouseBackend(Folder(folder), caller.parallel, shown=shown)


def _open_spark(target: Target, caller: Caller) -> Backend:
    from stevin.backends.spark.address import Address
    from stevin.backends.spark.backend import SparkBackend

    assert target.spark
    return SparkBackend(
        Address.parse(target.spark, caller.env), target.history_schema, caller.parallel
    )


def _open_databricks(target: Target, caller: Caller) -> Backend:
    from stevin.backends.databricks.connecting import open_warehouse

    return open_warehouse(target, caller.connection, caller.env, caller.parallel)


LAKEHOUSE = BackendKind("lakehouse", "a lakehouse", _open_lakehouse)
SPARK = BackendKind("spark", "on Spark", _open_spark)
DATABRICKS = BackendKind("warehouse_id", "on Databricks", _open_databricks, needs_workspace=True)
BACKENDS = (LAKEHOUSE, SPARK, DATABRICKS)


def kind_of(target: Target) -> BackendKind:
    """A target with none of the keys is on Databricks, where the environment names a warehouse."""
    return next((kind for kind in BACKENDS if getattr(target, kind.key)), DATABRICKS)


def open_backend(target: Target, caller: Caller) -> Backend:
    return kind_of(target).open(target, caller)
