"""Who else owns an object: the project file says so, or a dbt manifest, or a bundle."""

from collections.abc import Iterator, Mapping
from itertools import product

from stevin.model.relations import Relation, Table
from stevin.specs.lint import Finding


def owner_of(key: str, owners: Mapping[str, str]) -> str | None:
    """In the name of a table, `*` stands for a whole part. The more exact name wins."""
    if not owners or ":" in key or key.count(".") < 2:
        return owners.get(key)
    patterns = map(".".join, product(*((part, "*") for part in key.split("."))))
    return next((owners[pattern] for pattern in patterns if pattern in owners), None)


def trespasses(spec: Relation, owners: Mapping[str, str]) -> Iterator[Finding]:
    owner, governed = owner_of(spec.key, owners), isinstance(spec, Table) and spec.governed
    if spec.kind not in ("table", "view") and getattr(spec, "governed", False):
        return  # its kind says that another tool makes it, and a refresh keeps what is set on it
    if owner and (owner.lower() == "dbt" or not governed):
        hint = "Take its spec away."
        if owner.lower() == "dbt":
            hint = "dbt makes it anew in each run, so put its tags and grants in dbt's config."
        elif isinstance(spec, Table):
            hint = "Without types, a spec can still say its comments, tags, masks and grants."
        yield Finding((spec.kind,), f"{spec.name} belongs to {owner}", hint)
    elif governed and not owner:
        problem = "no column has a type, so the table must be dlt's or in `owned_elsewhere`"
        yield Finding(("table",), problem, is_error=False)
    for former in spec.former_names:
        if owner := owner_of(former, owners):
            yield Finding(("renamed_from",), f"{former} belongs to {owner}")
