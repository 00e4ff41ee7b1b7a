"""Reaching Databricks: its command-line tool, and the sign-in that all steps of a run share."""

import configparser
import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from lely import process
from lely.errors import LelyError, Place, Refused
from lely.toolkit import http, masking

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

INSTALL_HINT = "Install the Databricks CLI: https://docs.databricks.com/dev-tools/cli/install.html"
_SIGN_IN_SECONDS = 20
_SDK_RETRY_SECONDS = 300


class CliError(process.ProcessError):
    """The Databricks CLI failed, or answered with something unexpected."""


class Cli(Protocol):
    def run(self, args: Sequence[str], cwd: Path) -> subprocess.CompletedProcess[str]:
        """Run `databricks` with these arguments. A non-zero exit is not raised."""


@dataclass(frozen=True)
class DatabricksCli:
    executable: Sequence[str] = ("databricks",)
    profile: str | None = None
    env: Mapping[str, str] | None = None

    def run(
        self, args: Sequence[str], cwd: Path, *, said: process.Said | None = None
    ) -> subprocess.CompletedProcess[str]:
        ours = list(args).index("--") if "--" in args else len(args)
        profile = ["--profile", self.profile] if self.profile else []
        command = [*self.executable, *args[:ours], *profile, *args[ours:]]
        return process.run(command, cwd, env=self.env, hint=INSTALL_HINT, said=said, check=False)

    def __repr__(self) -> str:
        return f"DatabricksCli({self.executable!r}, {self.profile!r})"  # env holds credentials


def answer(cli: Cli, args: Sequence[str], cwd: Path) -> dict[str, Any]:
    """The JSON object that a command prints."""
    result = cli.run([*args, "--output", "json"], cwd)
    what = " ".join(["databricks", *args[:2]])
    if result.returncode:
        raise CliError(process.failure(what, result).message)
    try:
        document = json.loads(result.stdout)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise CliError(f"{what} did not print a JSON object")
    return document


def heard(
    cli: Cli, args: Sequence[str], cwd: Path, said: process.Said
) -> subprocess.CompletedProcess[str]:
    """Run a command and pass on its lines: live from the real CLI, afterwards from any other."""
    if isinstance(cli, DatabricksCli):
        return cli.run(args, cwd, said=said)
    result = cli.run(args, cwd)
    for line in (result.stdout or "").splitlines() + (result.stderr or "").splitlines():
        said(line)
    return result


@dataclass(frozen=True)
class Connection:
    """A signed-in workspace."""

    host: str
    #: A pooled client for the workspace's REST API, which needs no SDK.
    http: http.Client
    #: Returns the SDK's client, made on first use.
    client: Callable[[], "WorkspaceClient"]

    @cached_property
    def identity(self) -> str:
        try:
            return str(self.http.get("/api/2.0/preview/scim/v2/Me")["userName"])
        except (http.HttpError, KeyError, TypeError) as error:
            raise _not_signed_in(error) from error


def same_host(one: str, other: str) -> bool:
    return _url(one).lower() == _url(other).lower()


def _url(host: str) -> str:
    scheme, _, rest = host.strip().rpartition("://")
    return f"{scheme or 'https'}://{rest.split('/')[0].split('?')[0].removesuffix(':443')}"


def sign_in(
    env: Mapping[str, str], profile: str | None = None, *, only: str | None = None
) -> Connection | None:
    """Find credentials as the SDK does; None if nothing at all is configured.

    With `only`, any other host is refused before a request goes to it.
    """
    profile = profile or env.get("DATABRICKS_CONFIG_PROFILE")
    settings = _settings(env, profile)
    if not settings:
        return None
    for name in ("token", "client_secret", "password", "azure_client_secret"):
        masking.register_credential(settings.get(name))
    if "host" in settings:
        _require_host(settings["host"], only)

    @cache
    def client() -> "WorkspaceClient":
        return _sdk_client(profile)

    by_token = settings.pop("auth_type", "pat") == "pat" and settings.keys() == {"host", "token"}
    if by_token and "?" not in settings["host"]:  # a query names a workspace id, for the SDK
        host, bearer = _url(settings["host"]), f"Bearer {settings['token'].strip()}"
        return Connection(host, http.Client(host, lambda: {"Authorization": bearer}), client)

    config = client().config
    _require_host(config.host, only)

    def headers() -> dict[str, str]:
        try:
            signed = dict(config.authenticate())
        except Exception as error:
            raise _not_signed_in(error) from error
        masking.register_credential(signed.get("Authorization", "").removeprefix("Bearer "))
        routing = {"X-Databricks-Workspace-Id": str(config.workspace_id)}
        return signed | (routing if config.workspace_id else {})

    return Connection(_url(config.host), http.Client(_url(config.host), headers), client)


