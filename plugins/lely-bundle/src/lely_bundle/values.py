"""A bundle's values as a plan shows and compares them."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lely.toolkit import masking

#: `dynamic_version` puts the time of the build into a wheel's name.
_BUILD_TIME = re.compile(r"\+\d[\d.]{7,}(?=-[\w.-]+\.whl)")
_CREDENTIAL = re.compile(
    r"(password|passwd|secret|token|(api|access|account|private|secret)[-_.]?key|plaintext)"
    # A parameter is listed by its name, and Spark puts the storage account after the setting.
    r"('\]\.(default|value)|\.\w+\.\w+\.core\.windows\.net)?\W*$",
    re.IGNORECASE,
)


def credentials(variables: Mapping[str, Any]) -> Iterator[str]:
    """A bundle cannot mark a variable as secret, so its name has to tell."""
    for name, value in variables.items():
        if isinstance(value, dict):  # a complex variable
            yield from credentials(value)
        elif is_credential(name) and isinstance(value, str | int) and not isinstance(value, bool):
            yield str(value)


def mask_credentials(variables: Mapping[str, Any]) -> None:
    for credential in credentials(variables):
        masking.register_credential(credential)


def short_credentials(variables: Mapping[str, Any]) -> set[str]:
    """Those that would match other text by chance, and so are masked only in their own fields."""
    return {value for value in credentials(variables) if 0 < len(value) < masking.DISTINCTIVE}


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def steady(value: Any) -> Any:
    """The value without what differs from one build to the next."""
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items()}
    if isinstance(value, list):
        return [steady(item) for item in value]
    return _BUILD_TIME.sub("+<build>", value) if isinstance(value, str) else value


def shown(value: Any) -> str:
    return json.dumps(_hidden(masking.mask_data(value)), ensure_ascii=False, sort_keys=True)


def _hidden(value: Any) -> Any:
    if isinstance(value, dict):
        named = ("default", "value") if is_credential(str(value.get("name"))) else ()
        return {
            key: masking.MASK if key in named or is_credential(key) else _hidden(item)
            for key, item in value.items()
        }
    return [_hidden(item) for item in value] if isinstance(value, list) else value


def digest(value: Any) -> str:
    """It does not depend on any secret's text."""
    return hashlib.sha256(shown(steady(value)).encode()).hexdigest()[:16]
