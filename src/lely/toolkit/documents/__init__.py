"""YAML and TOML to located nodes, nodes to typed values, and the JSON Schema of those types."""

from lely.toolkit.documents.annotations import Field, Record, register, shape_of
from lely.toolkit.documents.nodes import Node, node_of
from lely.toolkit.documents.parsing import load_yaml, parse_toml, parse_yaml
from lely.toolkit.documents.shapes import (
    Anything,
    Boolean,
    Choice,
    Integer,
    ListOf,
    Located,
    MapOf,
    Number,
    OneOf,
    Reader,
    SchemaWriter,
    Shape,
    Text,
    read,
)

__all__ = [
    "Anything",
    "Boolean",
    "Choice",
    "Field",
    "Integer",
    "ListOf",
    "Located",
    "MapOf",
    "Node",
    "Number",
    "OneOf",
    "Reader",
    "Record",
    "SchemaWriter",
    "Shape",
    "Text",
    "load_yaml",
    "node_of",
    "parse_toml",
    "parse_yaml",
    "read",
    "register",
    "shape_of",
]
