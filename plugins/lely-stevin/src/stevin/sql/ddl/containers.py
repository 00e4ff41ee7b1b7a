"""CREATE CATALOG, SCHEMA and VOLUME, after the name."""

from stevin.model import relations as model
from stevin.model.sqltext import Cursor
from stevin.sql.ddl.clauses import read_options


def read_catalog(cursor: Cursor, name: str) -> model.Catalog:
    return model.Catalog(name=name, **read_options(cursor, "comment", "location"))


def read_schema(cursor: Cursor, name: str) -> model.Schema:
    return model.Schema(name=name, **read_options(cursor, "comment", "location"))


def read_volume(cursor: Cursor, name: str) -> model.Volume:
    return model.Volume(name=name, **read_options(cursor, "comment", "location"))
