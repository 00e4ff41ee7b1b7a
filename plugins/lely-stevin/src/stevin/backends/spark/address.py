"""The `sc://` URL of a target. Only its host and port are ever shown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from lely.errors import ConfigError
from lely.toolkit import masking

_DEFAULT_PORT = 15002
_VARIABLE = re.compile(r"\$\{env\.(\w+)\}")
_URL = re.compile(
    r"sc://(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>\d{1,5}))?(?:/(?P<rest>(?:;[^;\s]*)*))?"
)
#: Spark sends any other parameter as a header, which is how some hosts take their token.
_NO_SECRETS = ("use_ssl", "user_id", "user_agent", "session_id", "grpc_max_message_size")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    url: str = field(repr=False)

    def __str__(self) -> str:
        return f"sc://{self.host}:{self.port}"

    @classmethod
    def parse(cls, written: str, env: Mapping[str, str]) -> "Address":
        """Fills in `${env.NAME}`, and from then on masks each token in all output."""
        url = _VARIABLE.sub(lambda name: _variable(name[1], env), written).strip()
        masking.register_credential(env.get("SPARK_CONNECT_AUTHENTICATE_TOKEN"))
        match = _URL.fullmatch(url)
        if not match or "${" in url or int(match["port"] or 0) > 0xFFFF:
            raise ConfigError(  # the URL is not quoted, since a token may be anywhere in it
                "the target's `spark` is not a Spark Connect URL",
                suggestion="Write sc://HOST:PORT, or sc://HOST:PORT/;token=${env.NAME}.",
            )
        parameters = []
        for parameter in filter(None, (match["rest"] or "").split(";")):
            name, _, value = parameter.partition("=")
            if not value:
                raise ConfigError("each parameter in the target's `spark` must be NAME=VALUE")
            if name not in _NO_SECRETS:
                register = masking.register if name == "token" else masking.register_credential
                register(value)
                register(unquote(value))
            # A token often ends in `=`, which PySpark takes only when it is encoded.
            parameters.append(f"{name}={value.replace('=', '%3D')}")
        host, port = match["host"].lower(), int(match["port"] or _DEFAULT_PORT)
        suffix = "/;" + ";".join(parameters) if parameters else ""
        return cls(host, port, f"sc://{host}:{port}{suffix}")


def holds_secret(written: str) -> bool:
    """Whether a token is written out in the URL, and not taken from a variable."""
    parameters = (parameter.partition("=") for parameter in written.split(";")[1:])
    values = (value for name, _, value in parameters if value and name not in _NO_SECRETS)
    return "@" in written.partition(";")[0] or not all(map(_VARIABLE.fullmatch, values))


def _variable(name: str, env: Mapping[str, str]) -> str:
    if not env.get(name, "").strip():
        raise ConfigError(f"the target's `spark` needs the environment variable {name}")
    return env[name].strip()
