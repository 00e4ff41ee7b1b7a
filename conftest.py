"""Fixtures for the tests of every distribution: throwaway projects, and real commands in them."""

import json
import os
import subprocess
import sys
import textwrap
import uuid
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from lely_kit import crashes, warm

CLOUD = ("DATABRICKS_", "ARM_", "AZURE_", "GOOGLE_", "AWS_", "GITHUB_", "GH_", "BUNDLE_", "GIT_")


def pytest_configure():
    crashes.watch_this_process()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark_address" in item.fixturenames:
            item.add_marker(pytest.mark.servers)


def pytest_terminal_summary(terminalreporter, config):
    if "not servers" in config.option.markexpr:
        terminalreporter.write_line(
            "Skipped: the tests marked `servers`, which need Spark, a bucket server or a browser, "
            "or are slow. .ci/run installs what they need and runs them."
        )


@pytest.fixture(autouse=True)
def no_crash(request):
    """A crash exits with 1 like any other failure, so a test could pass for the wrong reason."""
    yield
    seen = crashes.take()
    if seen and not request.node.get_closest_marker("crashes"):
        pytest.fail(f"an internal error, in a test not marked `crashes`:\n{seen[0]}", pytrace=False)


@pytest.fixture(scope="session", autouse=True)
def no_cloud_credentials(tmp_path_factory):
    """Nothing that a test starts finds an account, a profile or a metadata address."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(CLOUD) or name == "CI"]:
            patch.delenv(name)
        patch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path_factory.mktemp("home") / "none.cfg"))
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


@pytest.fixture(scope="session")
def spark_address():
    """`sc://127.0.0.1:PORT`: a Spark Connect server with Delta, which sees this machine's files."""
    if not os.environ.get("LELY_TEST_SPARK"):
        pytest.skip("needs a Spark Connect server's address in LELY_TEST_SPARK; see .ci/spark")
    return os.environ["LELY_TEST_SPARK"]


@pytest.fixture(scope="session")
def spark(spark_address):
    """A session in ANSI mode and UTC. Other tests use the same server at the same time."""
    # pyspark takes a process without a main file, such as an xdist worker, for its own doctests.
    vars(sys.modules["__main__"]).setdefault("__file__", __file__)
    with warnings.catch_warnings(action="ignore"):  # about pandas, which the tests do not use
        from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(spark_address).create()
    # On a busy server, the client has waited for ever to reattach to a query that had ended.
    session.client.disable_reattachable_execute()
    session.conf.set("spark.sql.ansi.enabled", "true")
    session.conf.set("spark.sql.session.timeZone", "UTC")
    # Compiling a query to Java takes longer than running it on a test's few rows.
    session.conf.set("spark.sql.codegen.wholeStage", "false")
    yield session
    session.stop()


@pytest.fixture
def spark_schema(spark):
    """A name for a schema in `spark_catalog`. It does not exist yet, and is dropped afterwards."""
    name = f"s_{uuid.uuid4().hex[:12]}"
    yield name
    spark.sql(f"DROP SCHEMA IF EXISTS {name} CASCADE")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Project:
    """A folder to write files into and to run commands in."""

    root: Path
    env: dict = field(default_factory=dict)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        if text.lstrip().startswith("#!"):
            path.chmod(0o755)
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def has(self, name):
        return (self.root / name).exists()

    def variables(self, env):
        """The tested environment's programs come first on PATH."""
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return {**os.environ, "PATH": path, **self.env, **(env or {})}

    def start(self, *command, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return crashes.WatchedProgram(
            [str(part) for part in command],
            env=self.variables(env),
            encoding="utf-8",
            **{"cwd": self.root, **pipes, **options},
        )

    def finish(self, command, env, options):
        if warm.can_run(command, self.variables(env), options):
            cwd = options.get("cwd", self.root)
            code, *outputs = warm.run(list(map(str, command)), cwd, self.variables(env), 300)
            crashes.watch_outputs(outputs)
            return code, *outputs
        with self.start(*command, env=env, **options) as program:
            try:
                outputs = program.communicate(timeout=300)
            finally:
                program.kill()
        return program.returncode, *outputs

    def run(self, *command, code=0, error=None, env=None, **options):
        """Run a command to its end. It must exit with `code` (None: any), and print `error`."""
        exit_code, out, err = self.finish(command, env, options)
        assert code in (None, exit_code), f"exit {exit_code}\n{out}\n{err}"
        assert "--debug" in command or "Traceback (most recent" not in (err or ""), err
        assert error is None or error in f"{out}{err}", f"{out}\n{err}"
        return Ran(exit_code, out, err)

    def run_unprivileged(self, *command, **options):
        """File modes count, also for root."""
        bound = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
        return self.run(*bound * (os.geteuid() == 0), *command, **options)

    def lely(self, *args, **options):
        return self.run("lely", *args, **options)


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    return Project(root)
