"""A plan: the changes to each object, and the steps that make them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from msgspec.structs import replace

from stevin import __version__
from stevin.model.operations import Operation, Rewrite
from stevin.model.relations import Kind, Ref, Relation, Table
from stevin.model.state import Facts
from stevin.model.types import Frozen

Risk: TypeAlias = Literal["meta", "feature", "rewrite", "destructive"]
RISKS: tuple[Risk, ...] = get_args(Risk)
Aspect: TypeAlias = Literal[
    "comments", "grants", "masks", "owner", "properties", "row_filters", "tags", "policies"
]


@dataclass(frozen=True)
class Abilities:
    """How a back end differs from Databricks, whose values are the defaults."""

    widens_in_place: bool = True
    #: Whether a table feature has to be switched on in a step of its own. Column mapping has.
    asks_for_features: bool = True
    #: Whether NOT NULL, keys, comments and generated columns outlive a rewrite by themselves.
    rewrite_keeps_definition: bool = False
    #: Whether a query sees masked values and filtered rows.
    enforces_policies: bool = True
    needs_catalogs: bool = True
    #: Why an operation cannot be carried out on this table, if it cannot. It does no I/O.
    objection: Callable[[Table, Operation], str | None] = lambda table, operation: None


class Settings(Frozen, frozen=True):
    """What a plan depends on besides the specs and the target's state."""

    #: Marks the tables as this project's.
    project: str | None = None
    #: The schemas in which a managed table without a spec is dropped.
    strict: tuple[str, ...] = ()
    not_managed: tuple[Aspect, ...] = ()
    check_order: bool = False
    clone: bool = False
    #: By key or pattern: who else owns it. It is neither made nor dropped.
    owners: Mapping[str, str] = {}


class Change(Frozen, frozen=True):
    kind: str
    path: str = ""
    before: Any = None
    after: Any = None


class Guard(Frozen, frozen=True):
    """No row may meet the condition, which reads the table as it is before the plan."""

    condition: str
    #: What is wrong with such rows: it follows "3 rows".
    problem: str
    way_out: str
    #: Whether consent lets it happen. It is then counted at plan, which shows the loss.
    waivable: bool = False


class Step(Frozen, frozen=True, kw_only=True):
    id: int = 0
    table: str
    kind: Kind
    #: The object's key; a table that is being renamed has its new name here.
    key: str
    #: An index over the changes of all objects; -1 for none.
    change: int = -1
    path: str = ""
    title: str
    risk: Risk = "meta"
    operation: Operation | None = None
    #: None if the step cannot be taken; `refusal` then says why.
    sql: str | None = None
    refusal: str | None = None
    guards: tuple[Guard, ...] = ()
    precheck: str | None = None
    postcheck: str | None = None
    failure: str | None = None
    est_bytes: int | None = None
    undo_hint: str | None = None
    warnings: tuple[str, ...] = ()
    note: str | None = None
    #: Waves run in order. Within one, different objects are changed at once.
    wave: int = 0

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.table)


class Diff(Frozen, frozen=True, kw_only=True):
    """One object's part of a plan."""

    table: str
    facts: Facts
    desired: Relation
    live: Relation | None
    changes: tuple[Change, ...] = ()
    #: What is there, is not in the spec, and stays.
    unmanaged: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    #: Part of the plan format. Warnings are on the steps.
    cautions: tuple[str, ...] = ()
    #: A digest of the definition that the steps lead to. Taking some of them does not alter it.
    outcome: str = ""

    @property
    def key(self) -> str:
        return self.desired.key

    @property
    def action(self) -> Literal["create", "update", "delete"]:
        return "delete" if self.desired.absent else "update" if self.live else "create"


class Summary(Frozen, frozen=True):
    add: int
    change: int
    destroy: int
    steps: int
    rewrites: int
    warnings: int
    highest_risk: Risk | None


class Plan(Frozen, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    tool_version: str = __version__
    target: str = ""
    #: The workspace's URL, or `lakehouse:` and the folder.
    workspace: str = ""
    spec_hash: str = ""
    state_fingerprint: str = ""
    settings: Settings = Settings()
    #: Tables beside ours that this project did not make.
    unmanaged_tables: tuple[str, ...] = ()
    #: Tables of ours that have no spec, and stay.
    orphaned_tables: tuple[str, ...] = ()
    #: Other tools' tables, each with its owner.
    owned_tables: tuple[tuple[str, str], ...] = ()
    #: How many objects with a spec need no step.
    in_sync: int = 0
    #: The objects with something to do or to say.
    tables: tuple[Diff, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def empty(self) -> bool:
        return not self.steps

    @property
    def is_destructive(self) -> bool:
        return any(step.risk == "destructive" for step in self.steps)

    @property
    def steps_by_key(self) -> Mapping[str, list[Step]]:
        found = defaultdict(list)
        for step in self.steps:
            found[step.key].append(step)
        return dict(found)

    @property
    def changed(self) -> list[Diff]:
        keys = {step.key for step in self.steps}
        return [diff for diff in self.tables if diff.key in keys]

    @property
    def summary(self) -> Summary:
        actions = [diff.action for diff in self.changed]
        return Summary(
            add=actions.count("create"),
            change=actions.count("update"),
            destroy=actions.count("delete"),
            steps=len(self.steps),
            rewrites=sum(
                step.risk == "rewrite" or isinstance(step.operation, Rewrite) for step in self.steps
            ),
            warnings=sum(len(step.warnings) for step in self.steps),
            highest_risk=max((step.risk for step in self.steps), key=RISKS.index, default=None),
        )

    def only(self, keys: Collection[str]) -> "Plan":
        """The same plan, with the steps of these objects alone."""
        return replace(self, steps=tuple(step for step in self.steps if step.key in keys))
