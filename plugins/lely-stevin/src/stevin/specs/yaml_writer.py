"""The model to a YAML spec."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any

import yaml

from stevin.model import relations as model
from stevin.model.relations import Relation
from stevin.model.types import NO_MASK, VOID, Array, Column, DataType, Identity, Map, Struct, walk
from stevin.specs.variables import escaped

Data = dict[str, Any]


@dataclass(frozen=True)
class Spelling:
    """Writes a catalog as the variable that stands for it, if there is one."""

    catalog: str = ""
    variable: str | None = None

    @classmethod
    def of(cls, name: str, variables: Mapping[str, str]) -> "Spelling":
        catalog = name.partition(".")[0]
        fitting = [key for key, value in variables.items() if value == catalog and key != "target"]
        return cls(catalog, min(fitting, key=lambda key: "catalog" not in key, default=None))

    def name(self, name: str) -> str:
        catalog, dot, rest = name.partition(".")
        if self.variable and catalog == self.catalog:
            return f"${{{self.variable}}}{dot}{escaped(rest)}"
        return escaped(name)

    def sql(self, text: str) -> str:
        """The catalog is replaced where it begins a name of three parts, outside any string."""
        if not self.variable:
            return escaped(text)
        part = r"\.(?:\w+|`[^`]+`)"
        string = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
        catalog = rf"(?<![\w.$-])(?<!\.`){re.escape(self.catalog)}(?=`?{part}{part})"
        variable = f"${{{self.variable}}}"
        return re.sub(f"({string})|{catalog}", lambda found: found[1] or variable, escaped(text))


def spec_data(it: Relation, spelling: Spelling) -> Data:
    """What a YAML spec says of the object, but for seeds and hooks."""
    data: Data = {it.kind: spelling.name(it.name), "comment": _text(it.comment)}
    former_names = [spelling.name(name) for name in it.former_names]
    data["renamed_from"] = _one_or_more(former_names)
    data |= {"owner": _text(it.owner), "location": _text(getattr(it, "location", None))}
    data |= {"tags": _labels(it.tags), "properties": _labels(getattr(it, "properties", {}))}
    match it:
        case model.View():
            data["definition" if it.kind == "metric_view" else "query"] = spelling.sql(it.query)
            data["column_names"] = _names(it.column_names or ())
            data["columns"] = [_column(column, spelling, typed=False) for column in it.columns]
            data["schema_binding"] = it.schema_binding
            data["default_catalog"] = it.default_catalog and spelling.name(it.default_catalog)
            data["default_schema"] = _text(it.default_schema)
        case model.Function():
            data |= _function(it, spelling)
        case model.Table():
            data["cluster_by"] = "auto" if it.cluster_auto else _names(it.cluster_by)
            data["partitioned_by"] = _names(it.partitioned_by or ())
            data["columns"] = [_column(c, spelling, _is_typed(it)) for c in it.columns]
            data["constraints"] = [_constraint(c, spelling) for c in it.constraints]
            data["constraints"] += [{"drop": name} for name in it.dropped_constraints]
            if it.row_filter and (function := spelling.name(it.row_filter.function)):
                data["row_filter"] = {
                    "function": function,
                    "columns": _names(it.row_filter.columns),
                }
    if isinstance(it, model.MaterializedView):
        data |= {"schedule": _text(it.schedule), "query": spelling.sql(it.query)}
    data["grants"] = [
        {"principal": escaped(who), "privileges": list(held)} for who, held in it.grants.items()
    ]
    data = _said(data)
    if isinstance(it, model.Table):
        data |= {"partitioned_by": []} if it.partitioned_by == () else {}
        data |= {"row_filter": None} if it.row_filter == model.NO_ROW_FILTER else {}
    if isinstance(it, model.View) and it.column_names == ():
        data["column_names"] = []
    return data


def _is_typed(table: model.Table) -> bool:
    return (
        table.has_column_list if isinstance(table, model.MaterializedView) else not table.governed
    )


def _function(function: model.Function, spelling: Spelling) -> Data:
    def entry(name: str, data_type: DataType, comment: str | None) -> Data:
        return _said({"name": escaped(name), "type": data_type.sql(), "comment": _text(comment)})

    data: Data = {"parameters": []}
    for parameter in function.parameters:
        data["parameters"].append(entry(parameter.name, parameter.type, parameter.comment))
        if parameter.default is not None:
            data["parameters"][-1]["default"] = _text(parameter.default) or None
    if function.returns_table:
        data["returns_table"] = [
            entry(c.name, c.type, c.comment) for c in function.returns.children
        ]
    elif function.returns != VOID:
        data["returns"] = function.returns.sql()
    traits = {"deterministic": function.deterministic, "data_access": function.data_access}
    return data | traits | {"body": spelling.sql(function.body)}


def _column(it: Column, spelling: Spelling, typed: bool) -> Data:
    data: Data = _field(it) if typed else {"name": escaped(it.name), "comment": _text(it.comment)}
    data |= {key: _text(getattr(it, key)) for key in ("using", "generated", "default")}
    if it.identity:
        how = "always" if it.identity.always else "by_default"
        whole = {"generated": how, "start": it.identity.start, "increment": it.identity.increment}
        data["identity"] = how if it.identity == Identity(it.identity.always) else whole
    if it.mask and (function := spelling.name(it.mask.function)):
        using = _names(it.mask.using_columns)
        data["mask"] = {"function": function, "using_columns": using} if using else function
    return _said(data | {"tags": _labels(it.tags)}) | ({"mask": None} if it.mask == NO_MASK else {})


def _field(it: Column) -> Data:
    return _said(
        {
            "name": escaped(it.name),
            "type": _type(it.type),
            "nullable": None if it.nullable else False,
            "comment": _text(it.comment),
            "renamed_from": _one_or_more(_names(it.former_names)),
        }
    )


def _type(kind: DataType) -> str | Data:
    if isinstance(kind, Struct):
        return {"struct": [_field(field) for field in kind.fields]}
    if isinstance(kind, Array | Map) and any(
        c.type.name == "struct" for _, c in walk(kind.children)
    ):
        return {kind.name: {child.name: _type(child.type) for child in kind.children}}
    return kind.text


def _constraint(it: model.Constraint, spelling: Spelling) -> Data:
    if isinstance(it, model.Check):
        return {"check": {"name": escaped(it.name), "expression": escaped(it.expression)}}
    key = _said({"name": escaped(it.name), "columns": _names(it.columns), "rely": it.rely})
    if isinstance(it, model.PrimaryKey):
        return {"primary_key": key | _said({"timeseries": _names(it.timeseries)})}
    if isinstance(it, model.UniqueKey):
        return {"unique": key}
    key["references"] = spelling.name(it.references)
    return {"foreign_key": key | {"referenced_columns": _names(it.referenced_columns)}}


def _text(text: str | None) -> str | None:
    return text and escaped(text)


def _names(names: tuple[str, ...]) -> list[str]:
    return list(map(escaped, names))


def _one_or_more(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _labels(labels: Mapping[str, str | None]) -> Data:
    return {key: _text(value) for key, value in labels.items()}


def _said(data: Data) -> Data:
    return {key: value for key, value in data.items() if value or value is False}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def yaml_text(data: Any, *, flow: bool = False, open_items: bool = False) -> str:
    """One line with `flow`. Otherwise each innermost collection is, but for `open_items`."""
    dumper = _Dumper(StringIO(), sort_keys=False)
    dumper.default_flow_style = flow or None  # type: ignore[assignment]
    node: Any = dumper.represent_data(data)
    node.flow_style = flow
    for item in node.value if open_items else ():
        item.flow_style = False
    text: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True, width=-1)
    return text
