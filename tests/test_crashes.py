"""The tests' own guard: a crash cannot pass for the failure that a test expects."""

import pytest
from lely_kit import crashes

from lely import api
from lely.errors import LelyError
from lely.toolkit.commands import command

STEP = """
from lely.step import Step

class Broken(Step):
    def plan(self, ctx): return 1 / 0
    def apply(self, ctx, plan): pass
"""


@pytest.fixture
def broken(project):
    project.write("steps.py", STEP)
    project.write("lely.yml", "steps: [{name: a, uses: './steps.py:Broken'}]")
    return project


def test_a_crash_in_a_command_is_noticed(broken):
    broken.lely("plan", "-t", "dev", code=1, error="ZeroDivisionError")
    assert "ZeroDivisionError" in crashes.take()[0]


def test_a_crash_behind_the_api_is_noticed(broken):
    with pytest.raises(LelyError, match="ZeroDivisionError"):
        api.plan("dev", config=broken.root / "lely.yml")
    assert "ZeroDivisionError" in crashes.take()[0]


def test_a_crash_in_a_command_of_this_process_is_noticed():
    with pytest.raises(SystemExit, match="1"), command(until_exit=False):
        raise KeyError("oops")
    assert "KeyError" in crashes.take()[0]
