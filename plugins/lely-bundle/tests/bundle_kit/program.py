"""The `databricks` program. It keeps its workspace in the folder $STAND_IN, and has the traps
of the real one. A command line that it does not know is recorded, and fails the test.
"""

import csv
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path

from bundle_kit import engine
from bundle_kit.config import Failure, load, set_variables

HOME = Path(os.environ["STAND_IN"])
VERSION = "1.13.0"
SWITCHES = {"--force-pull", "--auto-approve", "--force", "--full-refresh-all", "--refresh-all"}
PIPELINE = {"--full-refresh-all", "--refresh-all", "--refresh"}
BUNDLE = {"--target", "--profile", "--var"}
ASKS_FIRST = {"schemas", "volumes", "pipelines", "dashboards"}


class Unknown(Exception):
    pass


def say(line):
    print(line, file=sys.stderr, flush=True)


def show(document):
    text = json.dumps(document, indent=2, ensure_ascii=False)
    print(text.replace("&", "\\u0026").replace("<", "\\u003c"))  # as Go does


def record(name, entry):
    with (HOME / name).open("a") as file:
        file.write(json.dumps(entry) + "\n")


def read(path, default):
    return json.loads(path.read_text()) if path.exists() else default


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


class Command:
    def __init__(self, flags, words, passed):
        self.flags, self.words, self.passed = flags, words, passed
        self.config, self.host = load(flags["--target"], flags.get("--profile"))
        self.name = self.config["bundle"]["name"]
        self.remote = HOME / self.name / flags["--target"]
        self.cache = Path(".databricks/bundle", flags["--target"], "resources.json")
        self.direct = self.config["bundle"].get("engine") != "terraform"

    @cached_property
    def live(self):
        return read(HOME / self.name / "live.json", {})

    def hook(self, name):
        script = self.config.get("experimental", {}).get("scripts", {}).get(name)
        if script and subprocess.run(script, shell=True, stdout=sys.stderr).returncode:
            raise Failure(f"the {name} script failed")

    def state(self, pull=True):
        """The higher serial wins, so the cache outlives a deployment that was destroyed."""
        found = [read(self.cache, None)]
        if pull or not found[0]:
            found.append(read(self.remote / "state.json", None))
        if len({state["lineage"] for state in filter(None, found)}) > 1:
            raise Failure("lineage mismatch in state files")
        state = max(filter(None, found), key=lambda one: one["serial"], default=None)
        if state:
            write(self.cache, state)
        return state or {"serial": 0, "nodes": {}}

    def carry_out(self, plan, state):
        for node, entry in plan.items():
            guarded = engine.at(self.config, node).get("lifecycle", {}).get("prevent_destroy")
            if guarded and entry["action"] in ("delete", "recreate"):
                raise Failure(f"{node} has lifecycle.prevent_destroy set")
        engine.apply(plan, state, self.live, self.direct)
        for node, entry in plan.items():
            if re.fullmatch(r"resources\.schemas\.\w+", node) and entry["action"] == "create":
                self.sql(f"CREATE SCHEMA {state['nodes'][node]['id']}")
        state |= {
            "lineage": state.get("lineage", str(time.time_ns())),
            "serial": state["serial"] + 1,
        }
        write(HOME / self.name / "live.json", self.live)
        write(self.remote / "state.json", state)
        write(self.cache, state)

    def sql(self, statement):
        """A test that has a warehouse sees there what the bundle makes."""
        if warehouse := os.environ.get("DATABRICKS_WAREHOUSE_ID"):
            from urllib.request import Request, urlopen

            body = {"warehouse_id": warehouse, "statement": statement}
            url = f"{self.host}/api/2.0/sql/statements"
            signed = {"Authorization": f"Bearer {os.environ['DATABRICKS_TOKEN']}"}
            with urlopen(Request(url, json.dumps(body).encode(), signed)) as reply:
                answer = json.load(reply)
            if answer["status"]["state"] != "SUCCEEDED":
                raise Failure(answer["status"]["error"]["message"])

    def fresh_plan(self):
        self.hook("prebuild")
        bundle = self.config["bundle"]
        actual = bundle["git"].get("actual_branch")
        if actual and actual != bundle["git"]["branch"] and "--force" not in self.flags:
            raise Failure("not on the right Git branch: to deploy anyway, use --force")
        running = os.environ.get("STAND_IN_RUNNING")
        if running and bundle.get("deployment", {}).get("fail_on_active_runs"):
            raise Failure(f"job {running} is running")
        wanted, libraries = engine.build(self.config)
        return engine.plan(wanted, self.state(), self.live), libraries

    def describe(self):
        if not self.host:
            return show({"status": "error", "error": {}, "details": {"auth_type": ""}})
        return show({"status": "success", "details": {"auth_type": "pat", "host": self.host}})

    def get_status(self):
        if self.words != [self.config["workspace"]["state_path"]] or not self.remote.exists():
            raise Failure(f"Path ({self.words[0]}) doesn't exist.")
        show({"object_type": "DIRECTORY", "path": self.words[0]})

    def summary(self):
        state = self.state(pull="--force-pull" in self.flags)
        show(engine.summary(self.config, state, self.host))

    def plan(self):
        plan, state = self.fresh_plan()[0], self.state()
        if self.direct:
            head = {key: state[key] for key in ("lineage", "serial") if state["serial"]}
            head["plan_version"], plan = 2, engine.redacted(plan)
        else:
            head, plan = {}, {node: {"action": entry["action"]} for node, entry in plan.items()}
        show({"cli_version": VERSION, "plan": plan, **head, **read(Path("plan-overlay.json"), {})})

    def saved_plan(self):
        saved = json.loads(Path(self.flags["--plan"]).read_text())
        if not self.direct:
            raise Failure("--plan is only supported with direct engine")
        if "lineage" in saved and saved["serial"] != self.state()["serial"]:
            raise Failure("plan serial does not match state serial")
        return saved["plan"], []

    def deploy(self):
        self.hook("predeploy")
        plan, libraries = self.saved_plan() if "--plan" in self.flags else self.fresh_plan()
        edited = any("etag" in entry.get("changes", ()) for entry in plan.values())
        if edited and not {"--plan", "--force"} & self.flags.keys():
            raise Failure("dashboard has been modified remotely")
        if (self.remote / "deploy.lock").exists():
            raise Failure("deploy lock acquired by someone@example.com")
        say("Uploading bundle files...")
        write(self.remote / "libraries.json", libraries)
        write(self.remote / "files.json", {f.name: f.read_text() for f in Path().glob("*.py")})
        if "--auto-approve" not in self.flags and any(
            node.split(".")[1] in ASKS_FIRST and entry["action"] in ("delete", "recreate")
            for node, entry in plan.items()
            if node.count(".") == 2 and not entry.get("gone")
        ):
            raise Failure("the deployment requires destructive actions")
        self.carry_out(plan, self.state())
        self.hook("postdeploy")

    def destroy(self):
        if "--auto-approve" not in self.flags:
            raise Failure("please specify --auto-approve")
        if not self.remote.exists():
            return say("No active deployment found to destroy!")
        state = self.state()
        self.carry_out(engine.plan({}, state, self.live), state)
        return shutil.rmtree(self.remote)

    def run(self):
        (resource,) = self.words
        deployed = self.state()["nodes"].get(f"resources.{resource}")
        if not deployed:
            raise Failure(f"resource {resource} not found or not yet deployed")
        if self.passed and not resource.startswith("jobs."):
            raise Failure(f"received {len(self.passed)} unexpected positional arguments")
        flags = [
            f"{name}={self.flags[name]}".rstrip("=") for name in self.flags if name in PIPELINE
        ]
        record("runs.jsonl", {"resource": resource, "args": self.passed or flags})
        say(f"Run URL: {self.host}/jobs/{deployed['id']}/runs/1")
        self.hook("preinit")
        as_json = self.flags.get("--output") == "json"
        if not resource.startswith("jobs."):
            return
        result = os.environ.get("STAND_IN_RESULT", "SUCCESS")
        say(f'2027-01-01 00:00:00 "{resource}" TERMINATED {result}')
        if result in ("FAILED", "CANCELED", "TIMEDOUT"):
            raise Failure(f"run {result.lower()}")
        logs = os.environ.get("STAND_IN_LOGS", "done")
        if result == "SUCCESS" and as_json:
            show({"task_outputs": [{"TaskKey": "main", "Output": {"logs": logs}, "EndTime": 1}]})
        elif result == "SUCCESS":
            print(logs)


