"""Which live object a spec with `renamed_from` stands for, and when that cannot be told."""

from collections.abc import Iterator

from lely.toolkit.text import some
from stevin.model.relations import Relation, Table
from stevin.model.state import Facts, Snapshot
from stevin.model.types import Columns, by_name, counterpart, walk


def former_selves(spec: Relation, snapshot: Snapshot) -> list[str]:
    """Those of its former names that the target has. Once it has the new one, they are others."""
    return [] if spec.key in snapshot else [name for name in spec.former_names if name in snapshot]


def refusal(spec: Relation, live: Relation, facts: Facts, snapshot: Snapshot) -> str | None:
    if len(names := former_selves(spec, snapshot)) > 1:
        return _two_candidates(names, spec.name)
    if isinstance(spec, Table) and isinstance(live, Table):
        for why in _ambiguous_columns(spec.columns, live.columns):
            return why
    if live.ref.parent == spec.ref.parent:
        return None
    if spec.kind != "table":
        return (
            f"a {spec.kind} cannot move to another schema. Take `renamed_from` out, and give "
            f"{live.name} a spec with `absent: true`."
        )
    if live.name.partition(".")[0] != spec.name.partition(".")[0]:
        return (
            "a table cannot move to another catalog. Take `renamed_from` out and apply, copy the "
            f"rows with INSERT INTO {spec.name} BY NAME SELECT * FROM {live.name}, and then give "
            f"{live.name} a spec with `absent: true`."
        )
    if facts.policies_unread or any(policy.level == "schema" for policy in facts.policies):
        return (
            f"a policy on {live.ref.parent} may protect it, and would not follow it. Put the "
            f"policy on {spec.ref.parent} too, and move it with ALTER TABLE … RENAME TO by hand."
        )
    return None


def _ambiguous_columns(wanted: Columns, live: Columns) -> Iterator[str]:
    there = by_name(live)
    for column in wanted:
        names = [name for name in column.former_names if name.lower() in there]
        if len(names) > 1 and column.name.lower() not in there:
            yield _two_candidates(names, column.name)
        if column.type.children and (old := counterpart(column, there)):
            yield from _ambiguous_columns(column.type.children, old.type.children)


def _two_candidates(names: list[str], new: str) -> str:
    return (
        f"{some(names)} are there, and only one can become {new}. "
        "Leave only that one in `renamed_from`."
    )


def spent_hints(spec: Relation, live: Relation | None) -> Iterator[str]:
    if live and spec.renamed_from and live.name == spec.name:
        yield f"`renamed_from: {', '.join(spec.former_names)}` is done here"
    if isinstance(spec, Table) and isinstance(live, Table):
        hinted = [(path, column) for path, column in walk(spec.columns) if column.renamed_from]
        there = {path for path, _ in walk(live.columns)} if hinted else set()
        for path, column in hinted:
            if path in there:
                yield f"`renamed_from: {', '.join(column.former_names)}` is done here"
