"""YAML and TOML to located nodes, nodes to typed values, and the JSON Schema of those types."""

from lely.toolkit.documents.annotations import Field, Record, register, shape_of
from lely.toolkit.documents.nodes import Node, node_of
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
from lely.toolkit.documents.toml import parse_toml
from lely.toolkit.documents.yaml import load_yaml, parse_yaml, parse_yaml_documents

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
    "parse_yaml_documents",
    "read",
    "register",
    "shape_of",
]
