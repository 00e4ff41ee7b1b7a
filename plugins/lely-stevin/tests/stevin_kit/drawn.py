"""Drawn tables, with names and texts that are awkward in YAML and SQL."""

from hypothesis import Phase, settings
from hypothesis import strategies as st

from stevin.model import Array, Column, Map, Struct, Table, parse_type

quick = settings(
    max_examples=40, deadline=None, phases=[Phase.generate], derandomize=True, database=None
)
TEXT = st.sampled_from(["${catalog}", "$${x}", "main.s.t", "null", "1.10", "a: b #c", " x\n\ny\n"])
TEXT |= st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
NAMES = st.sampled_from(["id", "Naam", "no", "é", "a-b", "1st", "select", "x`y", "${v}", "it's"])
SCALARS = st.sampled_from(["int", "string", "decimal(9,3)", "varchar(4)", "timestamp_ntz"])


def fields(types):
    one = st.builds(Column, NAMES, types, st.booleans(), st.none() | TEXT)
    return st.lists(one, min_size=1, max_size=3, unique_by=lambda it: it.name).map(tuple)


TYPES = st.recursive(
    SCALARS.map(parse_type),
    lambda inner: (
        inner.map(Array)
        | inner.map(lambda it: Map(parse_type("string"), it))
        | fields(inner).map(Struct)
    ),
    max_leaves=4,
)
LABELS = st.dictionaries(st.sampled_from(["team", "on", "a b", "${k}"]), TEXT, max_size=2)
TABLES = st.builds(
    lambda **parts: Table(name="main.s.t", **parts),
    columns=fields(TYPES),
    comment=st.none() | TEXT,
    tags=LABELS,
    properties=LABELS,
    grants=st.dictionaries(
        st.sampled_from(["a", "b c"]), st.sampled_from([("SELECT",), ("MODIFY",)])
    ),
)
