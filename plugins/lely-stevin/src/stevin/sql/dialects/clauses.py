"""The pieces of SQL that are the same in every dialect."""

from collections.abc import Iterable, Mapping, Sequence

from stevin.model.relations import Check, Constraint, PrimaryKey, RowFilter, UniqueKey
from stevin.model.sqltext import dotted, full_name, literal, name_list, quote
from stevin.model.types import Column, Mask, folded
from stevin.sql.conversions import cast


def column_sql(column: Column, parent: tuple[str, ...] = ()) -> str:
    identity = column.identity
    return joined(
        f"{dotted((*parent, column.name))} {column.type.sql()}",
        None if column.nullable else "NOT NULL",
        column.generated and f"GENERATED ALWAYS AS ({column.generated})",
        identity
        and f"GENERATED {'ALWAYS' if identity.always else 'BY DEFAULT'} AS IDENTITY "
        f"(START WITH {identity.start} INCREMENT BY {identity.increment})",
        column.default and f"DEFAULT {column.default}",
        text_clause("COMMENT", column.comment),
        column.mask and mask_sql(column.mask),
    )


def constraint_sql(constraint: Constraint) -> str:
    head = f"CONSTRAINT {quote(constraint.name)}"
    if isinstance(constraint, Check):
        return f"{head} CHECK ({constraint.expression})"
    if isinstance(constraint, PrimaryKey):
        marked = folded(constraint.timeseries)
        parts = (joined(quote(c), c.lower() in marked and "TIMESERIES") for c in constraint.columns)
        key = f"PRIMARY KEY ({', '.join(parts)})"
    elif isinstance(constraint, UniqueKey):
        key = f"UNIQUE {name_list(constraint.columns)}"
    else:
        target = f"{full_name(constraint.references)} {name_list(constraint.referenced_columns)}"
        key = f"FOREIGN KEY {name_list(constraint.columns)} REFERENCES {target}"
    return joined(head, key, "RELY" if constraint.rely else None)


def mask_sql(mask: Mask) -> str:
    using = f"USING COLUMNS {name_list(mask.using_columns)}" if mask.using_columns else None
    return joined(f"MASK {full_name(mask.function)}", using)


def row_filter_sql(row_filter: RowFilter) -> str:
    return f"ROW FILTER {full_name(row_filter.function)} ON {name_list(row_filter.columns)}"


def clustering(keys: tuple[str, ...], auto: bool, dotted_names: Iterable[str]) -> str | None:
    """A key with a dot is a field of a struct, unless it is one of the `dotted_names`."""
    if auto:
        return "CLUSTER BY AUTO"
    whole = folded(dotted_names)
    paths = (quote(key) if key.lower() in whole else dotted(key.split(".")) for key in keys)
    return f"CLUSTER BY ({', '.join(paths)})" if keys else None


def properties_clause(values: Mapping[str, str | None]) -> str | None:
    return f"TBLPROPERTIES {pairs(values)}" if values else None


def pairs(values: Mapping[str, str | None]) -> str:
    return f"({', '.join(f'{literal(key)} = {literal(value)}' for key, value in values.items())})"


def literals(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts))})"


def text_clause(keyword: str, text: str | None) -> str | None:
    return f"{keyword} {literal(text)}" if text else None


def joined(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)


def seed_values(columns: Sequence[Column], row: Sequence[str | None]) -> list[str]:
    return [cast(literal(cell), column.type) for column, cell in zip(columns, row, strict=True)]


def counting(table: str, conditions: Iterable[str]) -> str:
    """One scan that counts the rows that meet each condition."""
    counts = ", ".join(f"count_if({c}) AS n{at}" for at, c in enumerate(conditions))
    return f"SELECT {counts} FROM {full_name(table)}"


def finding(table: str, condition: str) -> str:
    return f"SELECT * FROM {full_name(table)} WHERE {condition}"
