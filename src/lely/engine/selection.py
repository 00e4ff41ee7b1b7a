"""Which steps a run leaves out, and why. No step runs without those that it takes from."""

from collections.abc import Iterable, Sequence

from lely.errors import UsageError, did_you_mean
from lely.project.loading import ProjectStep


def left_out(
    steps: Sequence[ProjectStep], target: str, only: Sequence[str] = (), skip: Sequence[str] = ()
) -> dict[str, str]:
    """`only` brings the sources of its steps along, and `skip` drops their takers too."""
    for name in (*only, *skip):
        require_step(name, steps)
    wanted = with_sources(only, steps) if only else {step.name for step in steps}
    reasons: dict[str, str] = {}
    for step in steps:
        if not step.runs_for(target):
            reasons[step.name] = f"not for target '{target}'"
        elif step.name in skip:
            reasons[step.name] = "left out by --skip"
        elif step.name not in wanted:
            reasons[step.name] = "left out by --only"
        elif missing := sorted(step.sources & reasons.keys()):
            reasons[step.name] = f"it takes from '{missing[0]}', which is left out"
        if step.name in only and step.name in reasons:
            raise UsageError(f"--only {step.name} cannot run: {reasons[step.name]}")
    return reasons


def with_sources(names: Iterable[str], steps: Sequence[ProjectStep]) -> set[str]:
    """These steps, and all that they take from, however indirectly."""
    needed = set(names)
    for step in reversed(steps):
        if step.name in needed:
            needed |= step.sources
    return needed


def require_step(name: str, steps: Sequence[ProjectStep]) -> ProjectStep:
    for step in steps:
        if step.name == name:
            return step
    suggestion = did_you_mean(name, (step.name for step in steps))
    raise UsageError(f"there is no step '{name}'", suggestion=suggestion)
