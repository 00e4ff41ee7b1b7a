"""A config with its plugins loaded, and every option and reference checked. Needs no workspace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from lely.errors import ConfigError, LelyError, UsageError, did_you_mean, raise_all
from lely.model import Output
from lely.project import registry
from lely.project.config import ConfigFile, StepEntry, Target, find_config, read_config
from lely.project.modules import forget_files
from lely.project.options import OptionReader, config_hash
from lely.project.provider import Provider, checked_extension
from lely.project.references import Declarations, Reference, fill, pending
from lely.toolkit.documents import Located, Node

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
    #: The environment variables that it refers to.
    variables: tuple[str, ...]
    config_hash: str

    def runs_for(self, target: str) -> bool:
        return self.targets is None or target in self.targets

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
    targets: Mapping[str, Target | None] | None
    #: Each extension by how the config names it.
    extensions: Mapping[str, object]

    def target(self, name: str) -> Target:
        if not name.strip():
            raise UsageError("the target is blank")
        if self.targets is not None and name not in self.targets:
            suggestion = did_you_mean(name, self.targets)
            raise UsageError(f"there is no target '{name}'", suggestion=suggestion)
        return (self.targets or {}).get(name) or Target()


def config_path(config: Path | str | None) -> Path:
    return Path(config) if config else find_config(Path.cwd())


def load_project(config: Path | str | None = None) -> Project:
    path = config_path(config)
    return build_project(read_config(path), path.absolute().parent)


def check_files(project: Project) -> None:
    """Let each step check the files that its options name. A plan reads them anyway."""
    problems = []
    for step in project.steps:
        if step.provider.has("lely_validate"):
            try:
                step.provider.call("lely_validate", options=_known_options(step), root=project.root)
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
        self.extensions: dict[str, object] = {}
        self.providers: dict[str, Provider | None] = {}
        #: The steps so far. None is one that did not load, and has had its error.
        self.above: dict[str, ProjectStep | None] = {}

    def project(self) -> Project:
        if not self.classes:
            forget_files()
        for spec in self.config.extensions:
            self.add_extension(spec)
        for entry in self.config.steps:
            name = entry.step_name
            if name in self.above:
                node = (entry.name or entry.uses).node
                self.problems.append(node.error(f"another step is already called '{name}'"))
            self.above[name] = self.step(entry)
        raise_all(self.problems)
        steps = tuple(step for step in self.above.values() if step)
        return Project(self.root, steps, self.config.target_rules, self.extensions)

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

    def add_extension(self, spec: Located[str]) -> None:
        def load() -> object:
            if spec.value in self.extensions:
                raise ConfigError(f"'{spec.value}' is listed twice")
            return checked_extension(registry.load(spec.value, registry.EXTENSIONS, self.root))

        if (extension := self.attempt(spec.node, load)) is not None:
            self.extensions[spec.value] = extension

    def provider(self, uses: Located[str]) -> Provider | None:
        def load() -> Provider:
            cls = self.classes.get(uses.value) or registry.load(
                uses.value, registry.STEPS, self.root
            )
            return Provider(cls, list(self.extensions.values()))

        if uses.value not in self.providers:
            self.providers[uses.value] = self.attempt(uses.node, load)
        return self.providers[uses.value]

    def step(self, entry: StepEntry) -> ProjectStep | None:
        targets = self.targets_of(entry)
        provider = self.provider(entry.uses)
        written = entry.options or entry.uses.node.holding({})
        inputs: list[StepInput] = []
        variables: list[str] = []

        def refer(reference: Reference, node: Node, label: str) -> None:
            if reference.is_env:
                variables.append(reference.name)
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
            variables=tuple(variables),
            config_hash=config_hash(entry.uses.value, targets, hashed, self.root),
        )

    def targets_of(self, entry: StepEntry) -> tuple[str, ...] | None:
        known = self.config.targets
        for target in entry.target_list or ():
            if known is not None and target.value not in known:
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
        needed = targets if targets is not None else self.config.targets
        if (
            source
            and source.targets is not None
            and (needed is None or set(needed) - set(source.targets))
        ):
            raise node.error(
                f"step '{name}' does not run for every target that '{taker.step_name}' runs for"
            )
        return source

    def output(self, source: ProjectStep, reference: Reference, node: Node) -> Output:
        if output := source.declarations.of_path(reference.path):
            return output
        name = ".".join(reference.path)
        suggestion = self.suggest(name, source.declarations.names)
        raise node.error(f"step '{source.name}' gives no '{name}'", suggestion)
