"""Holds what a step answers to the contract, and makes it plain JSON."""

import inspect
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from lely.errors import ContractError, LelyError, did_you_mean
from lely.model import MAX_DEPTH, MAX_VIEW, Output, Outputs, Secret, Skip, StepPlan
from lely.project.references import Declarations
from lely.toolkit.masking import is_word

T = TypeVar("T")


class Unwritable(LelyError):
    """A step answered with something that a plan file cannot hold."""

    code = "contract"


def expected(answer: Any, kind: type[T], hook: str) -> T:
    if not isinstance(answer, kind):
        raise ContractError(f"{hook} must return a {kind.__name__}, not {type(answer).__name__}")
    return answer


def expected_or_skip(answer: Any, kind: type[T], hook: str) -> T | Skip:
    return answer if isinstance(answer, Skip) else expected(answer, kind, hook)


def checked_plan(answer: Any, declared: Sequence[Output], secrets: Sequence[str] = ()) -> StepPlan:
    plan = _writable(expected(answer, StepPlan, "plan"))
    declarations = Declarations(declared)
    outputs = _checked_outputs(plan.outputs, declarations, secrets)
    for name in outputs:
        if _declaration(name, declarations).known == "run":
            raise ContractError(f"the plan gives '{name}', which is known only after a run")
    for name in plan.later:
        _declaration(name, declarations)
    if not plan.waiting:
        _require_given(outputs, declared, "plan", "the plan")
    return replace(plan, outputs=outputs)


def checked_destroy_plan(answer: Any) -> StepPlan | Skip:
    plan = expected_or_skip(answer, StepPlan, "plan_destroy")
    if isinstance(plan, Skip):
        return plan
    if plan.waiting:
        return Skip(plan.waiting)
    changes = tuple(replace(change, destructive=True) for change in plan.changes)
    return replace(_writable(plan), changes=changes, outputs={}, later=())


def outputs_after_apply(
    answer: Any, plan: StepPlan, declared: Sequence[Output], secrets: Sequence[str] = ()
) -> dict[str, Any]:
    if not isinstance(answer, Mapping | None):
        raise ContractError(f"apply must return a mapping or None, not {type(answer).__name__}")
    outputs = {**plan.outputs, **_checked_outputs(answer or {}, Declarations(declared), secrets)}
    _require_given(outputs, declared, "run", "apply")
    return outputs


def require_done(answer: Any) -> None:
    """Whatever `destroy` returns is dropped, unless it shows that the method's body never ran."""
    if inspect.isgenerator(answer) or inspect.isasyncgen(answer):
        raise ContractError("destroy must be a method with no yield")


def _writable(plan: StepPlan) -> StepPlan:
    for key, times in Counter(change.key for change in plan.changes).items():
        if times > 1:
            raise ContractError(f"{times} changes have the key '{key}'")
    if plan.view and len(plan.view) > MAX_VIEW:
        raise ContractError(f"the view is longer than {MAX_VIEW:,} characters")
    return replace(plan, payload=_plain(plan.payload, "the payload"))


def _declaration(name: Any, declared: Declarations) -> Output:
    if isinstance(name, str) and (output := declared.of_name(name)):
        return output
    suggestion = did_you_mean(str(name), declared.names)
    raise ContractError(f"the output '{name}' is not declared", suggestion=suggestion)


def _require_given(outputs: Outputs, declared: Sequence[Output], known: str, by: str) -> None:
    for output in declared:
        if output.known == known and not output.shape and output.name not in outputs:
            raise ContractError(f"{by} does not give the declared output '{output.name}'")


def _checked_outputs(
    outputs: Outputs, declared: Declarations, secrets: Sequence[str]
) -> dict[str, Any]:
    for name in outputs:
        _declaration(name, declared)
    return {name: _output(value, name, secrets) for name, value in outputs.items()}


def _output(value: Any, name: str, secrets: Sequence[str]) -> Any:
    """One that holds the text of the step's own secret is a secret itself."""
    if isinstance(value, Secret):
        return value
    value = _plain(value, f"the output '{name}'")
    if any(secret and _holds(value, secret) for secret in secrets):
        return Secret(value if isinstance(value, str) else json.dumps(value))
    return value


def _holds(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(_holds(item, text) for item in value)
    if not (isinstance(value, str) and text in value):
        return False
    # `domain` does not hold the secret `main`. It stays a plain value, and is still masked.
    return not is_word(text) or text in re.split("[^A-Za-z0-9]+", value)


def _plain(value: Any, what: str, depth: int = 0) -> Any:
    if value is None or type(value) in (str, bool, int):
        return value
    if depth > MAX_DEPTH:
        raise Unwritable(f"{what} is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, (dict, Mapping)):
        plain = {}
        for key, item in value.items():
            if not isinstance(key, str) or key == "$secret":
                raise Unwritable(f"{what} has the key {key!r}, which a plan file cannot hold")
            plain[key] = item if type(item) is str else _plain(item, what, depth + 1)
        return plain
    if isinstance(value, list | tuple):
        return [_plain(item, what, depth + 1) for item in value]
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return json.loads(json.dumps(value))  # an enum's member becomes its value
    if isinstance(value, Secret):
        raise Unwritable(f"{what} holds a Secret; only a whole output can be one")
    kind = repr(value) if isinstance(value, float) else f"a value of type {type(value).__name__}"
    raise Unwritable(f"{what} holds {kind}, which is not JSON")
