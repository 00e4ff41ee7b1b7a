"""Trying assumptions about Databricks in a scratch schema."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from lely.errors import LelyError, UsageError
from stevin.backends.protocol import Backend
from stevin.backends.sql.engine import StatementFailed
from stevin.model import Function, Live, Relation, Table
from stevin.model.operations import Operation
from stevin.model.sqltext import full_name, quote
from stevin.model.types import VOID, Frozen

if TYPE_CHECKING:
    from stevin.backends.databricks.backend import DatabricksBackend


class Differs(LelyError):
    """The workspace does not behave as assumed. Any other error leaves that unknown."""


@dataclass(frozen=True)
class Probe:
    name: str
    area: str
    assumed: str
    #: What follows if it is wrong.
    matters: str
    #: It returns a text if it could not tell. A text in its place says why it cannot be tried.
    check: Callable[["Scratch"], str | None] | str
    #: The flag without which it is not tried.
    needs: str | None = None


class Result(Frozen, frozen=True):
    name: str
    outcome: Literal["held", "differed", "unknown"]
    detail: str
    #: The assumption, as the docs give it.
    docs: str
    matters: str
    tried: bool = True

    @property
    def failed(self) -> bool:
        return self.tried and self.outcome != "held"


@dataclass(frozen=True)
class Scratch:
    """In SQL, `{t}`, `{u}` and `{f}` are names of the probe's own, and `{who}` a principal."""

    backend: "DatabricksBackend"
    schema: str
    principal: str
    probe: str

    def name(self, letter: str = "t") -> str:
        return f"{self.schema}.{self.probe.replace('-', '_')}_{letter}"

    def sql(self, text: str) -> str:
        names = {letter: full_name(self.name(letter)) for letter in "tuf"}
        return text.format(**names, schema=full_name(self.schema), who=quote(self.principal))

    def given(self, *statements: str) -> None:
        for text in statements:
            self.backend.warehouse.write(self.sql(text))

    def works(self, *statements: str) -> None:
        try:
            self.given(*statements)
        except StatementFailed as error:
            raise Differs(error.message) from error

    def values(self, query: str) -> list[Any]:
        return [v for row in self.backend.warehouse.read(self.sql(query)) for v in row.values()]

    def listed(self, letter: str = "t") -> Live:
        """As the bulk read has it."""
        if not (
            live := self.backend.survey([Table(name=self.name(letter))]).get(self.name(letter))
        ):
            raise Differs(f"{self.name(letter)} is not listed")
        return live

    def function(self) -> Any:
        spec = Function(name=self.name("f"), returns=VOID, body="")
        if not (live := self.backend.survey([spec]).get(spec.key)):
            raise Differs(f"{spec.name} is not listed")
        expect("what cannot be read", live.facts.unmodelled, ())
        return live.relation

    def takes(self, relation: Relation, operation: Operation) -> None:
        """Run the very statement that a plan would."""
        try:
            self.backend.run(relation.ref, operation)
        except StatementFailed as error:
            raise Differs(error.message) from error

    def exact(self, letter: str = "t") -> Any:
        live = self.backend.inspect(self.listed(letter))
        expect("what cannot be read", live.facts.unmodelled, ())
        return live.relation


def expect(what: str, actual: object, assumed: object) -> None:
    if actual != assumed:
        raise Differs(f"{what}: found {actual!r}, assumed {assumed!r}")


def scratch_name(name: str) -> str:
    if name.count(".") > 1 or not all(name.split(".")):
        raise UsageError(f"expected a catalog or catalog.schema, found '{name}'")
    return (name if "." in name else f"{name}.stevin_verify_{secrets.token_hex(4)}").lower()


def tried(
    probes: Sequence[Probe],
    backend: Backend,
    schema: str,
    principal: str,
    flags: set[str],
    keep: bool,
) -> Iterator[Result]:
    from stevin.backends.databricks.backend import DatabricksBackend

    if not isinstance(backend, DatabricksBackend):
        raise UsageError(
            "verify tries assumptions about Databricks, and this target is a lakehouse"
        )
    try:  # without IF NOT EXISTS, so that only a schema that was made here is ever dropped
        backend.warehouse.write(f"CREATE SCHEMA {full_name(schema)}")
    except LelyError as error:
        hint = "Name one that does not exist yet, in a catalog where you may create schemas."
        raise LelyError(f"cannot make {schema}: {error.message}", suggestion=hint) from error
    try:
        for probe in probes:
            yield _result(probe, Scratch(backend, schema, principal, probe.name), flags)
    finally:
        try:
            if not keep:
                backend.warehouse.write(f"DROP SCHEMA {full_name(schema)} CASCADE")
        except LelyError as error:
            raise LelyError(f"{schema} is left behind: {error.message}") from error


def _result(probe: Probe, scratch: Scratch, flags: set[str]) -> Result:
    about = probe.assumed, probe.matters
    if isinstance(probe.check, str):
        return Result(probe.name, "unknown", f"not tried: {probe.check}", *about, tried=False)
    if probe.needs and probe.needs not in flags:
        return Result(
            probe.name, "unknown", f"not tried: it needs {probe.needs}", *about, tried=False
        )
    try:
        unsure = probe.check(scratch)
    except LelyError as error:
        outcome: Literal["differed", "unknown"] = (
            "differed" if isinstance(error, Differs) else "unknown"
        )
        return Result(probe.name, outcome, error.message, *about)
    return Result(probe.name, "unknown" if unsure else "held", unsure or "", *about)
