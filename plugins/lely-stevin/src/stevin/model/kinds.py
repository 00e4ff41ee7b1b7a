"""One row for each kind of object: all that the planner needs to know about a kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal[
    "catalog",
    "schema",
    "table",
    "view",
    "materialized_view",
    "metric_view",
    "streaming_table",
    "function",
    "volume",
]


@dataclass(frozen=True, kw_only=True)
class Traits:
    #: It holds other objects, and is dropped only when it is empty.
    is_container: bool = False
    #: A query can select from it. Such objects share one namespace, and carry our marks.
    has_rows: bool = False
    #: It may have the name of a table, so its key includes its kind.
    has_own_namespace: bool = False
    #: It is defined by a query, so it is dropped before the tables that it may read.
    reads_tables: bool = False
    #: A spec without a comment leaves the live one alone.
    keeps_comment: bool = False


KINDS: Mapping[Kind, Traits] = {
    "catalog": Traits(is_container=True, keeps_comment=True),
    "schema": Traits(is_container=True, keeps_comment=True),
    "table": Traits(has_rows=True),
    "view": Traits(has_rows=True, reads_tables=True),
    "materialized_view": Traits(has_rows=True, reads_tables=True),
    "metric_view": Traits(has_rows=True, reads_tables=True, keeps_comment=True),
    "streaming_table": Traits(has_rows=True, reads_tables=True, keeps_comment=True),
    "function": Traits(has_own_namespace=True),
    "volume": Traits(has_own_namespace=True, keeps_comment=True),
}


def in_words(kind: str) -> str:
    return kind.replace("_", " ")
