"""Another writer, or a kill, at a chosen moment of a run."""

import pytest

from stevin import api


class Killed(BaseException):
    pass


def meddled_with(site, kind, meddle, when="before"):
    """A back end on which `meddle` runs once, next to the first operation of this kind."""
    backend, pending = site.backend, [meddle]
    run = backend.run

    def interleaved(ref, *operations, **more):
        is_due = pending and any(isinstance(operation, kind) for operation in operations)
        if is_due and when == "before":
            pending.pop()()
        versions = run(ref, *operations, **more)
        if is_due and when == "after":
            pending.pop()()
        return versions

    backend.run = interleaved
    return backend


def killed_at(site, kind, when):
    """Apply, and die just before or just after the first operation of this kind."""

    def kill():
        raise Killed

    with pytest.raises(Killed):
        api.apply(site.plan(), meddled_with(site, kind, kill, when), allow_destructive=True)
