"""Runs our command and a peer's as whole processes, in turn, and compares their medians."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(os.environ.get("LELY_PEERS") or Path(__file__).parents[2] / ".tox" / "peers")
HEADER = "| Work | lely | Peak memory | Peer | Ratio | Goal |\n|---|--:|--:|--:|--:|--:|"
CASES = []

_CLOUD = ("DATABRICKS_", "ARM_", "AZURE_", "GOOGLE_", "AWS_", "GITHUB_")
_CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(_CLOUD)}
_CLEAN |= {"NO_GCE_CHECK": "true", "DATABRICKS_CONFIG_FILE": os.devnull}
#: A small parent for each command, since a child's peak memory starts from its parent's.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
wall = time.perf_counter() - start
with open(sys.argv[1], "w") as figures:
    print(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Command:
    args: list
    cwd: Path
    env: dict = field(default_factory=dict)
    #: Called before each run, untimed.
    reset: Callable = lambda: None
    #: From stdout to the work that was done. It must be the same for both tools.
    work: Callable = lambda stdout: None
    code: int = 0

    def run(self):
        return _run(self)


@dataclass
class Case:
    name: str
    setup: Callable
    goal: float | None
    runs: int
    #: Whether CPU time is compared, not wall time.
    cpu: bool


def case(name, goal=None, runs=5, cpu=False):
    """Marks a generator that takes a folder, and yields our command and then those of any peers."""
    return lambda setup: CASES.append(Case(name, contextmanager(setup), goal, runs, cpu)) or setup


def ours(program):
    return Path(sys.executable).parent / program


def peer(requirement, program):
    """A program from a peer's own environment, which is installed on first use."""
    venv = PEERS / requirement.replace("==", "-")
    if not (venv / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", requirement], check=True)
        (venv / "installed").touch()
    return venv / "bin" / program


def measure(case, folder, runs):
    with case.setup(folder) as commands:
        warm_ups = 1 if runs > 1 else 0
        rounds = [[_run(command) for command in commands] for _ in range(warm_ups + runs)]
    for timed in rounds:
        assert all(run.work == timed[0].work for run in timed), f"{case.name}: the work differs"
    mine, *theirs = (
        statistics.median(run.cpu if case.cpu else run.wall for run in column)
        for column in zip(*rounds[warm_ups:], strict=True)
    )
    peak = max(timed[0].mebibytes for timed in rounds)
    against = f"{min(theirs):.2f} s | {min(theirs) / mine:.1f}x" if theirs else " | "
    goal = f"{case.goal}x" if case.goal else ""
    name = f"{case.name} (CPU)" if case.cpu else case.name
    return f"| {name} | {mine:.2f} s | {peak:.0f} MiB | {against} | {goal} |"


@dataclass
class _Run:
    wall: float
    cpu: float
    mebibytes: float
    work: object


def _run(command):
    command.reset()
    with tempfile.NamedTemporaryFile("r") as figures:
        ran = subprocess.run(
            [sys.executable, "-IS", "-c", _STOPWATCH, figures.name, *command.args],
            cwd=command.cwd,
            env=_CLEAN | command.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert ran.returncode == command.code, f"{command.args}\n{ran.stderr[-2000:]}"
        return _Run(*map(float, figures.read().split()), command.work(ran.stdout))
