"""The steps for one table, in an order that is safe to stop in at any point."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Change
from stevin.model.relations import Check, Constraint, ForeignKey, PrimaryKey, Table
from stevin.model.state import NOTHING_PENDING, Pending, digest
from stevin.model.types import Column, by_name, walk
from stevin.planning import differ, refusals, rewrites
from stevin.planning.builder import LINKING, UNLINKING
from stevin.planning.data_changes import RowWork, foreign_rows, seed_load, type_mark, using_mark
from stevin.planning.desired_state import reads_any
from stevin.planning.differ import Edit
from stevin.sql import conversions
from stevin.sql.dialects.clauses import counting

_FEATURES = {
    "columnMapping": (
        state.COLUMN_MAPPING,
        "name",
        "breaks streaming readers, and those without column mapping",
    ),
    "typeWidening": ("delta.enableTypeWidening", "true", "readers then need runtime 15.4 or later"),
    "timestampNtz": (
        "delta.feature.timestampNtz",
        "supported",
        "readers then need runtime 13.3 or later",
    ),
    "allowColumnDefaults": ("delta.feature.allowColumnDefaults", "supported", None),
    "collations": (
        "delta.feature.collations",
        "supported",
        "readers then need runtime 16.1 or later",
    ),
}


def _features_for(columns: Iterable[Column]) -> list[str]:
    found = []
    for _, column in walk(columns):
        found += ["columnMapping"] if set(column.name) & set(" ,;{}()=\t\n") else []
        found += ["timestampNtz"] if column.type.name == "timestamp_ntz" else []
        found += ["allowColumnDefaults"] if column.default else []
        found += ["collations"] if getattr(column.type, "collation", None) else []
    return found


class TableSteps(rewrites.RowSteps):
    def create(self) -> None:
        wanted = self.wanted
        # CREATE switches the other features on by itself.
        asked = {"columnMapping", "allowColumnDefaults"} & {*_features_for(wanted.columns)}
        properties = {
            **dict(_FEATURES[name][:2] for name in sorted(asked) if self._must_ask(name)),
            **wanted.properties,
            **{using_mark(column): "none" for column in wanted.columns if column.using},
        }
        pending = Pending(1, first_seed=bool(wanted.seed), after_hook=bool(wanted.hooks.after))
        self._hook("BEFORE", wanted.hooks.before)
        self.now = Table(
            name=wanted.name,
            columns=tuple(replace(column, tags={}, using=None) for column in wanted.columns),
            comment=wanted.comment,
            cluster_by=wanted.cluster_by,
            cluster_auto=wanted.cluster_auto,
            partitioned_by=wanted.partitioned_by,
            properties=properties | ({state.PENDING: pending.text} if pending.text else {}),
            constraints=tuple(c for c in wanted.constraints if isinstance(c, PrimaryKey)),
            row_filter=wanted.row_filter,
            location=wanted.location,
        )
        self.wanted = replace(wanted, properties=properties)
        self.do(op.Create(self.now), Change("create_table"))
        self.take(op.AddConstraint, when=lambda add: isinstance(add.constraint, Check))
        self._load_seed(is_safe=True)
        self._finish()

    def update(self) -> None:
        live, depth = self.now, self.wave
        work = RowWork(self.wanted, live, self.situation.abilities)
        for why, change in refusals.impossible(work):
            self.refuse(why, change)
        if self.steps or not self._has_work(work):
            return
        lifted = self._lifted(work)
        if any(isinstance(constraint, ForeignKey) for constraint in lifted):
            self.wave = UNLINKING
        self._hook("BEFORE", self.wanted.hooks.before)
        first = len(self.steps)
        if live.name != self.wanted.name:
            self.do(
                op.Rename(self.wanted.name), Change("rename_table", "", live.name, self.wanted.name)
            )
        self.claim()
        if self.situation.settings.clone and (work.rewrites or work.shape.drops or self._reseeds):
            backup = (
                f"{self.now.name}__deltaplan_backup_{digest((live, self.facts.delta_version))[:8]}"
            )
            self.copy(op.Clone(backup), change=-1)
        self._note_intentions(work, lifted)
        self._lift([c for c in lifted if isinstance(c, ForeignKey)], work)
        self.wave = depth
        self._lift([c for c in lifted if not isinstance(c, ForeignKey)], work)
        self._reshape(work)
        self._guard_seed_or_rules(work)
        self._finish()
        if self.guards:
            precheck = counting(live.name, (guard.condition for guard in self.guards))
            self.steps[first] = replace(
                self.steps[first], guards=tuple(self.guards), precheck=precheck
            )

    def _has_work(self, work: RowWork) -> bool:
        marks = (state.MANAGED, state.PROJECT)
        return bool(
            work.shape
            or work.repartitions
            or self.edits()
            or self._seed_unrecorded
            or self._lifted(work)
            or self.now.name != self.wanted.name
            or any(self.wanted.properties.get(k) != self.now.properties.get(k) for k in marks)
            or (state.PENDING in self.now.properties and not self.wanted.governed)
            or (
                self.situation.settings.check_order
                and any(differ.moves(self.wanted.columns, self.now.columns))
            )
        )

    @property
    def _reseeds(self) -> bool:
        """A seed whose columns were only renamed is not loaded again."""
        if not (seed := self.wanted.seed):
            return False
        former = {c.name: c.renamed_from for c in self.wanted.columns if c.renamed_from}
        as_it_was = replace(seed, columns=tuple(former.get(name, name) for name in seed.columns))
        return self.now.properties.get(state.SEED) not in (seed.digest, as_it_was.digest)

    def _lifted(self, work: RowWork) -> list[Constraint]:
        """The constraints that go: for good, or until the change beneath them is made."""
        gone = differ.lacking(self.now.constraints, self.wanted.constraints)
        unkeys = work.rewrites and not self.situation.abilities.rewrite_keeps_definition

        def in_the_way(constraint: Constraint) -> bool:
            if isinstance(constraint, Check):
                return reads_any(constraint, work.shape.touched)
            follows = (
                isinstance(constraint, ForeignKey)
                and constraint.references in self.situation.unkeyed
            )
            return unkeys or follows or constraint in gone

        return [
            c
            for c in self.now.constraints
            if in_the_way(c) or (c in gone and c.name != state.NOT_NULL_BRIDGE)
        ]

    def _lift(self, constraints: list[Constraint], work: RowWork) -> None:
        returning = {constraint.name.lower() for constraint in self.wanted.constraints}
        for constraint in constraints:
            name, refusal = constraint.name.lower(), None
            if isinstance(constraint, PrimaryKey):
                refusal = refusals.foreign_keys_in_the_way(self.facts, self.situation.specs)
            if not differ.lacking((constraint,), self.wanted.constraints):
                self.restoring.add(("add_constraint", name))
                self.do(op.DropConstraint(constraint), change=-1, path=name, refusal=refusal)
                continue
            with_column = name not in returning and reads_any(constraint, work.shape.touched)
            self.do(
                op.DropConstraint(constraint),
                Change("drop_constraint", name, state.to_data(constraint)),
                warnings=(f"{name} reads a column that is dropped, and goes with it",)
                * with_column,
                refusal=refusal,
            )

    def _note_intentions(self, work: RowWork, lifted: list[Constraint]) -> None:
        """Before anything is taken off or half done, the table says what is still owed to it."""
        owed, names = Pending.on(self.now), {constraint.name.lower() for constraint in lifted}
        names |= {constraint.name.lower() for constraint in owed.constraints}
        unspecified = work.rewrites and "comments" in self.situation.settings.not_managed
        comments = {".".join(p): c.comment for p, c in walk(self.wanted.columns) if c.comment}
        pending = replace(
            owed,
            backfills=tuple(fill.column for fill in work.backfills),
            constraints=tuple(c for c in self.wanted.constraints if c.name.lower() in names),
            comments=comments if unspecified else owed.comments,
            after_hook=bool(self.wanted.hooks.after),
        )
        columns = by_name(self.wanted.columns)
        spent = {using_mark(columns[fill.column.lower()]): "none" for fill in work.backfills}
        spent |= {using_mark(c.column): type_mark(c.before) for c in work.converting if c.using}
        self._note(pending, spent)

    def _note(self, pending: Pending, more: dict[str, str] | None = None) -> None:
        values = {**(more or {}), **({state.PENDING: pending.text} if pending.text else {})}
        if values := {k: v for k, v in values.items() if self.now.properties.get(k) != v}:
            self.do(op.SetProperties(values), change=-1, title="NOTE pending work")
        if not pending.text and state.PENDING in self.now.properties:
            self.do(op.UnsetProperties((state.PENDING,)), change=-1, title="CLEAR pending work")

    def _reshape(self, work: RowWork) -> None:
        shape = work.shape
        for rename in shape.renames:
            path = (*rename.path[:-1], rename.to)
            self.changes.append(Change("rename_column", ".".join(path), rename.path[-1], rename.to))
            self._enable("columnMapping")
            self.do(
                rename,
                warnings=refusals.views_reading(self.situation.specs, self.now.name, rename.path),
            )
        if shape.adds:
            self.changes += (
                Change("add_column", ".".join((*above, c.name)), None, c.type.sql(bare=True))
                for above, c in shape.adds
            )
            self._enable(*_features_for(column for _, column in work.additions.columns))
            self.do(work.additions)
        for fill in work.backfills:
            self.copy(fill, change=-1, path=fill.column, risk="rewrite", note=fill.expression)
        if work.backfills:
            self._note(replace(Pending.on(self.now), backfills=()))
        self.take(op.SetNullable, when=lambda operation: operation.nullable)
        for retype in shape.retypes:
            if retype not in work.rewritten:
                self.changes.append(rewrites.change_of(retype))
                widening = ["typeWidening"] * conversions.widens(retype.before, retype.after)
                self._enable(*widening, *_features_for([Column("", retype.after)]))
                self.do(op.SetType(retype.path, retype.after))
        if work.rewrites:
            rewrites.rewrite_steps(self, work)
        self.take(op.ClusterBy, op.SetMask, op.SetRowFilter)
        if shape.drops:
            self._drop_columns(work)

    def _drop_columns(self, work: RowWork) -> None:
        warnings: list[str] = []
        for path, old in work.shape.drops:
            self.changes.append(Change("drop_column", ".".join(path), old.type.sql(bare=True)))
            warnings += refusals.views_reading(self.situation.specs, self.now.name, path)
            twins = [c.name for at, c in work.shape.adds if at == path[:-1] and c.type == old.type]
            if twins:
                warnings.append(
                    f"if {twins[0]} is {old.name} under a new name, "
                    f"keep its values with `renamed_from: {old.name}`"
                )
        self._enable("columnMapping")
        paths = tuple(path for path, _ in work.shape.drops)
        self.do(op.DropColumns(paths), risk="destructive", warnings=tuple(warnings))

    def _guard_seed_or_rules(self, work: RowWork) -> None:
        seed = self.wanted.seed
        if not (seed and self._reseeds):
            self.guards += work.rule_guards()
            self._record_seed(change=-1)
            return
        # A first load that was cut short loses nothing, unless someone has written since.
        is_first = Pending.on(self.now).first_seed and not work.shape
        self._load_seed(
            is_safe=is_first and self.guarded_by(foreign_rows(seed_load(seed, self.now)))
        )

    def _load_seed(self, *, is_safe: bool) -> None:
        if not (seed := self.wanted.seed):
            return
        self.do(
            seed_load(seed, self.wanted),
            Change("load_seed", "", self.now.properties.get(state.SEED), seed.digest),
            risk="rewrite" if is_safe else "destructive",
            warnings=() if is_safe else ("replaces every row",),
        )
        self._record_seed()

    def _record_seed(self, **more: Any) -> None:
        if self._seed_unrecorded and (seed := self.wanted.seed):
            self.do(op.SetProperties({state.SEED: seed.digest}), title="RECORD SEED", **more)

    @property
    def _seed_unrecorded(self) -> bool:
        seed = self.wanted.seed
        return bool(seed and seed.digest != self.now.properties.get(state.SEED))

    def _finish(self) -> None:
        self.take(op.SetNullable, op.SetDefault, op.SetComment, op.SetColumnComments)
        self.take(op.SetTags, op.UnsetTags)
        self.take(op.SetProperties, op.UnsetProperties)
        self.take(op.AddConstraint, when=lambda add: not isinstance(add.constraint, ForeignKey))
        self.restoring.add(("drop_constraint", state.NOT_NULL_BRIDGE))
        self.take(op.DropConstraint)
        if self.situation.settings.check_order:
            for move in differ.moves(self.wanted.columns, self.now.columns):
                self.do(move, Change("reorder_columns", move.column, None, move.after))
        self.wave = LINKING
        self.take(op.AddConstraint)
        self.give_access()
        if not self.wanted.governed:
            self._hook("AFTER", self.wanted.hooks.after)
            self._note(NOTHING_PENDING)
        self.hand_over()

    def make(self, edit: Edit, **more: Any) -> None:
        match edit.operation:
            case op.SetDefault(_, str()):
                self._enable("allowColumnDefaults", change=-1)
            case op.SetMask(_, None) | op.SetRowFilter(None):
                more = {
                    "risk": "destructive",
                    "warnings": ("shows what was hidden to every reader",),
                }
        super().make(edit, **more)

    def _hook(self, when: str, sql: str | None) -> None:
        if sql:
            risk = refusals.risk_of_hook(sql)
            warnings = ("this can overwrite or delete rows",) * (risk == "destructive")
            title = f"{when} hook"
            self.do(op.RunSql(sql), change=-1, title=title, note=sql, risk=risk, warnings=warnings)

    def _must_ask(self, feature: str) -> bool:
        return feature == "columnMapping" or self.situation.abilities.asks_for_features

    def _enable(self, *features: str, **more: Any) -> None:
        for feature in filter(self._must_ask, features):
            key, value, warning = _FEATURES[feature]
            if self.now.properties.get(key) in (value, "id"):
                continue
            warnings = (warning,) if warning else ()
            switch = op.SetProperties({key: value})
            self.do(switch, title=f"enable {feature}", risk="feature", warnings=warnings, **more)
            self.wanted = replace(self.wanted, properties={**self.wanted.properties, key: value})
