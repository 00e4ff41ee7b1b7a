"""Puts masks into the linked step's specs, so that a classified column never exists without one.

stevin then makes the mask's function first, and has the mask in the statement that creates the
table or adds the column. No kill, failure or left-out step can come between the two.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lely_govern import live_objects
from lely_govern.claims import Claim
from lely_govern.declared import Declared
from lely_govern.patterns import Tree
from lely_govern.specs import to_specs
from stevin import api
from stevin.model import NO_MASK, Column, Function, Mask, Relation, Snapshot, Table
from stevin.model.sqltext import same_query
from stevin.model.types import by_name


def with_masks(
    declared: Declared, step: str, specs: Sequence[Relation], backend: api.Backend
) -> api.Overlaid:
    """`step` is the name of the govern step."""
    tables = _tables_in_reach(declared, specs)
    if not tables:
        return api.Overlaid(specs)
    schemas = {table.ref.parent for table in tables.values()}
    schemas |= {name.rpartition(".")[0] for name in declared.foreign_functions}
    live = backend.survey([*tables.values(), *map(live_objects.functions_in, sorted(schemas))])
    names = {name for table in tables.values() for name in (table.name, *table.former_names)}
    ours = live_objects.with_columns({key: live[key] for key in names & live.keys()}, backend)
    later = live_objects.after(list(tables.values()), ours, needs_catalogs=True)
    later = {key: later[key] for key in tables.keys() & later.keys()}

    compiled, columns = declared.marks(later), live_objects.columns_of(later)
    problems = {gap.table: str(gap) for gap in compiled.gaps if gap.table}
    functions = _Functions(compiled.claims, specs, live)
    masked: dict[str, list[Column]] = defaultdict(list)
    # A mask is part of a materialized view's CREATE only in a full list of its columns.
    untyped = {name for name, spec in tables.items() if live_objects.lists_no_types(spec)}
    with_masks_wanted = {c.name for c in compiled.claims.values() if c.kind == "column_mask"}
    for name in untyped:
        is_new = not live_objects.keeps_query(
            tables[name], ours[name].relation if name in ours else None
        )
        if is_new and (name in with_masks_wanted or live_objects.lacks_columns(later[name])):
            problems[name] = "its spec must list every column, with its type"
    for claim in compiled.claims.values():
        if claim.kind != "column_mask" or claim.name in untyped:
            continue
        column, mask = columns[(*claim.name.split("."), claim.part)], Mask(claim.value)
        in_spec = by_name(tables[claim.name].columns).get(claim.part)
        if in_spec and in_spec.mask == NO_MASK:
            problems[claim.name] = f"{column.name} is classified, and its spec says `mask: null`"
        elif (in_spec and in_spec.mask) or column.mask not in (None, mask):
            pass  # it has another mask, which only the govern step replaces, with consent
        elif not column.mask and (problem := functions.provide(claim.value)):
            problems[claim.name] = problem
        else:
            # Also where the mask is set already, so that the spec is the same after a stop.
            masked[claim.name].append(replace(column, mask=mask))

    overlaid = [
        _with_masks_on(spec, masked[spec.key])
        if isinstance(spec, Table) and spec.key in masked
        else spec
        for spec in specs
    ]
    refusals = {
        table: f"it would have a column without the mask that the step '{step}' asks for: {problem}"
        for table, problem in problems.items()
    }
    return api.Overlaid([*overlaid, *to_specs(functions.to_make.values(), (), ())], refusals)


def _tables_in_reach(declared: Declared, specs: Sequence[Relation]) -> dict[str, Table]:
    """The specs of the tables that a masking pattern takes in, whatever their columns."""
    tables = {spec.key: spec for spec in specs if isinstance(spec, Table) and not spec.absent}
    tree = Tree.with_parents(name.split(".") for name in tables)
    patterns = {marking.pattern.parts[:3] for marking in declared.markings if marking.rule}
    names = {".".join(path) for parts in patterns for path in tree.matching(parts)}
    return {name: tables[name] for name in sorted(names)}


def _with_masks_on(spec: Table, masked: Sequence[Column]) -> Table:
    """A column that the spec does not list, and that stays, is added to it as it is."""
    unlisted = by_name(tuple(masked))
    listed = [
        replace(column, mask=own.mask)
        if (own := unlisted.pop(column.name.lower(), None))
        else column
        for column in spec.columns
    ]
    return replace(spec, columns=(*listed, *(replace(own, tags={}) for own in unlisted.values())))


class _Functions:
    def __init__(
        self, claims: Mapping[str, Claim], specs: Sequence[Relation], live: Snapshot
    ) -> None:
        self._claims, self._live = claims, live
        self._specs = {spec.key: spec for spec in specs if not spec.absent}
        self.to_make: dict[str, Claim] = {}

    def provide(self, name: str) -> str | None:
        """See to it that the function will be there, or say why it cannot be."""
        key = f"function:{name}"
        claim, live = self._claims.get(key), self._live.get(key)
        existing = self._specs.get(key) or (live.relation if live else None)
        if not isinstance(existing, Function):
            if not claim:
                return f"there is no function {name}"
            self.to_make[key] = claim
        elif claim and not same_query(existing.body, claim.value):
            return (
                f"the function {name} is not yet as its masking rule says. "
                "Apply the change to the rule first, and then the change to this table."
            )
        return None
