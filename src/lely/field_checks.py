"""Checks for the fields of the values that a step returns."""

from lely.errors import ContractError


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ContractError(rule)


def require_text(owner: object, *names: str) -> None:
    for name in names:
        value = getattr(owner, name)
        if not (isinstance(value, str) and value.strip()):
            raise ContractError(f"{type(owner).__name__}.{name} must be text that is not empty")


def freeze(owner: object, name: str, kind: type) -> None:
    """Make a field a tuple of `kind`. A lone text or value is one entry."""
    value = getattr(owner, name)
    items = (value,) if isinstance(value, str | kind) else tuple(value)
    if not all(isinstance(item, kind) for item in items):
        raise ContractError(f"{type(owner).__name__}.{name} may hold only {kind.__name__} values")
    object.__setattr__(owner, name, items)
