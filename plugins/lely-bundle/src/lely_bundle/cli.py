"""The Databricks CLI's commands for one bundle, each held to the run's workspace."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import msgspec

from lely import process
from lely.databricks import CliError, heard, same_host
from lely.errors import LelyError, Refused
from lely.step import Context
from lely.toolkit import stopping
from lely.toolkit.files import ignored_folder
from lely.toolkit.locks import exclusive
from lely_bundle import mirror
from lely_bundle.documents import Plan, SignIn, Summary
from lely_bundle.values import mask_credentials

T = TypeVar("T")

JSON = ("--output", "json")
_IS_RUNNING = re.compile(r"\b(?:job|pipeline) \S+ is running")
_NO_SUCH_PATH = re.compile(r"(?i)does(n't| not) exist|not found")
_STATE_FILES = ("resources.json", "resources.json.wal", "terraform/terraform.tfstate")
_STALE = re.compile("since the plan was created|does not match state|requires destructive actions")


@dataclass(frozen=True)
class Planned:
    plan: Plan
    #: As it was printed. It holds variables in clear text, so it is never saved.
    printed: str
    warnings: list[str]
    #: The job or pipeline for which `fail_on_active_runs` would stop a deploy now.
    running: str | None = None


@dataclass(frozen=True)
class BundleCli:
    ctx: Context[Any]
    path: str
    variables: Mapping[str, str | None]
    target: str

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.ctx.root / self.path))

    @property
    def given_variables(self) -> dict[str, str | None]:
        """Those of the environment and of the step."""
        env = self.ctx.env
        inherited = {name: env[name] for name in env if name.startswith("BUNDLE_VAR_")}
        return {**inherited, **self.variables}

    def summary(self) -> Summary:
        """With the workspace's state, which the CLI otherwise skips for a cached one."""
        if not self.ctx.host:
            raise LelyError(
                "a bundle needs a Databricks workspace, and this run is not signed in to one",
                suggestion="Choose a profile with -p, or set DATABRICKS_HOST and its credentials.",
                code="sign-in",
            )
        mask_credentials(self.given_variables)
        printed = self.bundle("summary", "--force-pull", *JSON)
        if printed.returncode and "lineage mismatch in state files" in printed.stderr:
            self._set_the_cache_aside()
            printed = self.bundle("summary", "--force-pull", *JSON)
        summary = _read(Summary, "bundle summary", printed)
        mask_credentials(summary.values)
        if not same_host(host := self._host(summary), self.ctx.host):
            raise LelyError(
                f"the bundle deploys to {host}, and this run is signed in to {self.ctx.host}",
                suggestion="Choose its profile with -p, or correct the bundle's `workspace`.",
                code="wrong-host",
            )
        return summary

    def _set_the_cache_aside(self) -> None:
        """It is of a deployment that was destroyed elsewhere. The workspace has a newer one."""
        cache, stamp = self._cache(), time.strftime("%Y%m%dT%H%M%S")
        with self._alone():
            for name in _STATE_FILES:
                if (cache / name).exists():
                    (cache / name).rename(cache / f"{name}.{stamp}.outdated")
        self.ctx.log.info(f"set aside the state of an earlier deployment, in {cache}")

    def has_cached_state(self) -> bool:
        return any((self._cache() / name).exists() for name in _STATE_FILES)

    def has_remote_state(self, summary: Summary) -> bool:
        """Without it the CLI uses its cached state, and does not say so."""
        path = summary.workspace.get("state_path") or f"{summary.root_path}/state"
        result = self._run(["workspace", "get-status", path, "--target", self.target, *JSON])
        if result.returncode and not _NO_SUCH_PATH.search(result.stderr):
            raise process.failure("databricks workspace get-status", result)
        return not result.returncode

    def edited_summary(
        self, summary: Summary, edit: Callable[[bytes], bytes], variables: Mapping[str, str]
    ) -> Summary | None:
        """The summary with the config edited and these variables set.

        None if that changes nothing, or if the CLI cannot resolve the bundle so.
        """
        root = self._root()
        edited = mirror.edited_config(root, summary.include, edit)
        if not (edited or variables):
            return None
        cli = replace(self, variables={**self.variables, **variables})
        with mirror.mirrored(root, edited) as folder:
            result = cli._in_mirror(folder, "summary", *JSON)
        return None if result.returncode else _read(Summary, "bundle summary", result)

    def _in_mirror(self, folder: Path, *command: str) -> CompletedProcess[str]:
        result = self.bundle(*command, folder=folder)
        result.stdout = result.stdout.replace(str(folder), str(self._root()))
        result.stderr = result.stderr.replace(str(folder), str(self._root()))
        return result

    def plan(self, summary: Summary) -> Planned:
        """`bundle plan` runs a deploy's checks. They are passed by here, and made at the deploy."""
        command = ("plan", "--force", *JSON)  # on any branch
        result = self.bundle(*command)
        running = _IS_RUNNING.search(result.stderr) if result.returncode else None
        if running:
            root, edit = self._root(), mirror.without_the_check_for_active_runs
            with mirror.mirrored(root, mirror.edited_config(root, summary.include, edit)) as folder:
                result = self._in_mirror(folder, *command)
        plan = _read(Plan, "bundle plan", result)
        if plan.plan_version not in (None, 2):
            raise CliError(
                f"the CLI's plan has version {plan.plan_version}, and lely-bundle reads version 2",
                suggestion="Upgrade the Databricks CLI, or lely-bundle.",
            )
        warnings = re.findall("(?m)^Warning: .*", result.stderr or "")
        return Planned(plan, result.stdout, warnings, running[0] if running else None)

    def deploy(self, *flags: str) -> None:
        result = self.bundle("deploy", *flags, said=self.ctx.log.info)
        if not result.returncode:
            return
        failure, words = process.failure("databricks bundle deploy", result), process.wrote(result)
        if _STALE.search(words):
            advice = "The deployment has changed. Make a new plan, and review that."
            raise Refused(failure.message, suggestion=advice, code="stale-plan")
        if "deploy lock acquired by" in words:
            advice = "If that deploy was killed, run `databricks bundle deploy --force-lock` once."
            raise Refused(failure.message, suggestion=advice, code="locked")
        raise failure

    def deploy_plan(self, printed: str) -> None:
        with TemporaryDirectory(prefix="lely-bundle-") as private:  # the plan holds variables
            file = Path(private, "plan.json")
            file.write_text(printed, encoding="utf-8")
            self.deploy("--plan", str(file), "--auto-approve")

    def destroy(self) -> None:
        result = self.bundle("destroy", "--auto-approve", said=self.ctx.log.info)
        if result.returncode:
            raise process.failure("databricks bundle destroy", result)
        if "No active deployment found" in process.wrote(result):
            raise CliError(
                "the CLI destroyed nothing: the bundle's folder in the workspace is gone",
                suggestion="Its resources are still there. Apply, and then destroy.",
            )

    def bundle(
        self,
        *command: str,
        passed: Sequence[str] = (),
        said: process.Said | None = None,
        folder: Path | None = None,
    ) -> CompletedProcess[str]:
        variables = [var_flag(name, value or "") for name, value in self.variables.items()]
        after = ["--", *passed] if passed else []
        return self._run(
            ["bundle", *command, "--target", self.target, *variables, *after], said, folder
        )

    def _host(self, summary: Summary) -> str:
        """The summary names a host only if the bundle does, but the CLI builds URLs from it."""
        if host := summary.workspace.get("host"):
            return str(host)
        if any(same_host(resource.url or "", self.ctx.host) for resource in summary.deployed):
            return self.ctx.host
        printed = self._run(["auth", "describe", "--target", self.target, *JSON])
        sign_in = _read(SignIn, "auth describe", printed)
        if sign_in.status != "success" or not sign_in.details.get("host"):
            raise LelyError(
                "the CLI cannot say which workspace the bundle deploys to",
                suggestion=f"Run `databricks auth describe -t {self.target}` in {self.folder}.",
                code="sign-in",
            )
        return str(sign_in.details["host"])

    def _run(
        self, args: list[str], said: process.Said | None = None, folder: Path | None = None
    ) -> CompletedProcess[str]:
        with self._alone():
            if said:
                return heard(self.ctx.databricks, args, folder or self.folder, said)
            return self.ctx.databricks.run(args, folder or self.folder)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Two commands in one folder corrupt the CLI's state, also if one of them only reads."""
        lock, waiting = ignored_folder(self._own_folder()) / "lely.lock", False
        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(exclusive(lock, f"waiting for a command in {self.folder}"))
                    break
                except Refused as busy:
                    if not waiting:
                        self.ctx.log.info(busy.message)
                    waiting = True
                    stopping.check()
                    time.sleep(0.02)
            yield

    def _own_folder(self) -> Path:
        return self._root() / (self.ctx.env.get("DATABRICKS_BUNDLE_TMP") or ".databricks")

    def _cache(self) -> Path:
        """Where the CLI keeps its copy of the state."""
        parent = "" if self.ctx.env.get("DATABRICKS_BUNDLE_TMP") else "bundle"
        return self._own_folder() / parent / self.target

    def _root(self) -> Path:
        """The CLI looks for the bundle upwards, as is done here."""
        is_folder = os.path.isdir(self.folder)  # noqa: PTH112 - pathlib raises for a long name
        folders = (self.folder, *self.folder.parents) if is_folder else ()
        root = next(
            (up for up in folders if any((up / name).is_file() for name in mirror.CONFIG_FILES)),
            None,
        )
        if not root:
            raise LelyError(f"there is no databricks.yml in {self.folder}", code="config")
        forced = self.ctx.env.get("DATABRICKS_BUNDLE_ROOT")
        if forced and (self.folder / forced).resolve() != root:
            raise LelyError(
                f"DATABRICKS_BUNDLE_ROOT would send the CLI to {forced}, not to {root}",
                suggestion="Unset it.",
                code="config",
            )
        return root


def var_flag(name: str, value: str) -> str:
    """The CLI reads each `--var` as a line of CSV."""
    pair = f"{name}={value}"
    return '--var="{}"'.format(pair.replace('"', '""')) if {*pair} & {*',"'} else f"--var={pair}"


def _read(kind: type[T], command: str, result: CompletedProcess[str]) -> T:
    if result.returncode:
        result.stdout = ""  # it may be the whole config, variables and all
        raise process.failure(f"databricks {command}", result)
    try:
        return msgspec.json.decode(result.stdout, type=kind)
    except msgspec.DecodeError as error:
        raise CliError(f"cannot read what `databricks {command}` printed: {error}") from None