#: With one of these in the environment, the SDK reads a profile only if one is named.
_CHOOSING = {
    "host": "DATABRICKS_HOST",
    "token": "DATABRICKS_TOKEN",
    "client_id": "DATABRICKS_CLIENT_ID",
    "client_secret": "DATABRICKS_CLIENT_SECRET",
    "username": "DATABRICKS_USERNAME",
    "password": "DATABRICKS_PASSWORD",
    "oidc_token_env": "DATABRICKS_OIDC_TOKEN_ENV",
    "oidc_token_filepath": "DATABRICKS_OIDC_TOKEN_FILEPATH",
    "metadata_service_url": "DATABRICKS_METADATA_SERVICE_URL",
    "google_service_account": "DATABRICKS_GOOGLE_SERVICE_ACCOUNT",
    "azure_workspace_resource_id": "DATABRICKS_AZURE_RESOURCE_ID",
}
#: These do the same. But other tools read them too, so alone they do not ask for a sign-in.
_SHARED_VARIABLES = (
    "ARM_USE_MSI",
    "ARM_CLIENT_ID",
    "ARM_CLIENT_SECRET",
    "ARM_TENANT_ID",
    "GOOGLE_CREDENTIALS",
)
_VARIABLES = _CHOOSING | {
    "auth_type": "DATABRICKS_AUTH_TYPE",
    "workspace_id": "DATABRICKS_WORKSPACE_ID",
    "account_id": "DATABRICKS_ACCOUNT_ID",
}


def _settings(env: Mapping[str, str], profile: str | None) -> dict[str, str]:
    """The settings that choose a host and a way to sign in. The environment beats a profile.

    These are the SDK's rules, kept here because importing the SDK takes longer than a plan.
    """
    settings = {name: env[variable] for name, variable in _VARIABLES.items() if env.get(variable)}
    if "DATABRICKS_RUNTIME_VERSION" in env and not settings:
        return {"auth_type": "runtime"}
    if not profile and any(map(env.get, (*_CHOOSING.values(), *_SHARED_VARIABLES))):
        return settings
    path = Path(env.get("DATABRICKS_CONFIG_FILE") or "~/.databrickscfg").expanduser()
    # As in the SDK, [DEFAULT] is a profile like any other, and lends nothing to the rest.
    file = configparser.ConfigParser(interpolation=None, default_section="\0", strict=False)
    try:
        file.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):  # its message would quote a line, perhaps a token
        raise LelyError(
            "not a valid profile file in UTF-8", place=Place(str(path)), code="sign-in"
        ) from None
    named = profile or file.get("__settings__", "default_profile", fallback=None)
    chosen = named or "DEFAULT"
    if chosen in file.sections() and chosen != "__settings__":
        names = (*_VARIABLES, "azure_client_secret")
        return {name: value for name in names if (value := file[chosen].get(name))} | settings
    if named:
        raise LelyError(f"there is no profile '{chosen}'", place=Place(str(path)), code="sign-in")
    return settings


def _require_host(host: str, only: str | None) -> None:
    if only and not same_host(host, only):
        raise Refused(
            f"this target belongs to {only}, and the credentials are for {_url(host)}",
            suggestion="Choose the target's own profile with -p.",
            code="wrong-host",
        )


def _sdk_client(profile: str | None) -> "WorkspaceClient":
    from databricks.sdk import WorkspaceClient
    from databricks.sdk.config import Config

    try:
        # Making a config calls the host, by default for five minutes.
        config = Config(
            profile=profile,
            retry_timeout_seconds=_SIGN_IN_SECONDS,
            http_timeout_seconds=_SIGN_IN_SECONDS,
        )
        config.retry_timeout_seconds, config.http_timeout_seconds = _SDK_RETRY_SECONDS, 60
        return WorkspaceClient(config=config)
    except Exception as error:
        raise _not_signed_in(error) from error


def _not_signed_in(error: Exception) -> LelyError:
    return LelyError(
        f"cannot sign in to Databricks: {error}",
        suggestion="Check the profile (-p), or DATABRICKS_HOST and its credentials.",
        code="sign-in",
    )
