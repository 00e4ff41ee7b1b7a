"""From a bucket's URL to a client that is signed in as the cloud's own tools would be."""

import os
import re
import shutil
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from obstore.store import AzureStore, GCSStore, S3Store

from lely.errors import ConfigError

Client = S3Store | AzureStore | GCSStore

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az", "abfs": "az", "abfss": "az"}
_SCHEMES |= {"azure": "az", "adl": "az"}
_AZURE_HOST = re.compile(r"([a-z0-9-]+)\.(?:dfs|blob)\.(core\.windows\.net|fabric\.microsoft\.com)")
_AZURE_CREDENTIAL = re.compile(r"AZURE_\w*(KEY|TOKEN|TOKEN_FILE|SECRET|CLIENT_ID|EMULATOR|TYPE)")
_RETRIES: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=30)}


@dataclass(frozen=True)
class Address:
    scheme: str
    #: The bucket, or `container@host`.
    authority: str
    #: As it is typed: a `%` or a space stands for itself.
    prefix: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """The errors do not quote the URL, since a wrong one may hold a credential."""
        scheme, separator, rest = url.partition("://")
        authority, _, prefix = rest.partition("/")
        if not separator or scheme.lower() not in _SCHEMES or not authority:
            raise ConfigError(
                f"a URL that starts with '{url.partition(':')[0]}:' does not name a bucket here",
                suggestion="Give a folder, or s3://BUCKET/PATH, gs://BUCKET/PATH, "
                "az://CONTAINER/PATH or abfss://CONTAINER@HOST/PATH.",
            )
        address = cls(scheme.lower(), authority, prefix.strip("/"))
        if "?" in rest or ":" in authority or ("@" in authority and address.cloud != "az"):
            raise ConfigError(
                "a bucket's URL cannot hold a credential, a port or a query",
                suggestion="Put those in the cloud's usual environment variables.",
            )
        if address.prefix and {"", ".", ".."} & set(address.prefix.split("/")):
            raise ConfigError("the path in a bucket's URL cannot have an empty part, '.' or '..'")
        return address

    @property
    def cloud(self) -> str:
        return _SCHEMES[self.scheme]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}/{self.prefix}".rstrip("/")


def connect(address: Address) -> Client:
    """A client for the whole bucket."""
    if address.cloud == "s3":
        return S3Store(address.authority, retry_config=_RETRIES, **_aws_settings())
    if address.cloud == "gs":
        return GCSStore(address.authority, retry_config=_RETRIES)
    container, _, host = address.authority.partition("@")
    return AzureStore(container, retry_config=_RETRIES, **_azure_settings(host))


def _aws_settings() -> dict[str, Any]:
    """obstore reads keys from the environment. Profiles, SSO and roles take botocore."""
    settings: dict[str, Any] = {}
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if not os.environ.get("AWS_ACCESS_KEY_ID") and not os.environ.get("AWS_SKIP_SIGNATURE"):
        from lely.toolkit.stores.aws_profiles import Profile

        profile = Profile()
        settings["credential_provider"] = profile.credential
        if profile.region and not os.environ.get("AWS_REGION"):
            settings["region"] = profile.region
        endpoint = endpoint or (None if os.environ.get("AWS_ENDPOINT") else profile.endpoint)
    if endpoint:
        settings["endpoint"] = endpoint
        settings["client_options"] = {"allow_http": endpoint.startswith("http://")}
    return settings


def _azure_settings(host: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if host:
        # Named apart, since obstore misreads the URL of a workspace with a space or a dot.
        if not (parts := _AZURE_HOST.fullmatch(host.lower())):
            raise ConfigError(
                "the host in this URL is not one of Azure Storage or OneLake",
                suggestion="Write ACCOUNT.dfs.core.windows.net, or "
                "onelake.dfs.fabric.microsoft.com.",
            )
        settings = {"account_name": parts[1], "use_fabric_endpoint": "fabric" in parts[2]}
    has_credential = any(_AZURE_CREDENTIAL.fullmatch(k) and v for k, v in os.environ.items())
    if not has_credential and shutil.which("az"):
        settings["use_azure_cli"] = True
    return settings
