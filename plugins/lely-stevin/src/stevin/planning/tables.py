"""The steps for one table, in an order that is safe to stop in at any point.

After any step, planning again gives the rest of the same steps. The order sees to that, and to
there being no moment at which a value is lost or unprotected:

1. The `before` hook, the rename and the claim.
2. The backup, while the table is still as it was.
3. A note on the table of all that its definition will not show to be unfinished.
4. Constraints that are in the way come off. The note has those that are to go back on.
5. Columns are renamed and added, a new one with its mask. From here on, names are the spec's.
6. NOT NULL is lifted, and migrations run. They see the old types, so they can prepare a conversion.
7. Types are widened, and one pass fills, converts and drops.
8. The other drops: last, since all of the above may read those columns.
9. The seed. Then the rules and the descriptions, which may need the rows to be right.
10. Once every object is in shape: foreign keys, grants, the `after` hook, and the end of the note.
11. The owner, after which we may have no right to do more.
"""

from msgspec.structs import replace

from lely.toolkit.text import count
from stevin.model import operations as op
from stevin.model import state
from stevin.model.features import FEATURES, features_for
from stevin.model.operation_ids import operation_id
from stevin.model.plans import Change
from stevin.model.relations import Check, Constraint, ForeignKey, PrimaryKey, Table
from stevin.model.state import NOTHING_PENDING, Pending, digest
from stevin.model.types import Column, by_name, folded, walk
from stevin.planning import differ, refusals, seeds, using
from stevin.planning.builder import LINKING, UNLINKING
from stevin.planning.data_changes import DataChanges
from stevin.planning.desired_state import paths_read, reads_any
from stevin.planning.differ import Edit
from stevin.planning.migrations import marks_of_new_table
from stevin.planning.row_steps import RowSteps, change_of
from stevin.planning.rules import rule_guards
from stevin.sql import conversions


