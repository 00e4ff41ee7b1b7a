import json
import os
import signal
from pathlib import Path

import pytest
from lely_kit.projects import configure, files, live, module, one_step, outcomes, run, wait_until

APPLY = ("apply", "-t", "dev", "--yes", "-o", "result.json")
TIDY = """
trap 'sleep 0.5; echo tidied | tee -a tidied; exit 1' INT TERM
touch started; sleep 100 & wait
"""
STUBBORN = "trap 'touch asked' INT TERM; echo $$ > pid; touch started; while :; do sleep 0.1; done"


def started(project, *args):
    program = project.start("lely", *args, start_new_session=True)
    wait_until(lambda: project.has("started"))
    return program


def has_ended(pid):
    status = Path(f"/proc/{int(pid)}/status")
    return not status.exists() or "zombie" in status.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_lets_the_program_tidy_up_and_leaves_a_result(project, number, send):
    configure(project, files("a", {"f": "x"}), run("b", "sh", "-c", TIDY), run("c", "true"))
    project.write("result.json", "old")
    program = started(project, *APPLY)
    send(program.pid, number)
    _, err = program.communicate()
    assert program.returncode == 128 + number
    assert project.read("tidied") == "tidied\n"
    assert "b │ tidied" in err
    result = json.loads(project.read("result.json"))
    assert outcomes(result) == {"a": "done", "b": "failed", "c": "not started"}
    assert result["errors"][0]["code"] == "interrupted"


def test_a_second_signal_stops_at_once(project):
    configure(project, run("b", "sh", "-c", STUBBORN))
    program = started(project, *APPLY)
    program.send_signal(signal.SIGINT)
    wait_until(lambda: project.has("asked"))
    program.send_signal(signal.SIGINT)
    program.communicate(timeout=20)
    assert program.returncode == 130
    assert has_ended(project.read("pid"))
    assert json.loads(project.read("result.json"))["failed"] == ["b"]


def test_a_signal_reaches_a_program_that_a_plan_runs_on_a_thread(project):
    body = f"""
    from lely import process
    class S(Program):
        def plan(self, ctx):
            process.run(["sh", "-c", {TIDY!r}], ctx.root)
    """
    one_step(project, body)
    program = started(project, "plan", "-t", "dev")
    program.terminate()
    program.communicate()
    assert (program.returncode, project.read("tidied")) == (143, "tidied\n")


def test_a_step_that_swallows_the_signal_does_not_let_the_next_one_start(project):
    body = """
    import time
    class S(Program):
        command = ["true"]
        def apply(self, ctx, plan):
            try:
                (ctx.root / "started").touch()
                time.sleep(100)
            except BaseException:
                pass
    """
    module(project, "s.py", body)
    configure(project, {"name": "s", "uses": "./s.py:S"}, files("a", {"f": "x"}))
    program = started(project, *APPLY)
    program.terminate()
    program.communicate()
    assert (program.returncode, live(project)) == (143, {})


def test_two_applies_exclude_each_other_and_a_killed_one_leaves_no_lock_and_no_program(project):
    script = "[ -e started ] || { echo $$ > pid; touch started; exec sleep 100; }"
    configure(project, run("b", "sh", "-c", script))
    first = started(project, *APPLY)
    assert "another run" in project.lely(*APPLY, code=2).err
    project.lely("destroy", "-t", "dev", "--yes", code=2, error="another run")
    project.lely("apply", "-t", "other", "--yes")
    first.kill()
    first.communicate()
    wait_until(lambda: has_ended(project.read("pid")))
    project.lely(*APPLY)


def test_a_timeout_ends_the_program_and_its_children(project):
    job = run("b", "sh", "-c", "sleep 100 & echo $! > pid; wait") | {"timeout": 1}
    configure(project, job, files("a", {"f": "x"}))
    result = project.lely(*APPLY, "-f", "json", code=1).json
    assert (result["failed"], result["errors"][0]["code"]) == (["b"], "timeout")
    wait_until(lambda: has_ended(project.read("pid")))


