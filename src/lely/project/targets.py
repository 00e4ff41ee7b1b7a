"""One target's settings for a run: its rules, and the value of each variable."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

from lely.errors import ConfigError, LelyError, Place, UsageError, did_you_mean, raise_all
from lely.project.config import ConfigFile, Target, require_workspace_url
from lely.project.references import Reference, answered, fill
from lely.toolkit.documents import Located, Node, node_of, parse_yaml
from lely.toolkit.targets import find_target

_MAX_VARIABLE_BYTES = 1 << 20
_MAX_CHAIN = 30


class TargetSettings:
    """A `--var` flag beats the target's `vars`, which beat those of the top level."""

    def __init__(self, config: ConfigFile, name: str, flags: Mapping[str, str] = {}) -> None:
        if not name.strip():
            raise UsageError("the target is blank")
        self.name, self.flags, self._config = name, flags, config
        targets = config.target_rules
        declared = None if targets is None else targets[find_target(name, targets)]
        self._rules = declared or Target()
        self._written = {**config.vars, **self._rules.vars}
        for variable, text in flags.items():
            if variable not in config.variable_names:
                raise UsageError(
                    f"--var {variable}: the config declares no such variable",
                    suggestion=did_you_mean(variable, config.variable_names)
                    or "Declare it under `vars:`.",
                )
            self._written[variable] = _flag_value(variable, text, self._written.get(variable))
        self._values = {variable: self._written[variable] for variable in flags}
        self.variables: dict[str, Any] = {}
        for variable, node in sorted(self._written.items()):
            try:
                self.variables[variable] = _as_spelled(self._value(variable, node, ()))
            except _NoValue:  # only a step that uses it fails
                continue

    @property
    def protected(self) -> bool:
        return self._rules.protected

    @property
    def workspace(self) -> Literal[False] | str | None:
        workspace = self._rules.workspace
        if workspace is None:
            return None
        if workspace.value is False:
            return False
        url = self._text(workspace.node)
        require_workspace_url(url, workspace.node)
        return url

    @property
    def profile(self) -> str | None:
        return self._optional_text(self._rules.profile)

    @property
    def runs(self) -> str | None:
        return self._optional_text(self._config.runs)

    def answer(self, reference: Reference, node: Node, chain: tuple[str, ...] = ()) -> Node:
        """The value of `${target}` or `${var.NAME}`, where `node` refers to it."""
        if reference.kind == "target":
            return node_of(self.name, node)
        if reference.kind != "var":
            raise node.error(
                f"a variable cannot hold {reference}",
                "Pass the value with --var, or write the reference in the step's options.",
            )
        return self._value(reference.name, node, chain)

    def _value(self, name: str, at: Node, chain: tuple[str, ...]) -> Node:
        if name in self._values:
            return self._values[name]
        if name not in self._config.variable_names:
            suggestion = did_you_mean(name, self._config.variable_names)
            raise at.error(f"there is no variable '{name}'", suggestion)
        written = self._written.get(name)
        if written is None or written.value is None:
            raise _NoValue(
                f"the variable '{name}' has no value for target '{self.name}'",
                place=at.place,
                suggestion=f"Set it under the target's `vars:`, or pass --var {name}=VALUE.",
            )
        if name in chain:
            raise at.error(f"the variable '{name}' refers to itself: {' → '.join((*chain, name))}")
        if len(chain) > _MAX_CHAIN:
            raise at.error(f"variables refer to each other more than {_MAX_CHAIN} deep")

        def answer(reference: Reference, node: Node) -> Node:
            return self.answer(reference, node, (*chain, name))

        problems: list[LelyError] = []
        value = fill(written, lambda node, _: answered(node, answer), problems)
        if problems:
            raise problems[0]
        if len(json.dumps(_as_spelled(value))) > _MAX_VARIABLE_BYTES:
            raise written.error(f"the variable '{name}' is larger than 1 MiB")
        self._values[name] = value
        return value

    def _optional_text(self, setting: Located[str] | None) -> str | None:
        return self._text(setting.node) if setting else None

    def _text(self, node: Node) -> str:
        """A setting of lely's own. None is a secret, so here `${env.NAME}` is plain text."""

        def answer(reference: Reference, node: Node) -> Any:
            if reference.kind == "steps":
                raise node.error(f"{reference} can only stand in a step's options")
            if reference.kind != "env":
                return self.answer(reference, node)
            if not os.environ.get(reference.name):
                raise node.error(f"the environment variable {reference.name} is not set")
            return os.environ[reference.name]

        problems: list[LelyError] = []
        text = fill(node, lambda node, _: answered(node, answer), problems).text
        raise_all(problems)
        if not text:
            raise node.error("expected text that is not empty")
        return text


class _NoValue(ConfigError):
    pass


def _flag_value(name: str, text: str, default: Node | None) -> Node:
    """A flag is text, unless the variable's default, or the lack of one, allows more."""
    as_text = node_of(text, Place(f"--var {name}"))
    default_value = default.value if default else None
    if isinstance(default_value, str):
        return as_text
    if isinstance(default_value, list | dict):
        return parse_yaml(text.encode(), f"--var {name}")
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return as_text
    return as_text.holding(value, text) if isinstance(value, int | float) else as_text


def _as_spelled(node: Node) -> Any:
    """What a plan records. `1.10` and `1.1` are one number, and different as text."""
    if isinstance(node.value, dict):
        return {key: _as_spelled(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_as_spelled(child) for child in node.value]
    return node.text
