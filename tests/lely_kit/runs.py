"""Running a project in the test's own process, which is far cheaper than its command."""

from contextlib import contextmanager

import pytest

from lely import api
from lely.errors import LelyError


@contextmanager
def raises(code, words):
    with pytest.raises(LelyError) as raised:
        yield
    assert (raised.value.code, words in str(raised.value)) == (code, True), raised.value


class Recorder(api.Observer):
    def __init__(self):
        self.plans, self.lines, self.result = [], [], None

    def planning(self, step):
        self.plans.append(step)

    def log(self, step, message):
        self.lines.append(message)

    def ended(self, result):
        self.result = result
