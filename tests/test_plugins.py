import pytest
from lely_kit.projects import configure, files, install, live, module, one_step, outcomes

PLAN = ("plan", "-t", "dev", "-f", "json")
APPLY = ("apply", "-t", "dev", "--yes", "-f", "json")
HELLO = "class Hello(Program):\n    command = ['echo', 'hello']\n"


def notes(project, *flags):
    return [step["plan"]["notes"] for step in project.lely(*PLAN, *flags).json["steps"]]


@pytest.mark.crashes
def test_a_plugin_is_imported_only_when_the_config_names_it(project):
    install(project, "good", "[lely.steps]\nhello = good:Hello", {"good.py": HELLO}, ["lely>=1,<2"])
    install(
        project, "bad", "[lely.steps]\nbad = bad:Bad", {"bad.py": "open('imported', 'w'); 1 / 0"}
    )
    configure(project, {"uses": "hello"}, {"name": "again", "uses": "good:Hello"})
    assert project.lely(*APPLY).json["ran"] == ["hello", "again"]
    assert not project.has("imported")
    assert "ZeroDivisionError" in project.lely("steps").out


def test_two_distributions_with_one_name_are_both_named(project):
    for name in ("one", "two"):
        install(project, name, f"[lely.steps]\nhello = {name}:Hello", {f"{name}.py": HELLO})
    configure(project, {"uses": "hello"})
    assert "one and two both offer 'hello'" in project.lely("validate", code=1).err


def test_a_plugin_for_another_lely_is_refused(project):
    install(project, "new", "[lely.steps]\nhello = new:Hello", {"new.py": "1 / 0"}, ["lely>=2"])
    configure(project, {"uses": "hello"})
    assert "needs lely >=2, and this is lely 1." in project.lely("validate", code=1).err
    one_step(project, "class S(Program):\n    requires_api = '<1'\n")
    assert "needs lely <1" in project.lely("validate", code=1).err


def test_a_plugin_s_command_is_loaded_only_when_called(project):
    body = """
    import typer
    open("imported", "w")
    app = typer.Typer()
    @app.command()
    def greet(name: str, loud: bool = False): print(name.upper() if loud else name)
    @app.command()
    def fail(): raise typer.Exit(7)
    """
    install(project, "tools", "[lely.commands]\ntools = tools:app", {"tools.py": body})
    assert "tools" in project.lely("--help").out
    assert not project.has("imported")
    assert project.lely("tools", "greet", "you", "--loud").out == "YOU\n"
    assert "greet" in project.lely("tools", "--help").out
    project.lely("tools", "fail", code=7)


def test_step_files_import_their_own_neighbours(project):
    body = """
    import json
    from helper import WORD
    class S(Program):
        def plan(self, ctx):
            import parts.late
            return StepPlan(notes=json.dumps([WORD, parts.late.WORD]))
    """
    for folder in ("one", "two"):
        module(project, f"{folder}/steps.py", body)
        project.write(f"{folder}/helper.py", f"WORD = '{folder}'")
        project.write(f"{folder}/parts/late.py", "from helper import WORD")
        project.write(f"{folder}/json.py", "raise SystemError('installed names come first')")
    configure(project, *({"name": n, "uses": f"./{n}/steps.py:S"} for n in ("one", "two")))
    assert notes(project) == [['["one", "one"]'], ['["two", "two"]']]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("return json.loads('{')", "JSONDecodeError"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("raise BaseException('panic')", "BaseException: panic"),
        ("return Change('k', 'make', '')", "action is one of"),
        ("return (", "SyntaxError"),
        ("os.chdir('/')", "serial = True"),
        ("signal.signal(signal.SIGUSR1, print)", "serial = True"),
    ],
)
@pytest.mark.crashes
def test_a_bug_names_its_file_and_line(project, line, words):
    one_step(
        project, f"import json, os, signal\nclass S(Program):\n  def plan(self, ctx):\n    {line}\n"
    )
    (error,) = project.lely(*PLAN, code=1).json["errors"]
    assert (error["place"]["file"], error["place"]["line"]) == ("s.py", 9)
    assert words in f"{error['message']} {error['suggestion']}"
    assert 's.py", line 9' in project.lely(*PLAN, "--debug", code=1).err


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("None", "must return a StepPlan"),
        ("StepPlan()", "does not give the declared output 'a'"),
        ("StepPlan(outputs={'a': 1, 'c': 1})", "'c' is not declared"),
        ("StepPlan(outputs={'a': 1, 'b': 1})", "known only after a run"),
        ("StepPlan(outputs={'a': [Secret('Zx9')]})", "only a whole output"),
        ("StepPlan(outputs={'a': float('nan')})", "not JSON"),
        ("StepPlan(payload={1: 2})", "has the key 1"),
        ("StepPlan(payload={'$secret': True})", "'$secret'"),
        ("StepPlan(view='x' * 1_000_001)", "view is longer"),
        ("StepPlan([Change('k', 'run', '')] * 2)", "2 changes have the key 'k'"),
    ],
)
def test_a_plan_is_held_to_the_contract(project, answer, words):
    outputs = "outputs = (Output('a'), Output('b', 'run'))"
    one_step(project, f"class S(Program):\n  {outputs}\n  def plan(self, ctx): return {answer}\n")
    assert words in project.lely(*PLAN, code=1).err


