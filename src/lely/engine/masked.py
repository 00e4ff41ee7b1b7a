"""What steps answer, in the masked form that is recorded and compared."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from lely.errors import LelyError
from lely.model import Finding, Secret, StepPlan
from lely.toolkit import masking

T = TypeVar("T")

SECRET = {"$secret": True}
#: Fields that hold lely's own words or a count, which a short secret must not alter.
_FIXED = {"action", "cause", "effect", "rows", "bytes", "files", "partitions"}


def masked(value: T) -> T:
    """A value from `lely.model`, or a tuple of them, with all free text masked."""
    return _masked(value) if masking.active() else value


def _masked(value: Any) -> Any:
    if isinstance(value, Secret):
        return value
    if isinstance(value, tuple):
        return tuple(map(_masked, value))
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return masking.mask_data(value)
    free = [field.name for field in dataclasses.fields(value) if field.name not in _FIXED]
    return dataclasses.replace(value, **{name: _masked(getattr(value, name)) for name in free})


def unreadable_findings(plan: StepPlan, secrets: Mapping[str, str]) -> tuple[Finding, ...]:
    """A secret such as `prod` would mask the names that a reviewer must read, and so show itself.

    `secrets` has each one's text, and the words for where it comes from.
    """
    names = [f"{c.key} {c.summary}" for c in plan.changes if c.action != "run"]
    return tuple(
        Finding(
            f"{origin} is a secret, and its text is so common that masking it would hide "
            "the names in this plan. Pass a plain value with `vars` or an `env` step.",
            blocking=True,
        )
        for text, origin in secrets.items()
        if masking.is_word(text) and any(text in name for name in names)
    )


def recorded_value(value: Any) -> Any:
    return SECRET if isinstance(value, Secret) else masking.mask_data(value)


def recorded_plan(plan: StepPlan) -> StepPlan:
    """The plan as a file holds it."""
    outputs = {name: recorded_value(value) for name, value in plan.outputs.items()}
    plan = masked(dataclasses.replace(plan, outputs=outputs, later=()))
    seen: Counter[str] = Counter()
    changes = []
    for change in plan.changes:  # masking can make two keys the same
        seen[change.key] += 1
        times = seen[change.key]
        changes.append(
            change if times == 1 else dataclasses.replace(change, key=f"{change.key} ({times})")
        )
    return dataclasses.replace(plan, changes=tuple(changes))


def require_free_of(token: str | None, value: object) -> None:
    """A plan that holds the job's token has read what it should not, so it is not even masked."""
    if token and len(token) >= masking.DISTINCTIVE and token in repr(value):
        raise LelyError("the plan holds the CI job's token, so it is neither shown nor saved")


def as_approved(plan: StepPlan) -> StepPlan:
    """A recorded plan as its step is handed it."""
    outputs = {name: Secret() if value == SECRET else value for name, value in plan.outputs.items()}
    return dataclasses.replace(plan, outputs=outputs)
