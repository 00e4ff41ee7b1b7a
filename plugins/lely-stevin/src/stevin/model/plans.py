"""A plan: the changes to each object, and the steps that make them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from lely.model import Cost, Impact
from stevin import __version__
from stevin.model.operations import Operation, Rewrite
from stevin.model.relations import Kind, Ref, Relation
from stevin.model.risks import RISKS, Reason, Risk
from stevin.model.state import Facts
from stevin.model.types import Frozen

#: A back end's word on an operation, given the object as it is just before. It does no I/O.
Verdict: TypeAlias = Callable[[Relation, Operation, Facts], str | None]
Aspect: TypeAlias = Literal[
    "comments", "grants", "masks", "owner", "properties", "row_filters", "tags", "policies"
]


@dataclass(frozen=True)
class Abilities:
    """What a back end can do. The first five defaults are those of Databricks."""

    widens_in_place: bool = True
    #: Whether a table feature has to be switched on in a step of its own. Column mapping has.
    asks_for_features: bool = True
    #: Whether NOT NULL, keys, comments and generated columns outlive a rewrite by themselves.
    rewrite_keeps_definition: bool = False
    #: Whether a query sees masked values and filtered rows.
    enforces_policies: bool = True
    needs_catalogs: bool = True
    #: Whether a new catalog comes with a schema called `default`.
    makes_default_schema: bool = True
    #: Whether it has an account with users and groups.
    has_identities: bool = True
    #: Whether it is in this machine's own files, and so does not outlive a CI runner.
    is_local: bool = False
    #: Whether one commit can hold rows and marks together, and is made only on the definition
    #: that was planned. Otherwise the executor checks and marks in statements of their own.
    commits_atomically: bool = False
    #: Whether a partitioned table can become a clustered one without a rewrite.
    clusters_partitions_in_place: bool = False
    #: Whether no two keys in a schema may have the same name.
    has_unique_key_names: bool = False
    #: Why the operation cannot be carried out, if it cannot.
    objection: Verdict = lambda relation, operation, facts: None
    #: What a reviewer should know of it here, such as that it is recorded and not enforced.
    remark: Verdict = lambda relation, operation, facts: None
    #: Whether the second of two operations in a row can be made together with the first.
    together: Callable[[Operation, Operation], bool] = lambda first, second: False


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
    #: The functions behind the project's masks and row filters, also of specs not selected.
    protecting: tuple[str, ...] = ()
    #: Whether an `absent` object that is not ours blocks the plan. A destroy passes over it.
    must_drop: bool = False
    #: The views that dbt makes anew, and that were judged by its definition of them.
    rebuilt_elsewhere: tuple[str, ...] = ()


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
    #: Whether consent lets it happen. It is then always counted at plan, which shows the loss.
    waivable: bool = False
    #: How many rows met it at plan. None if they are counted only when the plan is applied.
    rows: int | None = None
    #: A query that finds those rows. No value from them goes into a plan.
    query: str | None = None


class Step(Frozen, frozen=True, kw_only=True):
    #: Its number in the plan.
    id: int = 0
    #: What it does, in a form that outlives a stop and a rewording. Empty without an operation.
    operation_id: str = ""
    table: str
    kind: Kind
    #: The object's key; a table that is being renamed has its new name here.
    key: str
    #: The change that it serves, as an index over the changes of all objects.
    change: int | None = None
    path: str = ""
    title: str
    #: The greatest of its reasons' risks.
    risk: Risk
    reasons: tuple[Reason, ...] = ()
    #: Whether it only updates stevin's own notes on the table.
    bookkeeping: bool = False
    operation: Operation | None = None
    #: The statement, for reading. The back end writes it, and a blocked step has none.
    sql: str | None = None
    #: Why the step cannot be taken.
    refusal: str | None = None
    guards: tuple[Guard, ...] = ()
    precheck: str | None = None
    postcheck: str | None = None
    failure: str | None = None
    est_bytes: int | None = None
    cost: Cost | None = None
    #: For a rewrite: the value of each partition column, in terms of the rows as they are now.
    partition_values: tuple[str, ...] = ()
    undo_hint: str | None = None
    warnings: tuple[str, ...] = ()
    note: str | None = None
    #: Waves run in order. Within one, different objects are changed at once.
    wave: int = 0

    @property
    def blocked(self) -> bool:
        return self.refusal is not None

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
    #: A digest of each value in the definition that a step overwrites.
    overwritten: tuple[str, ...] = ()
    #: What its steps do to whatever reads it.
    impacts: tuple[Impact, ...] = ()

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
    format_version: Literal[2] = 2
    tool_version: str = __version__
    target: str = ""
    #: The workspace's URL, or `lakehouse:` and the folder.
    workspace: str = ""
    #: The target's variables, and those of them that `--var` gave.
    variables: Mapping[str, str] = {}
    given_variables: tuple[str, ...] = ()
    #: The git commit of the specs, with `-dirty` after it if they differ from that.
    commit: str | None = None
    spec_hash: str = ""
    state_fingerprint: str = ""
    settings: Settings = Settings()
    #: Tables beside ours that this project did not make.
    unmanaged_tables: tuple[str, ...] = ()
    #: Tables of ours that have no spec, and stay.
    orphaned_tables: tuple[str, ...] = ()
    #: Functions beside ours that have no spec. They carry no mark to tell whose they were.
    unlisted_functions: tuple[str, ...] = ()
    #: Other tools' tables, each with its owner.
    owned_tables: tuple[tuple[str, str], ...] = ()
    #: Where the readers of what changes could not be looked for, and why.
    unchecked: tuple[str, ...] = ()
    #: How many objects with a spec need no step.
    in_sync: int = 0
    #: The objects with something to do or to say.
    tables: tuple[Diff, ...] = ()
    steps: tuple[Step, ...] = ()

    @property
    def empty(self) -> bool:
        return not self.steps

    @property
    def is_blocked(self) -> bool:
        return any(step.blocked for step in self.steps)

    @property
    def is_destructive(self) -> bool:
        return any(step.risk == "destructive" for step in self.steps)

    @property
    def steps_by_key(self) -> Mapping[str, list[Step]]:
        by_key = defaultdict(list)
        for step in self.steps:
            by_key[step.key].append(step)
        return dict(by_key)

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