@pytest.mark.parametrize("jobs", ["1", "8"])
@pytest.mark.parametrize("hang", ["time.sleep(1000)", "process.run(['sleep', '1000'], ctx.root)"])
def test_a_timeout_fails_a_plan_that_hangs(project, jobs, hang):
    body = f"""
    import time
    from lely import process
    class S(Program):
        def plan(self, ctx):
            try:
                {hang}
            except Exception:
                time.sleep(1000)
    """
    module(project, "s.py", body)
    configure(project, {"name": "s", "uses": "./s.py:S", "timeout": 0.3})
    assert "within 0.3 s" in project.lely("plan", "-t", "dev", "--jobs", jobs, code=1).err


@pytest.mark.parametrize("server", ["sleep 1000", "while :; do echo up; sleep 0.1; done"])
def test_a_program_that_leaves_a_server_behind_does_not_hold_the_run(project, server):
    configure(project, run("b", "sh", "-c", f"trap '' PIPE; {server} & echo $! > pid"))
    project.lely(*APPLY)
    assert not has_ended(project.read("pid"))
    os.kill(int(project.read("pid")), signal.SIGKILL)


def test_the_child_of_a_wrapper_also_gets_time_to_tidy_up(project):
    project.write("tidy.sh", TIDY)
    configure(project, run("b", "sh", "-c", "sh tidy.sh; echo never"))
    program = started(project, *APPLY)
    program.terminate()
    program.communicate()
    assert (program.returncode, project.read("tidied")) == (143, "tidied\n")


@pytest.mark.parametrize("method", ["plan(self, ctx)", "apply(self, ctx, plan)"])
def test_a_timeout_ends_the_programs_of_a_step_s_own_threads(project, method):
    body = f"""
    from concurrent.futures import ThreadPoolExecutor
    from lely import process
    class S(Program):
        command = ["sh", "-c", "echo $$ >> pid; exec sleep 1000"]
        def {method}:
            with ThreadPoolExecutor() as pool:
                pool.submit(process.run, self.command, ctx.root).result()
    """
    module(project, "s.py", body)
    configure(project, {"name": "s", "uses": "./s.py:S", "timeout": 1})
    assert "within 1 s" in project.lely(*APPLY, code=1).err
    assert has_ended(project.read("pid"))


def test_a_plan_that_ran_out_of_time_starts_no_more_programs(project):
    body = """
    import time
    from lely import process
    class S(Program):
        def plan(self, ctx):
            process.run(["sleep", "1000"], ctx.root)
            process.run(["touch", "again"], ctx.root)
    class Slow(Step):
        def plan(self, ctx):
            time.sleep(1.5)
            return StepPlan()
        apply = None
    """
    module(project, "s.py", body)
    slow = {"name": "slow", "uses": "./s.py:Slow"}
    configure(project, {"name": "s", "uses": "./s.py:S", "timeout": 0.3}, slow)
    assert "within 0.3 s" in project.lely("plan", "-t", "dev", code=1).err
    assert not project.has("again")


def test_a_full_log_does_not_stop_a_run_and_a_full_stdout_is_an_error(project):
    configure(project, run("b", "echo", "hello"), files("a", {"f": "x"}))
    with Path("/dev/full").open("w") as full:
        project.lely(*APPLY, stderr=full)
        said = project.lely("plan", "-t", "dev", stdout=full, code=1).err
    assert live(project) == {"a/f": "x"}
    assert "cannot write to stdout: No space left" in said


def test_a_closed_pipe_does_not_stop_a_run(project):
    configure(project, run("b", "seq", "20000"), files("a", {"f": "x"}))
    program = project.start("lely", *APPLY)
    program.stdout.close()
    program.stderr.close()
    assert program.wait() == 0
    assert live(project) == {"a/f": "x"}
