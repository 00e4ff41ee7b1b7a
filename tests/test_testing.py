import subprocess

import pytest
from lely_kit.steps import Files

from lely import databricks, testing
from lely.errors import LelyError
from lely.model import StepPlan


@pytest.fixture
def ctx(tmp_path):
    return testing.context(Files.Options({"f": "x"}), root=tmp_path)


@pytest.fixture
def other(tmp_path):
    return testing.context(Files.Options({"g": "y"}), root=tmp_path, name="other")


@pytest.mark.parametrize("plugin", [Files, Files()])
def test_a_sound_step_passes_every_check(plugin, ctx, other):
    assert testing.check_plan(plugin, ctx).changes[0].key == "f"
    assert not testing.check_overview(plugin, ctx).items[0].deployed
    assert testing.check_destroy(plugin, ctx).destructive
    testing.check_only_its_own(plugin, ctx, other)
    assert testing.check_no_state(Files, ctx)["written"] == 1
    assert testing.check_apply(plugin, other)["files.g.size"] == 1


class Lazy(Files):
    def apply(self, ctx, plan):
        return {"written": 0}


class Greedy(Files):
    def folder(self, ctx):
        return ctx.root / "shared"


class Forgetful(Files):
    def plan(self, ctx):
        self.seen = True
        return super().plan(ctx)

    def apply(self, ctx, plan):
        return super().apply(ctx, plan) if hasattr(self, "seen") else {"written": 0}


class Deploying(Files):
    def plan(self, ctx):
        databricks.answer(ctx.databricks, ["bundle", "summary"], ctx.root)
        ctx.databricks.run(["bundle", "deploy"], ctx.root)


class Undeclared(Files):
    def plan(self, ctx):
        return StepPlan(outputs={"texts": {}, "other": 1})


class Unwritable(Files):
    def plan(self, ctx):
        return StepPlan(outputs={"texts": {}}, payload=object())


class Answering:
    def run(self, args, cwd):
        return subprocess.CompletedProcess(args, 0, "{}", "")


def test_each_broken_rule_is_caught(ctx, other):
    with_cli = testing.context(ctx.options, databricks=Answering())
    for check, words in [
        (lambda: testing.check_apply(Lazy, ctx), "still has create f"),
        (lambda: testing.check_only_its_own(Greedy, ctx, other), "not the step's own"),
        (lambda: testing.check_no_state(Forgetful, ctx), "still has create f"),
        (lambda: testing.check_plan(Deploying, with_cli), "may only read"),
        (lambda: testing.check_plan(Deploying, ctx), "gave it no CLI"),
        (lambda: testing.check_plan(Undeclared, ctx), "'other' is not declared"),
        (lambda: ctx.workspace, "no `connect`"),
    ]:
        with pytest.raises(AssertionError, match=words):
            check()


def test_an_unwritable_plan_is_a_lely_error(ctx):
    with pytest.raises(LelyError, match="not JSON"):
        testing.check_plan(Unwritable, ctx)