def test_a_class_needs_its_members(project):
    one_step(project, "class S:\n    def plan(self, ctx): ...\n    def destroy(self, c, p): ...\n")
    assert (
        "S has no Options and no apply and no plan_destroy" in project.lely("validate", code=1).err
    )


def test_a_class_may_implement_the_hooks_itself(project):
    body = """
    @dataclass
    class Settings:
        word: str
    class S:
        @hookimpl
        def lely_option_schema(self): return Settings
        @hookimpl
        def lely_plan(self, ctx): return StepPlan([Change("k", "run", ctx.options.word)])
        @hookimpl
        def lely_apply(self, ctx, plan): print(ctx.approved.changes[0].summary * 2)
    """
    one_step(project, body, {"word": "ha"})
    assert "haha" in project.lely(*APPLY).err


def test_independent_steps_are_planned_at_once_and_serial_ones_alone(project):
    body = """
    import os, threading
    meeting = threading.Barrier(3, timeout=30)
    class Meets(Program):
        def plan(self, ctx):
            meeting.wait()
            return StepPlan(notes="met")
    class Alone(Program):
        serial = True
        def plan(self, ctx):
            os.chdir(os.getcwd())
            return StepPlan(notes=f"{threading.current_thread().name} {meeting.n_waiting}")
    """
    module(project, "s.py", body)
    meets = [{"name": name, "uses": "./s.py:Meets"} for name in "abc"]
    configure(project, *meets, {"name": "d", "uses": "./s.py:Alone"})
    assert notes(project) == [["met"], ["met"], ["met"], ["MainThread 0"]]


def test_the_plan_and_the_errors_are_the_same_for_any_jobs(project):
    steps = [
        files(f"s{n}", {"f": f"${{steps.s{n // 2}.texts.f}}{n}" if n else "x"}) for n in range(30)
    ]
    configure(project, *steps)
    assert len({project.lely("plan", "-t", "dev", "--jobs", jobs).out for jobs in "128"}) == 1
    configure(project, *steps, *(files(name, {"f": "${steps.s1.texts.no}"}) for name in "yz"))
    (errors,) = {project.lely(*PLAN, "--jobs", jobs, code=1).out for jobs in "18"}
    assert errors.count("there is no 'no'") == 2


def extended(project, body, broken=False):
    module(project, "policy.py", body)
    configure(project, files("a", {"f": "x"}, broken=broken), extensions=["./policy.py:E"])


def test_extensions_wrap_every_step_with_the_first_outermost(project):
    body = """
    class Trace:
        @hookimpl(wrapper=True)
        def lely_apply(self, ctx):
            print(type(self).__name__, "before", ctx.name)
            outputs = yield
            print(type(self).__name__, "after")
            return outputs
    class E(Trace): ...
    """
    install(project, "audit", "[lely.extensions]\naudit = audit:Trace", {"audit.py": body})
    module(project, "policy.py", body)
    configure(project, files("a", {"f": "x"}), extensions=["audit", "./policy.py:E"])
    project.lely(*PLAN, "-o", "plan.json")
    assert "Trace before a\nE before a\nE after\nTrace after\n" in project.lely(*APPLY).err
    configure(project, files("a", {"f": "x"}), extensions=["./policy.py:E"])
    assert "extensions have changed" in project.lely("apply", "plan.json", "--yes", code=2).err


