"""A config with its plugins loaded, and every option and reference checked. Needs no workspace."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from lely.errors import LelyError, did_you_mean, raise_all
from lely.model import Output
from lely.project import registry
from lely.project.config import ConfigFile, StepEntry, config_path, extension_entries, read_config
from lely.project.extensions import Extension, load_extensions
from lely.project.modules import forget_files
from lely.project.options import OptionReader, config_hash
from lely.project.provider import Provider
from lely.project.references import Declarations, Reference, fill, pending
from lely.project.targets import TargetSettings
from lely.toolkit.documents import Located, Node
from lely.toolkit.targets import is_glob, matches

T = TypeVar("T")

_MOST_SUGGESTIONS = 100


@dataclass(frozen=True)
class StepInput:
    """What a step takes from one above it: an output, or with no `output` the whole step."""

    node: Node = field(compare=False)
    label: str
    step: str
    path: tuple[str, ...] = ()
    output: Output | None = None

    @property
    def source(self) -> str:
        return ".".join((self.step, *self.path))

    @property
    def output_name(self) -> str:
        """The part of the path that names the output; the rest walks into its value."""
        return ".".join(self.path[: len(self.output.parts)]) if self.output else ""


@dataclass(frozen=True)
class ProjectStep:
    name: str
    uses: str
    provider: Provider
    #: Its `with:`, as written.
    written: Node
    #: The options that it gives, as far as they can be read offline.
    values: Mapping[str, Any]
    targets: tuple[str, ...] | None
    timeout: float | None
    outputs: tuple[Output, ...]
    inputs: tuple[StepInput, ...]
    #: Its references to the environment, to variables and to the target, and where each stands.
    settings: tuple[tuple[Reference, Node], ...]
    config_hash: str

    def runs_for(self, target: str) -> bool:
        return self.targets is None or matches(target, self.targets)

    @property
    def env_names(self) -> list[str]:
        return [reference.name for reference, _ in self.settings if reference.kind == "env"]

    @cached_property
    def declarations(self) -> Declarations:
        return Declarations(self.outputs)

    @property
    def sources(self) -> set[str]:
        return {step_input.step for step_input in self.inputs}

    @property
    def every_deploy(self) -> bool:
        """Whether it takes something that only a run can give."""
        return any(
            step_input.output and step_input.output.known == "run" for step_input in self.inputs
        )


@dataclass(frozen=True)
class Project:
    root: Path
    steps: tuple[ProjectStep, ...]
    config: ConfigFile
    #: The outermost first.
    extensions: tuple[Extension, ...]

    @property
    def name(self) -> str | None:
        return self.config.project_name

    @cached_property
    def taken_outputs(self) -> dict[str, set[str]]:
        """For each step, the names of its outputs that another step takes."""
        taken: dict[str, set[str]] = {step.name: set() for step in self.steps}
        for step in self.steps:
            for step_input in step.inputs:
                taken[step_input.step].add(step_input.output_name)
        return taken

    @property
    def own_extensions(self) -> list[Extension]:
        """Those of the config. `LELY_EXTENSIONS` may differ between a plan and its apply."""
        return [extension for extension in self.extensions if extension.from_config]


def load_project(config: Path | str | None = None) -> Project:
    path = config_path(config)
    return build_project(read_config(path), path.absolute().parent)


def check_files(project: Project) -> None:
    """Let each step check the files that its options name. A plan reads them anyway."""
    problems = []
    for name in project.config.targets or ["any"]:
        if not is_glob(name):
            TargetSettings(project.config, name)  # raises if its variables refer to each other
    for step in project.steps:
        if step.provider.has("lely_validate"):
            try:
                step.provider.validate(_known_options(step), project.root)
            except LelyError as error:
                error.place = error.place or step.written.place
                problems.append(error)
    raise_all(problems)


def _known_options(step: ProjectStep) -> SimpleNamespace:
    links = {step_input.label for step_input in step.inputs if step_input.output is None}
    known: dict[str, Any] = {}
    for key, option in step.provider.options.fields.items():
        node = step.written.value.get(key)
        is_open = key in links or (node and "${" in str(node.plain))
        known[option.name] = None if is_open else step.values.get(option.name, option.default)
    return SimpleNamespace(**known)


def build_project(config: ConfigFile, root: Path, classes: Mapping[str, type] = {}) -> Project:
    """`classes` gives, by `uses`, step classes that are imported already."""
    return _Builder(config, root, classes).project()


class _Builder:
    def __init__(self, config: ConfigFile, root: Path, classes: Mapping[str, type]) -> None:
        self.config, self.root, self.classes = config, root, classes
        self.names = {entry.step_name for entry in config.steps}
        self.problems: list[LelyError] = []
        self.extensions: list[Extension] = []
        self.providers: dict[str, Provider | None] = {}
        #: The steps so far. None is one that did not load, and has had its error.
        self.above: dict[str, ProjectStep | None] = {}

    def project(self) -> Project:
        if not self.classes:
            forget_files()
        entries = extension_entries(self.config.extensions)
        self.extensions = load_extensions(entries, self.root, self.problems)
        self.check_settings()
        for entry in self.config.steps:
            name = entry.step_name
            if name in self.above:
                node = (entry.name or entry.uses).node
                self.problems.append(node.error(f"another step is already called '{name}'"))
            self.above[name] = self.step(entry)
        raise_all(self.problems)
        steps = tuple(step for step in self.above.values() if step)
        return Project(self.root, steps, self.config, tuple(self.extensions))

    def attempt(self, node: Node, work: Callable[[], T]) -> T | None:
        """Note an error, at `node` unless it has a place of its own."""
        try:
            return work()
        except LelyError as error:
            error.place = error.place or node.place
            self.problems.append(error)
            return None

    def suggest(self, name: str, known: Iterable[str]) -> str | None:
        """Each one searches all names, so a config full of mistakes gets only the first ones."""
        return did_you_mean(name, known) if len(self.problems) < _MOST_SUGGESTIONS else None

    def check_settings(self) -> None:
        """The references outside the steps, and the paths of `source`."""
        targets = [target for target in (self.config.target_rules or {}).values() if target]
        variables = [*self.config.vars.values(), *(n for t in targets for n in t.vars.values())]
        settings = [self.config.runs, *(s for t in targets for s in (t.workspace, t.profile))]
        for node in variables:
            self.check_references(node, allowed=("var", "target"))
        for setting in filter(None, settings):
            self.check_references(setting.node, allowed=("var", "target", "env"))
        for path in self.config.source or ():
            if not os.path.lexists(self.root / path.value):
                self.problems.append(path.node.error(f"there is no file or folder {path.value}"))

    def check_references(self, setting: Node, allowed: tuple[str, ...]) -> None:
        def check(reference: Reference, node: Node, label: str) -> None:
            if reference.kind not in allowed:
                raise node.error(f"{reference} can only stand in a step's options")
            self.check_variable(reference, node, [])

        fill(setting, lambda node, label: pending(node, label, check), self.problems)

    def check_variable(self, reference: Reference, node: Node, targets: Iterable[str]) -> None:
        """It must be declared for each of these keys of `targets:`."""
        if reference.kind != "var" or reference.name in self.config.vars:
            return
        name = reference.name
        if name not in self.config.variable_names:
            suggestion = self.suggest(name, self.config.variable_names)
            raise node.error(
                f"there is no variable '{name}'", suggestion or "Declare it in `vars:`."
            )
        for key in targets:
            rules = (self.config.target_rules or {}).get(key)
            if not rules or name not in rules.vars:
                raise node.error(
                    f"target '{key}' has no variable '{name}'",
                    "Give it one, or give the variable a default in the top-level `vars:`.",
                )

    def declared_targets(self, patterns: tuple[str, ...] | None) -> list[str]:
        """The keys of `targets:` that a step's names and globs cover in full."""
        return [
            key for key in self.config.targets or () if patterns is None or matches(key, patterns)
        ]

    def provider(self, uses: Located[str]) -> Provider | None:
        def load() -> Provider:
            cls = self.classes.get(uses.value) or registry.load(
                uses.value, registry.STEPS, self.root
            )
            return Provider(cls, [extension.instance for extension in self.extensions])

        if uses.value not in self.providers:
            self.providers[uses.value] = self.attempt(uses.node, load)
        return self.providers[uses.value]

    def step(self, entry: StepEntry) -> ProjectStep | None:
        targets = self.targets_of(entry)
        provider = self.provider(entry.uses)
        written = entry.options or entry.uses.node.holding({})
        inputs: list[StepInput] = []
        settings: list[tuple[Reference, Node]] = []

        def refer(reference: Reference, node: Node, label: str) -> None:
            if reference.kind != "steps":
                self.check_variable(reference, node, self.declared_targets(targets))
                settings.append((reference, node))
            elif source := self.source(reference.name, entry, targets, node):
                output = self.output(source, reference, node)
                inputs.append(StepInput(node, label, source.name, reference.path, output))

        def link(name: str, node: Node) -> str:
            if self.source(name, entry, targets, node):
                label = next((key for key, item in filled.value.items() if item is node), "")
                inputs.append(StepInput(node, label, name))
            return name

        filled = fill(written, lambda node, label: pending(node, label, refer), self.problems)
        if provider is None:
            return None
        reader = OptionReader(self.root, link)
        values = self.attempt(written, lambda: provider.options.read_fields(filled, reader))
        self.problems += reader.problems
        if values is None or reader.problems:
            return None
        self.attempt(written, lambda: reader.build(provider.options.cls, values, written))
        outputs = self.attempt(written, lambda: provider.outputs(written.plain))
        if outputs is None:
            return None
        hashed = values if entry.options else None
        return ProjectStep(
            name=entry.step_name,
            uses=entry.uses.value,
            provider=provider,
            written=written,
            values=values,
            targets=targets,
            timeout=entry.timeout,
            outputs=outputs,
            inputs=tuple(dict.fromkeys(inputs)),
            settings=tuple(settings),
            config_hash=config_hash(entry.uses.value, targets, hashed, self.root),
        )

    def targets_of(self, entry: StepEntry) -> tuple[str, ...] | None:
        known = self.config.targets
        for target in entry.target_list or ():
            if known is not None and not (
                self.declared_targets((target.value,)) or matches(target.value, known)
            ):
                message = f"there is no target '{target.value}'"
                self.problems.append(target.node.error(message, did_you_mean(target.value, known)))
        return None if entry.target_list is None else tuple(t.value for t in entry.target_list)

    def source(
        self, name: str, taker: StepEntry, targets: tuple[str, ...] | None, node: Node
    ) -> ProjectStep | None:
        if name not in self.above:
            if name in self.names:
                raise node.error(
                    f"step '{name}' is not above '{taker.step_name}'",
                    "A step takes only from the steps above it.",
                )
            raise node.error(f"there is no step '{name}'", self.suggest(name, self.above))
        source = self.above[name]
        if source and source.targets is not None and not self.covers(source.targets, targets):
            raise node.error(
                f"step '{name}' does not run for every target that '{taker.step_name}' runs for"
            )
        return source

    def covers(self, wider: tuple[str, ...], patterns: tuple[str, ...] | None) -> bool:
        """Whether `wider` admits every target that `patterns` admit. None admits all."""
        for pattern in ("*",) if patterns is None else patterns:
            declared = self.declared_targets((pattern,))
            if not matches(pattern, wider) and not (
                declared and all(matches(key, wider) for key in declared)
            ):
                return False
        return True

    def output(self, source: ProjectStep, reference: Reference, node: Node) -> Output:
        if output := source.declarations.of_path(reference.path):
            return output
        name = ".".join(reference.path)
        suggestion = self.suggest(name, source.declarations.names)
        raise node.error(f"step '{source.name}' gives no '{name}'", suggestion)