COMMANDS = {
    ("auth", "describe"): (Command.describe, {"--target", "--profile", "--output"}),
    ("bundle", "summary"): (Command.summary, BUNDLE | {"--output", "--force-pull"}),
    ("workspace", "get-status"): (Command.get_status, {"--target", "--profile", "--output"}),
    ("bundle", "plan"): (Command.plan, BUNDLE | {"--output", "--force"}),
    ("bundle", "deploy"): (Command.deploy, BUNDLE | {"--plan", "--auto-approve", "--force"}),
    ("bundle", "destroy"): (Command.destroy, BUNDLE | {"--auto-approve"}),
    ("bundle", "run"): (Command.run, BUNDLE | PIPELINE | {"--output"}),
}


def parse(args):
    action, known = COMMANDS.get(tuple(args[:2]), (None, ()))
    flags, words, rest = {"--var": []}, [], iter(args[2:])
    for arg in rest:
        name, equals, value = arg.partition("=")
        if arg == "--":
            break
        if not arg.startswith("-"):
            words.append(arg)
        elif name not in known:
            raise Unknown
        elif name == "--var":
            flags[name].append(value if equals else next(rest))
        else:
            flags[name] = value if equals or name in SWITCHES else next(rest)
    is_run = action is Command.run
    takes_a_word = is_run or action is Command.get_status
    lacks_format = "--output" in known and not is_run and flags.get("--output") != "json"
    if not action or "--target" not in flags or len(words) != takes_a_word or lacks_format:
        raise Unknown
    return action, flags, words, list(rest)


def main(args):
    record("calls.jsonl", {"folder": Path.cwd().name, "args": args})
    if args == ["--version"]:
        return print(f"Databricks CLI v{VERSION}")
    try:
        action, *arguments = parse(args)
        fcntl.flock(os.open(".", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (Unknown, BlockingIOError) as error:
        fault = "an unknown command" if isinstance(error, Unknown) else "two commands at once"
        record("faults.jsonl", [fault, *args])
        return f"Error: {fault}"
    time.sleep(float(os.environ.get("STAND_IN_SECONDS", 0)))
    try:
        command = Command(*arguments)
        if args[0] == "bundle":
            records = csv.reader(command.flags["--var"], strict=True)
            set_variables(command.config, [pair for pairs in records for pair in pairs])
        return action(command)
    except (Failure, csv.Error) as error:
        return f"Error: {error}"