def test_findings_show_in_the_plan_and_block_also_when_they_arise_later(project):
    body = """
    class E:
        @hookimpl
        def lely_review(self, ctx, plan):
            yield Finding("think twice", key=plan.changes[0].key)
            if "FRIDAY" in ctx.env:
                yield Finding("not on a Friday", blocking=True)
    """
    extended(project, body)
    friday = {"FRIDAY": "1"}
    shown = project.lely("plan", "-t", "dev", env=friday, code=2, error="plan is blocked").out
    assert "Blocked\n  ✗ a  not on a Friday" in shown
    assert "⚠ think twice" in shown
    project.lely(*APPLY, "--allow-destructive", env=friday, code=2, error="not on a Friday")
    project.lely(*PLAN, "-o", "plan.json")
    project.lely("apply", "plan.json", "--yes", env=friday, code=2, error="not on a Friday")
    assert live(project) == {}
    project.lely("apply", "plan.json", "--yes")


def wrapper(hook, *lines):
    body = "".join(f"    {line}\n" for line in lines)
    arguments = "self, ctx, plan" if hook == "lely_apply" else "self"
    return f"class E:\n  @hookimpl(wrapper=True)\n  def {hook}({arguments}):\n{body}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (wrapper("lely_plan", "yield", "return StepPlan()"), "changed what lely_plan answered"),
        (wrapper("lely_plan", "yield"), "changed what lely_plan answered"),
        (wrapper("lely_plan", "plan = yield", "plan.outputs.clear()", "return plan"), "changed"),
        (wrapper("lely_apply", "plan.outputs.clear()", "return (yield)"), "changed the plan"),
        (wrapper("lely_apply", "return {}", "yield"), "did not yield"),
        (wrapper("lely_plna", "return (yield)"), "Did you mean 'lely_plan'?"),
        (wrapper("lely_review", "return (yield)"), "cannot be wrapped"),
        ("class E:\n  @hookimpl\n  def lely_plan(self): return StepPlan()", "wrapper=True"),
        ("class E:\n  @hookimpl\n  def lely_review(self, step): ...", "step"),
        ("class E:\n  def lely_review(self): ...", "no hooks"),
    ],
)
@pytest.mark.crashes
def test_an_extension_cannot_stand_in_for_a_step(project, body, words):
    extended(project, body)
    assert words in project.lely(*APPLY, code=1).err
    assert live(project) == {}


def test_an_extension_cannot_swallow_a_failure(project):
    extended(
        project, wrapper("lely_apply", "try: yield", "except Exception: return {}"), broken=True
    )
    assert "the disk is on fire" in project.lely(*APPLY, code=1).json["message"]


def test_a_step_that_ran_is_recorded_so_when_an_extension_then_fails(project):
    extended(project, wrapper("lely_apply", "yield", "raise OSError('no audit log')"))
    result = project.lely(*APPLY, code=1).json
    assert (result["outcome"], outcomes(result)) == ("failed", {"a": "done"})


def test_a_class_may_use_json_in_a_union_a_property_and_a_subclass_of_str(project):
    body = """
    class Name(str):
        def same(self, other: Json | None, another: Value | None): ...
    class S(Program):
        @property
        def command(self):
            return ["touch", "ran"]
        def plan(self, ctx):
            return StepPlan([Change(Name("k"), "run", "")], payload={Name("a"): Name("b")})
    """
    one_step(project, body)
    assert project.lely(*PLAN).json["steps"][0]["plan"]["payload"] == {"a": "b"}
    assert project.lely(*APPLY).json["steps"][0]["changes"][0]["key"] == "k"
    assert project.has("ran")


@pytest.mark.parametrize("method", ["async def destroy(*_): yield", "def destroy(*_): yield"])
def test_a_destroy_whose_body_never_ran_is_not_done(project, method):
    body = f"""
    class S(Program):
        command = ["true"]
        def plan_destroy(self, ctx):
            return StepPlan([Change("k", "delete", "")])
        {method}
    """
    one_step(project, body)
    assert project.lely("destroy", *APPLY[1:], code=1).json["failed"] == ["s"]


def test_validate_lets_a_step_check_its_own_files(project):
    body = """
    class S(Program):
        @dataclass
        class Options:
            other: Linked
            token: Secret
            file: str = "rules.txt"
        @hookimpl
        def lely_validate(self, options, root):
            raise LelyError(f"{(root / options.file).name} {options.other} {options.token}")
    """
    module(project, "s.py", body)
    options = {"other": "a", "token": "${env.T}"}
    configure(project, files("a"), {"name": "s", "uses": "./s.py:S", "with": options})
    assert "rules.txt None None" in project.lely("validate", code=1).err
