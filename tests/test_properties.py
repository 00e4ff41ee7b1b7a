"""Seeded properties of the parsers and the masker."""

import json
import re

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lely.errors import LelyError, Place
from lely.project import references
from lely.toolkit import commands, documents, text

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
scalars = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(max_size=12)
data = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=15,
)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map("".join)


@seeded
@given(data, st.booleans())
def test_yaml_reads_back_what_pyyaml_wrote(value, flow):
    assert documents.parse_yaml(yaml.safe_dump(value, default_flow_style=flow), "f").plain == value


@seeded
@given(soup(*"[]{}:,-?|>'\"\n\t #!%=", "&a ", "*a", "<<: ", "a: ", "0x_", "1:2", "!!int ", "---\n"))
def test_any_yaml_is_read_or_is_a_located_error(source):
    try:
        place = documents.parse_yaml(source, "f").place
    except LelyError as error:
        place = error.problems[0].place
    assert place.file == "f"


@seeded
@given(soup("$", "{", "}", "${", "steps.a.b", "env.X", ".", " "))
def test_doubling_the_dollar_keeps_any_text(literal):
    node = documents.node_of(literal.replace("${", "$${"), Place("f"))
    assert "".join(references.parse(node)) == literal


@seeded
@given(soup(":", "::", "#", "##", "[", "vso", " ", "\n", "\r", "\x85", "\u2028", "a"))
def test_no_text_stays_a_workflow_command(forged):
    shown = text.defuse(text.visible(forged))
    assert not re.search(r"##(vso)?\[", shown)
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    encoded = text.defuse_json(json.dumps(forged))
    assert (json.loads(encoded), text.defuse(encoded)) == (forged, encoded)


@seeded
@given(soup("\\", "u", "d", "\\ud", "\udc80", "\U0001f600", "§", "\0", "##[", '"'))
def test_json_keeps_any_text(value):
    assert json.loads(commands.to_json({value: [value]})) == {value: [value]}
