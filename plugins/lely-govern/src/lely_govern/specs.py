"""Claims to stevin's specs, and stevin's steps back to claims."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lely_govern.claims import Claim
from stevin.model import (
    NO_MASK,
    Catalog,
    Column,
    Function,
    Mask,
    Parameter,
    Relation,
    Schema,
    Step,
    Table,
    View,
    parse_type,
)
from stevin.model import operations as op
from stevin.model.types import VOID, find


def to_specs(
    made: Iterable[Claim], removed: Iterable[Claim], views: Sequence[str]
) -> list[Relation]:
    """One spec for each object. It says these claims, and leaves all else as it is."""
    by_object: dict[tuple[str, bool], list[tuple[Claim, bool]]] = defaultdict(list)
    for claims, holds in ((made, True), (removed, False)):
        for claim in claims:
            by_object[claim.name, claim.kind == "function"].append((claim, holds))
    view_names = set(views)
    return [_spec(name, entries, name in view_names) for (name, _), entries in by_object.items()]


def _spec(name: str, entries: list[tuple[Claim, bool]], is_view: bool) -> Relation:
    privileges: dict[str, dict[str, bool]] = defaultdict(dict)
    tags: dict[str, dict[str, str | None]] = defaultdict(dict)
    masks: dict[str, Mask] = {}
    own: dict[str, Any] = {"name": name, "privileges": privileges}
    for claim, holds in entries:
        match claim.kind:
            case "grant":
                privileges[claim.part][claim.what] = holds
            case "classification":
                tags[claim.part][claim.what] = claim.value if holds else None
            case "column_mask":
                masks[claim.part] = Mask(claim.value) if holds else NO_MASK
            case "function":
                kind = parse_type(claim.part)
                return Function(
                    name=name,
                    parameters=(Parameter("value", kind),),
                    returns=kind,
                    body=claim.value,
                    absent=not holds,
                )
            case _:
                own |= {"location": claim.value or None, "absent": not holds}
    if name.count(".") < 2:
        return Schema(**own) if "." in name else Catalog(**own)
    columns = (
        Column(column, VOID, tags=tags[column], mask=masks.get(column))
        for column in sorted({*tags, *masks})
    )
    if is_view:
        return View(query="", columns=tuple(columns), governed=True, **own)
    return Table(columns=tuple(columns), governed=True, **own)


def keys_of(step: Step) -> Iterator[str]:
    """The keys of the claims that a step makes true, or takes back."""
    name = step.table
    match step.operation:
        case op.Grant(who, privileges) | op.Revoke(who, privileges):
            yield from (Claim("grant", name, who, privilege).key for privilege in privileges)
        case op.SetTags(str(column), tags) | op.UnsetTags(str(column), tags):
            yield from (Claim("classification", name, column.lower(), tag).key for tag in tags)
        case op.SetMask(column, _):
            yield Claim("column_mask", name, column.lower()).key
        case _:
            yield f"{step.kind}:{name}"


def by_key(steps: Iterable[Step]) -> Mapping[str, Step]:
    return {key: step for step in steps for key in keys_of(step)}


def value_in(relation: Relation | None, claim: Claim) -> str | None:
    """What an object or a spec has in the place of a claim's value; None for nothing."""
    if isinstance(relation, Function):
        return relation.body
    if claim.kind == "grant":
        return "" if relation and claim.what in relation.grants.get(claim.part, ()) else None
    if not isinstance(relation, Table | View):
        return (relation.location or "") if isinstance(relation, Catalog | Schema) else None
    if not (column := find(relation.columns, (claim.part,))):
        return None
    if claim.kind == "classification":
        return column.tags.get(claim.what)
    return column.mask.function if column.mask else None


def object_key(claim: Claim) -> str:
    """stevin's key for the object that a claim is about."""
    return claim.key if claim.kind == "function" else claim.name


def governs(spec: Relation | None, claim: Claim) -> bool:
    """Whether a spec has its own say about the same thing."""
    if spec is None or claim.kind in ("catalog", "schema", "function"):
        return spec is not None
    if claim.kind == "grant":
        named = claim.part in spec.grants or claim.what in spec.privileges.get(claim.part, ())
        return named or spec.grants_complete
    column = find(spec.columns, (claim.part,)) if isinstance(spec, Table | View) else None
    return bool(column and (claim.what in column.tags if claim.what else column.mask))
