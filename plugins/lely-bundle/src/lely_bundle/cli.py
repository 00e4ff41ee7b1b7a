"""The Databricks CLI's commands for one bundle, each held to the run's workspace."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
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
from lely_bundle.documents import Plan, SignIn, Summary
from lely_bundle.values import mask_credentials

T = TypeVar("T")

JSON = ("--output", "json")
_CONFIG_FILES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")
_STALE = re.compile("since the plan was created|does not match state|requires destructive actions")


@dataclass(frozen=True)
class BundleCli:
    ctx: Context[Any]
    path: str
    variables: Mapping[str, str | None]

    @property
    def folder(self) -> Path:
        return Path(os.path.realpath(self.ctx.root / self.path))

    def summary(self) -> Summary:
        """With the workspace's state, which the CLI otherwise skips for a cached one."""
        if not self.ctx.host:
            raise LelyError(
                "a bundle needs a Databricks workspace, and this run is not signed in to one",
                suggestion="Choose a profile with -p, or set DATABRICKS_HOST and its credentials.",
                code="sign-in",
            )
        inherited = {k: v for k, v in self.ctx.env.items() if k.startswith("BUNDLE_VAR_")}
        mask_credentials({**inherited, **self.variables})
        summary = _read(Summary, "bundle summary", self.bundle("summary", "--force-pull", *JSON))
        mask_credentials({name: one.get("value") for name, one in summary.variables.items()})
        if not same_host(host := self._host(summary), self.ctx.host):
            raise LelyError(
                f"the bundle deploys to {host}, and this run is signed in to {self.ctx.host}",
                suggestion="Choose its profile with -p, or correct the bundle's `workspace`.",
                code="wrong-host",
            )
        return summary

    def plan(self) -> tuple[Plan, CompletedProcess[str]]:
        printed = self.bundle("plan", *JSON)
        plan = _read(Plan, "bundle plan", printed)
        if plan.plan_version not in (None, 2):
            raise CliError(
                f"the CLI's plan has version {plan.plan_version}, and lely-bundle reads version 2",
                suggestion="Upgrade the Databricks CLI, or lely-bundle.",
            )
        return plan, printed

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
                suggestion=(
                    "If its resources are gone too, delete the CLI's outdated state in "
                    f"{self._own_folder() / 'bundle'}. Otherwise apply, then destroy."
                ),
            )

    def bundle(
        self, *command: str, passed: Sequence[str] = (), said: process.Said | None = None
    ) -> CompletedProcess[str]:
        variables = [var_flag(name, value or "") for name, value in self.variables.items()]
        after = ["--", *passed] if passed else []
        return self._run(
            ["bundle", *command, "--target", self.ctx.target, *variables, *after], said
        )

    def _host(self, summary: Summary) -> str:
        """The summary names a host only if the bundle does, but the CLI builds URLs from it."""
        if host := summary.workspace.get("host"):
            return str(host)
        if any(same_host(one.url, self.ctx.host) for one in summary.deployed if one.url):
            return self.ctx.host
        printed = self._run(["auth", "describe", "--target", self.ctx.target, *JSON])
        sign_in = _read(SignIn, "auth describe", printed)
        if sign_in.status != "success" or not sign_in.details.get("host"):
            raise LelyError(
                "the CLI cannot say which workspace the bundle deploys to",
                suggestion=f"Run `databricks auth describe -t {self.ctx.target}` in {self.folder}.",
                code="sign-in",
            )
        return str(sign_in.details["host"])

    def _run(self, args: list[str], said: process.Said | None = None) -> CompletedProcess[str]:
        with self._alone():
            if said:
                return heard(self.ctx.databricks, args, self.folder, said)
            return self.ctx.databricks.run(args, self.folder)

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
        """Where the CLI keeps its state. It looks for the bundle upwards, as is done here."""
        is_folder = os.path.isdir(self.folder)  # noqa: PTH112 - pathlib raises for a long name
        folders = (self.folder, *self.folder.parents) if is_folder else ()
        root = next((f for f in folders if any((f / n).is_file() for n in _CONFIG_FILES)), None)
        if not root:
            raise LelyError(f"there is no databricks.yml in {self.folder}", code="config")
        forced = self.ctx.env.get("DATABRICKS_BUNDLE_ROOT")
        if forced and (self.folder / forced).resolve() != root:
            raise LelyError(
                f"DATABRICKS_BUNDLE_ROOT would send the CLI to {forced}, not to {root}",
                suggestion="Unset it.",
                code="config",
            )
        return root / (self.ctx.env.get("DATABRICKS_BUNDLE_TMP") or ".databricks")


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
