"""Reading plan files and result files, strictly."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lely.engine.records import PLAN_FORMAT, RESULT_FORMAT, Plan, Result, state_of
from lely.errors import ContractError, Place, Refused
from lely.model import MAX_DEPTH
from lely.toolkit.files import read_bytes

MAX_BYTES = 1 << 30
_COLLECTIONS = (dict, list)
T = TypeVar("T", Plan, Result)


def read_plan(file: Path | str) -> Plan:
    path = Path(file)
    document = read_plan_or_result(path)
    if isinstance(document, Result):
        raise _unreadable(str(path), "it is the result of a run")
    return document


def read_plan_or_result(path: Path) -> Plan | Result:
    return parse_plan_or_result(read_bytes(path, MAX_BYTES), str(path))


def parse_plan_or_result(content: bytes, file: str) -> Plan | Result:
    try:
        data = json.loads(content, parse_constant=int)  # int refuses NaN
        if isinstance(data, dict) and "result_format" in data:
            return _converted(data, Result, "result_format", RESULT_FORMAT)
        plan = _converted(data, Plan, "format_version", PLAN_FORMAT)
        _check_steps(plan)
    except (ValueError, ContractError, RecursionError) as error:
        raise _unreadable(file, str(error)) from None
    return plan


def _unreadable(file: str, why: str) -> Refused:
    return Refused(f"not a plan that lely can read: {why}", place=Place(file), code="plan-file")


def _converted(data: Any, kind: type[T], version_key: str, version: int) -> T:
    written = data.get(version_key) if isinstance(data, dict) else None
    if written != version:
        raise ValueError(
            f"its {version_key} is {json.dumps(written)}, and this lely reads {version}"
        )
    document = msgspec.convert(data, kind)
    _require_known_keys(data, msgspec.to_builtins(document), 0)
    return document


def _require_known_keys(read: Any, understood: Any, depth: int) -> None:
    if depth > MAX_DEPTH + 10:
        raise ValueError("it is nested too deeply")
    if isinstance(read, dict):
        for key, value in read.items():
            if key not in understood:
                raise ValueError(f"unknown key '{key}'")
            if isinstance(value, _COLLECTIONS):
                _require_known_keys(value, understood[key], depth + 1)
    elif isinstance(read, list):
        for one, other in zip(read, understood, strict=True):
            _require_known_keys(one, other, depth + 1)


def _check_steps(plan: Plan) -> None:
    if len({step.name for step in plan.steps}) < len(plan.steps):
        raise ValueError("two steps have the same name")
    for step in plan.steps:
        changes = step.plan.changes
        if len({change.key for change in changes}) < len(changes):
            raise ValueError(f"two changes of step '{step.name}' have the same key")
        if step.state != state_of(step.skipped, step.waits_for, step.plan):
            raise ValueError(f"step '{step.name}' is not {step.state}, by its other fields")
        if changes and (step.skipped or step.waits_for):
            raise ValueError(f"step '{step.name}' is {step.state}, and has changes")
