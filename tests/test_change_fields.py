"""The optional fields of a change: what is stored, and what an approval covers."""

import pytest
from lely_kit.projects import one_step

from lely import api
from lely.errors import ContractError, Refused
from lely.model import Change, Cost, Impact, TextDiff

STEP = """
class S(Step):
    def plan(self, ctx):
        return StepPlan([eval((ctx.root / "change.txt").read_text())])

    def apply(self, ctx, plan):
        pass
"""
BROKEN = 'Impact("v", "view", "breaks")'


def apply_after_edit(project, planned, fresh):
    one_step(project, STEP)
    config, file = project.root / "lely.yml", project.root / "plan.json"
    project.write("change.txt", f'Change("k", "run", {planned})')
    plan = api.plan("dev", config=config)
    file.write_text(api.render(plan, "json"))
    assert api.read_plan(file).steps == plan.steps
    project.write("change.txt", f'Change("k", "run", {fresh})')
    return api.apply(file, config=config, allow_destructive=True)


@pytest.mark.parametrize(
    ("planned", "fresh"),
    [
        ('"s", cost=Cost("reads", rows=1), warnings="a"', '"s", cost=Cost("reads", rows=2)'),
        ('"old words", fingerprint="1"', '"new words", detail="more", fingerprint="1"'),
        ('"s"', '"s", impacts=Impact("v", "view", "may be affected")'),
    ],
)
def test_what_moves_with_the_data_or_the_wording_leaves_a_plan_approved(project, planned, fresh):
    assert apply_after_edit(project, planned, fresh).outcome == "done"


@pytest.mark.parametrize(
    ("planned", "fresh"),
    [
        ('"s", diffs=TextDiff("sql", "a", "b")', '"s", diffs=TextDiff("sql", "a", "c")'),
        ('"s", fingerprint="1"', '"s", fingerprint="2"'),
        ('"s", fingerprint="1"', '"s", True, fingerprint="1"'),
        (f'"s", impacts={BROKEN}', f'"s", impacts=[{BROKEN}, Impact("w", "view", "breaks")]'),
    ],
)
def test_other_work_or_another_broken_reader_is_refused(project, planned, fresh):
    with pytest.raises(Refused, match="did not show"):
        apply_after_edit(project, planned, fresh)


def test_a_change_that_breaks_a_reader_is_destructive():
    assert Change("k", "update", "s", impacts=[Impact("v", "view", "breaks")]).destructive
    assert not Change(
        "k", "update", "s", impacts=[Impact("v", "view", "output changes")]
    ).destructive


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Cost("reads", rows=1.5), "whole numbers"),
        (lambda: Impact("v", "view", "safe"), "Impact.effect"),
        (lambda: TextDiff("sql", None), "TextDiff.before"),
        (lambda: Change("k", "run", "s", diffs="text"), "Change.diffs"),
        (lambda: Change("k", "run", "s", bookkeeping=True), "Change.bookkeeping"),
    ],
)
def test_a_wrong_field_is_named(make, words):
    with pytest.raises(ContractError, match=words):
        make()
