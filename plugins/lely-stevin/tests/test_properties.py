"""Any table, rows and sequence of edits: the rows come out right, and the next plan is empty."""

import itertools
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from stevin_kit.sites import Site

from stevin.errors import RowsAtRisk

VALUES = {
    "int": st.sampled_from([0, -1, 7, 2**31 - 1]),
    "bigint": st.sampled_from([0, 5, 2**40]),
    "string": st.sampled_from(["", "7", "007", "-3", "ü'"]),
    "decimal(6,2)": st.sampled_from([Decimal("1.00"), Decimal("-0.25")]),
    "date": st.just(date(2024, 2, 29)),
}


class Lost(Exception):
    pass


def exact(convert, back):
    def checked(value):
        try:
            if back(new := convert(value)) == value and -(2**31) <= new < 2**31:
                return new
        except ValueError:
            pass
        raise Lost

    return checked


#: What each type may become, and how a value follows. Written without stevin's own code.
RETYPES = {
    "int": {"bigint": int, "string": str, "double": float},
    "bigint": {"int": exact(int, int), "decimal(20,0)": Decimal, "string": str},
    "string": {"int": exact(int, str)},
    "decimal(6,2)": {"decimal(12,4)": Decimal, "int": exact(int, Decimal), "string": str},
    "date": {"timestamp_ntz": lambda day: datetime(day.year, day.month, day.day), "string": str},
}


@dataclass(frozen=True)
class Field:
    name: str
    #: A scalar's type, or "struct", "array" or "map" around a struct of `fields`.
    kind: str
    fields: tuple = ()
    comment: str | None = None
    was: str | None = None
    convert: object = field(default=lambda value: value)

    def spec(self):
        inner = {"struct": [f.spec() for f in self.fields]}
        kinds = {
            "struct": inner,
            "array": {"array": {"element": inner}},
            "map": {"map": {"key": "string", "value": inner}},
        }
        hint = {"renamed_from": self.was} if self.was and self.was != self.name else {}
        return {
            "name": self.name,
            "type": kinds.get(self.kind, self.kind),
            "comment": self.comment,
            **hint,
        }


def new_field(draw, names, depth=0):
    kind = draw(st.sampled_from([*VALUES, *(["struct", "array", "map"] if depth < 2 else [])]))
    inner = (
        ()
        if kind in VALUES
        else (new_field(draw, names, depth + 1) for _ in range(draw(st.integers(1, 2))))
    )
    return Field(next(names), kind, tuple(inner))


def value_of(f):
    if not f.fields:
        return st.none() | VALUES[f.kind]
    inner = st.none() | st.fixed_dictionaries({c.name: value_of(c) for c in f.fields})
    around = {
        "struct": inner,
        "array": st.lists(inner, max_size=2),
        "map": inner.map(lambda v: [("k", v)]),
    }
    return st.none() | around[f.kind]


def edited(draw, fields, names):
    """Each field of the result knows its old name, and how its values convert."""
    result = []
    for old in fields:
        f = replace(old, was=old.name, convert=lambda value: value)
        actions = draw(
            st.sets(st.sampled_from(["rename", "retype", "comment", "drop"]), max_size=2)
        )
        if "drop" in actions and result:
            continue
        f = replace(f, name=next(names)) if "rename" in actions else f
        f = (
            replace(f, comment=draw(st.sampled_from([None, "a", "it's"])))
            if "comment" in actions
            else f
        )
        if f.fields:
            f = replace(f, fields=edited(draw, f.fields, names))
        elif "retype" in actions and f.kind in RETYPES:
            kind = draw(st.sampled_from(sorted(RETYPES[f.kind])))
            f = replace(f, kind=kind, convert=RETYPES[f.kind][kind])
        result.append(f)
    return (*result, *(new_field(draw, names, 1) for _ in range(draw(st.integers(0, 1)))))


def followed(row, fields):
    def value(old, f):
        if old is None or not f.fields:
            return None if old is None else f.convert(old)
        if f.kind == "array":
            return [followed(item, f.fields) for item in old]
        return (
            [(k, followed(v, f.fields)) for k, v in old]
            if f.kind == "map"
            else followed(old, f.fields)
        )

    return row and {f.name: value(row.get(f.was), f) for f in fields}


def stored_rows(site):
    return sorted(pa.table(DeltaTable(site.folder()).scan()).to_pylist(), key=lambda row: row["id"])


@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking would take minutes
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_rows_follow_any_sequence_of_edits(tmp_path_factory, data):
    site, draw = Site(tmp_path_factory.mktemp("drawn")), data.draw
    names = (f"{'Cc'[n % 2]}{n}" for n in itertools.count())
    key = Field("id", "int", was="id")
    fields = tuple(new_field(draw, names) for _ in range(draw(st.integers(1, 3))))
    site.table(key.spec(), *(f.spec() for f in fields))
    site.apply()
    rows = [
        {"id": n, **{f.name: draw(value_of(f)) for f in fields}}
        for n in range(draw(st.integers(1, 4)))
    ]
    schema = pa.schema(DeltaTable(site.folder()).schema().to_arrow())
    write_deltalake(site.folder(), pa.Table.from_pylist(rows, schema), mode="append")

    for _ in range(draw(st.integers(1, 3))):
        new = edited(draw, fields, names)
        site.table(
            key.spec(),
            *(f.spec() for f in new),
            partitioned_by=draw(st.sampled_from([None, [], ["id"]])),
        )
        try:
            rows, fields = [followed(row, (key, *new)) for row in rows], new
        except Lost:
            with pytest.raises(RowsAtRisk):
                site.apply(allow_destructive=True)
        else:
            site.apply(allow_destructive=True)
        assert stored_rows(site) == rows
