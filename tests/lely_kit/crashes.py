"""Notices each exception that lely did not expect, in this process and in the programs it runs."""

import subprocess
import sys
import traceback

from lely.errors import LelyError
from lely.toolkit import commands

#: lely ends the report of an unexpected exception with this, in every format.
HINT = "--debug shows the traceback"
_seen = []


def take():
    """The reports since the last call."""
    reports = _seen.copy()
    _seen.clear()
    return reports


def watch_this_process():
    """A step's exception becomes a LelyError with the code `bug`; any other becomes a Problem."""
    make_error, problems_of = LelyError.__init__, commands.problems_of

    def watched_init(error, *args, **options):
        make_error(error, *args, **options)
        if error.code == "bug":
            _seen.append("".join(traceback.format_exception(sys.exception() or error)))

    def watched_problems_of(error):
        problems = problems_of(error)
        if any(problem.code == "internal" for problem in problems):
            _seen.append("".join(traceback.format_exception(error)))
        return problems

    LelyError.__init__ = watched_init
    commands.problems_of = watched_problems_of


def watch_outputs(outputs):
    _seen.extend(text for text in outputs if text and HINT in text)


class WatchedProgram(subprocess.Popen):
    def communicate(self, *args, **options):
        outputs = super().communicate(*args, **options)
        watch_outputs(outputs)
        return outputs