class TableSteps(RowSteps):
    def create(self) -> None:
        wanted = self.wanted
        # CREATE switches the other features on by itself.
        asked = {"columnMapping", "allowColumnDefaults"} & set(features_for(wanted.columns))
        features = [FEATURES[name] for name in sorted(asked) if self.must_ask(name)]
        properties = {
            **{feature.key: feature.value for feature in features},
            **wanted.properties,
            state.NAME: wanted.name,
            **using.record_of(wanted.columns),
            **marks_of_new_table(wanted),
        }
        pending = Pending(1, first_seed=bool(wanted.seed), after_hook=bool(wanted.hooks.after))
        self._hook("BEFORE", wanted.hooks.before)
        self.now = Table(
            name=wanted.name,
            columns=tuple(map(_as_created, wanted.columns)),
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
        seeds.seed_steps(self, is_reshaped=False)
        self._finish()

    def update(self) -> None:
        live, depth, context = self.now, self.wave, self.context
        data = DataChanges(
            self.wanted,
            live,
            context.abilities,
            context.inquiries[self.wanted.key],
            self.facts.features,
        )
        for why, change in refusals.impossible(data):
            self.refuse(why, change)
        if self.drafts or not self._has_work(data):
            return
        lifted, reloads = self._lifted(data), seeds.reloads(self.wanted, live)
        if any(isinstance(constraint, ForeignKey) for constraint in lifted):
            self.wave = UNLINKING
        self._hook("BEFORE", self.wanted.hooks.before)
        if live.name != self.wanted.name:
            change = Change("rename_table", "", live.name, self.wanted.name)
            self._rename(change, live)
        # With the claim, or else a `using:` that was done before we came would look new.
        self.claim(self._marks(data))
        loses_rows = data.rewrites or data.shape.drops or data.migrations.planned or reloads
        if context.settings.clone and loses_rows:
            suffix = digest((live, self.facts.delta_version))[:8]
            deep = bool(live.location) or self.facts.is_shallow_clone
            self.copies(self.support(op.Clone(f"{self.now.name}__deltaplan_backup_{suffix}", deep)))
        self._note_intentions(data, lifted)
        self._lift([c for c in lifted if isinstance(c, ForeignKey)], data)
        self.wave = depth
        self._lift([c for c in lifted if not isinstance(c, ForeignKey)], data)
        self._reshape(data)
        seeds.seed_steps(self, is_reshaped=bool(data.shape))
        self._finish()
        if not reloads:
            self._guard_rules(data)
        self._count_guards(data)

    def _rename(self, change: Change, live: Table) -> None:
        draft, schema = self.do(op.Rename(self.wanted.name), change), self.wanted.ref.parent
        if schema == live.ref.parent:
            return
        draft.warnings = (
            f"it inherits the grants on {schema}, and loses those on {live.ref.parent}",
        )
        if self.wave == UNLINKING and schema not in self.context.snapshot:
            draft.refusal = f"its keys change before {schema} is made. Make that in an apply first."

    def _has_work(self, data: DataChanges) -> bool:
        wanted, now = self.wanted, self.now
        if data.shape or data.repartitions or self.edits() or self._lifted(data):
            return True
        if now.name != wanted.name or self.missing_claim or seeds.is_unrecorded(wanted, now):
            return True
        if self.context.settings.check_order and any(differ.moves(wanted.columns, now.columns)):
            return True
        if wanted.governed:
            return False
        has_other_name = now.properties.get(state.NAME, now.name) != now.name
        return bool(state.PENDING in now.properties or has_other_name or data.migrations.planned)

    def _lifted(self, data: DataChanges) -> list[Constraint]:
        """The constraints that go: for good, or until the change beneath them is made."""
        gone = differ.lacking(self.now.constraints, self.wanted.constraints)
        unkeys = data.rewrites and not self.context.abilities.rewrite_keeps_definition

        def in_the_way(constraint: Constraint) -> bool:
            if isinstance(constraint, Check):
                return reads_any(constraint, data.shape.touched)
            follows = (
                isinstance(constraint, ForeignKey) and constraint.references in self.context.unkeyed
            )
            return unkeys or follows or constraint in gone

        return [
            c
            for c in self.now.constraints
            if in_the_way(c) or (c in gone and c.name != state.NOT_NULL_BRIDGE)
        ]

    def _lift(self, constraints: list[Constraint], data: DataChanges) -> None:
        returning = {constraint.name.lower() for constraint in self.wanted.constraints}
        for constraint in constraints:
            name, drop = constraint.name.lower(), op.DropConstraint(constraint)
            if differ.lacking((constraint,), self.wanted.constraints):
                draft = self.do(drop, Change("drop_constraint", name, state.to_data(constraint)))
                if name not in returning and reads_any(constraint, data.shape.touched):
                    draft.warnings = (f"{name} reads a column that is dropped, and goes with it",)
            else:
                self.restoring.add(("add_constraint", name))
                draft = self.support(drop)
                draft.path = name
            if isinstance(constraint, PrimaryKey):
                draft.refusal = refusals.foreign_keys_in_the_way(self.facts, self.context.specs)

    def _marks(self, data: DataChanges) -> dict[str, str]:
        if self.wanted.governed:
            return {}
        return {state.NAME: self.wanted.name, **data.using.mark(converted=False)}

    def _note_intentions(self, data: DataChanges, lifted: list[Constraint]) -> None:
        """Before anything is taken off or half done, the table says what is still owed to it."""
        if self.wanted.governed:
            return
        owed = Pending.on(self.now)
        names = {constraint.name.lower() for constraint in (*lifted, *owed.constraints)}
        comments = owed.comments
        if data.rewrites and "comments" in self.context.settings.not_managed:
            comments = {".".join(p): c.comment for p, c in walk(self.wanted.columns) if c.comment}
        pending = replace(
            owed,
            backfills=tuple(column.name for column in data.filled),
            conversions=tuple(
                c.name for c in self.wanted.columns if c.name.lower() in data.using.converting
            ),
            constraints=tuple(c for c in self.wanted.constraints if c.name.lower() in names),
            comments=comments,
            after_hook=bool(self.wanted.hooks.after),
        )
        self.note(pending, self._marks(data))

    def _reshape(self, data: DataChanges) -> None:
        if any(column.mask for _, column in data.shape.adds):
            self._end_bridge()
        self._rename_and_add(data)
        self.take(op.SetNullable, when=lambda operation: operation.nullable)
        self.migrate(data)
        rewritten = set(data.rewritten)
        for retype in data.shape.retypes:
            if retype not in rewritten:
                self.changes.append(change_of(retype))
                if conversions.widens(retype.before, retype.after):
                    self.enable("typeWidening")
                self.enable(*features_for([Column("", retype.after)]))
                self.do(op.SetType(retype.path, retype.after))
        self.write_values(data)
        if self.wanted.protected:
            self._end_bridge()
        self.take(op.ClusterBy, op.SetMask, op.SetRowFilter)
        self.drop_columns(data)
        if data.filled:  # only now: until its source is dropped, a late row can still be filled
            self.note(replace(Pending.on(self.now), backfills=()))

    def _end_bridge(self) -> None:
        """Databricks allows no mask beside a CHECK, so the one for NOT NULL goes first."""
        bridge = next((c for c in self.now.constraints if c.name == state.NOT_NULL_BRIDGE), None)
        if bridge:
            covered = {folded(path) for path in paths_read(bridge)}
            self.take(op.SetNullable, when=lambda setting: folded(setting.path) in covered)
            self.restoring.add(("drop_constraint", bridge.name))
            self.take(op.DropConstraint, when=lambda drop: drop.constraint == bridge)

    def _rename_and_add(self, data: DataChanges) -> None:
        for rename in data.shape.renames:
            path = (*rename.path[:-1], rename.to)
            self.changes.append(Change("rename_column", ".".join(path), rename.path[-1], rename.to))
            self.enable("columnMapping")
            self.do(rename)
        if data.shape.adds:
            self.changes += (
                Change("add_column", ".".join((*above, c.name)), None, c.type.sql(bare=True))
                for above, c in data.shape.adds
            )
            self.enable(*features_for(column for _, column in data.additions.columns))
            self.do(data.additions)

    def _finish(self) -> None:
        self.take(op.SetNullable, op.SetDefault, op.SetComment, op.SetColumnComments)
        self.take(op.SetTags, op.UnsetTags)
        self.take(op.SetProperties, op.UnsetProperties)
        self.take(op.AddConstraint, when=lambda add: not isinstance(add.constraint, ForeignKey))
        self.restoring.add(("drop_constraint", state.NOT_NULL_BRIDGE))
        self.take(op.DropConstraint)
        if self.context.settings.check_order:
            for move in differ.moves(self.wanted.columns, self.now.columns):
                self.do(move, Change("reorder_columns", move.column, None, move.after))
        self.wave = LINKING
        self.take(op.AddConstraint)
        self.give_access()
        if not self.wanted.governed:
            self._hook("AFTER", self.wanted.hooks.after)
            self.note(NOTHING_PENDING)
        self.hand_over()

    def _guard_rules(self, data: DataChanges) -> None:
        """Each guard goes on the step that sets its rule, or else on the last that writes rows."""
        steps = {operation_id(d.operation): d for d in self.drafts if d.operation}
        writers = [d for d in self.drafts if isinstance(d.operation, op.COPIES)] or self.drafts
        for operation, guard in rule_guards(data):
            draft = steps.get(operation_id(operation)) if operation else None
            (draft or writers[-1]).guards.append(guard)

    def _count_guards(self, data: DataChanges) -> None:
        """A hook may put the rows right, so with one they are counted when it has run."""
        if self.wanted.hooks.before:
            return
        for draft in self.drafts:
            draft.guards = [
                replace(guard, rows=data.inquiry.count(guard.condition, needed=guard.waivable))
                for guard in draft.guards
            ]
            problems = (
                f"{count(guard.rows, 'row')} {guard.problem}. {guard.way_out}"
                for guard in draft.guards
                if guard.rows
            )
            draft.refusal = draft.refusal or " ".join(problems) or None

    def make(self, edit: Edit) -> None:
        if isinstance(edit.operation, op.SetDefault) and edit.operation.default is not None:
            for draft in self.enable("allowColumnDefaults"):
                draft.change, draft.path = None, ""
        match edit.operation:
            case op.AddConstraint(ForeignKey() as key):
                edit = edit._replace(operation=op.AddConstraint(self._in_parents_case(key)))
        super().make(edit)

    def _in_parents_case(self, key: ForeignKey) -> ForeignKey:
        """Databricks finds the columns of a new key only by their exact case."""
        live = self.context.snapshot.get(key.references)
        parents = (self.context.specs.get(key.references), live and live.relation)
        columns = by_name(
            c for parent in parents if isinstance(parent, Table) for c in parent.columns
        )
        names = (
            columns[n.lower()].name if n.lower() in columns else n for n in key.referenced_columns
        )
        return replace(key, referenced_columns=tuple(names))

    def _hook(self, when: str, sql: str | None) -> None:
        if sql:
            draft = self.support(op.RunSql(sql))
            draft.title, draft.note = f"{when} hook", sql


def _as_created(column: Column) -> Column:
    return replace(column, tags={}, using=None) if column.tags or column.using else column
