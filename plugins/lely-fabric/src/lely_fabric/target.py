"""The step's options, and what they point to."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from lely.errors import ConfigError, Place, Refused, did_you_mean
from lely.model import Secret
from lely.step import Context
from lely.toolkit.files import entries, shown
from lely.toolkit.state import Held, State, open_store
from lely_fabric import parts
from lely_fabric.model import Deployed, SourceItem
from lely_fabric.pairing import Pair, paired
from lely_fabric.parameters import File, Parameters, read_files
from lely_fabric.references import Rewriter
from lely_fabric.selection import Selection
from lely_fabric.service import connect
from lely_fabric.source import Source, read_source
from lely_fabric.workspace import Workspace

_API_URL = re.compile(
    r"(https://[^/@\s]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/\S*)?/v1/?"
)


@dataclass(frozen=True)
class FabricOptions:
    #: The workspace's name or ID.
    workspace: str
    #: The folder of items, in Fabric's Git format.
    path: Path
    #: A fabric-cicd parameter file. By default `parameter.yml` in `path`, if it is there.
    parameters: Path | None = None
    #: Whose values to take from the parameter file. By default the target's.
    environment: str | None = None
    #: A folder or an object store's URL for the state. By default a folder under `.lely/`.
    state: str | None = None
    #: A bearer token. Without it, azure-identity signs in.
    token: Secret | None = None
    #: The REST API. It ends in `/v1`.
    api_url: str = "https://api.fabric.microsoft.com/v1"
    #: Only the items whose NAME.TYPE matches one of these globs.
    select: tuple[str, ...] = ()
    #: Items that are never changed or deleted, as globs for NAME.TYPE.
    exclude: tuple[str, ...] = ()
    #: The name that an item gets in the workspace, by its NAME.TYPE in the source.
    names: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not _API_URL.fullmatch(self.api_url):
            raise ConfigError("api_url must start with https:// and end in /v1")


def parameter_files(options: FabricOptions) -> list[File]:
    path = options.parameters or options.path / "parameter.yml"
    if not (options.parameters or path.exists()):
        for other in entries(options.path):
            if re.fullmatch(r"parameters?\.ya?ml(\.txt)?", other.name.lower()):
                hint = "Call it parameter.yml, or name it in the option `parameters`."
                place = Place(shown(other))
                raise ConfigError("this file would not be read", place=place, suggestion=hint)
        return []
    return list(read_files(path, set()))


class Target:
    """One call's view of the source, the workspace and the state. Each is read when needed."""

    def __init__(self, ctx: Context[FabricOptions], workspace_id: str | None = None) -> None:
        self.ctx, options = ctx, ctx.options
        self.selection = Selection(options.select, options.exclude)
        self.store = open_store(options.state, ctx.root, ctx.env, remote=True)
        token = options.token and options.token.reveal().strip()
        if token == "":
            raise ConfigError("the token is empty")
        service = connect(options.api_url, token)
        self.workspace = Workspace(service, workspace_id or options.workspace, ctx.log.info)
        name = f"fabric/{ctx.name}/{ctx.target}/{self.workspace.id}"
        self._state = State(self.store, name, Deployed, version=1)
        self.notes: list[str] = []

    @cached_property
    def deployed(self) -> Deployed | None:
        return self._state.read()

    @property
    def state_digest(self) -> str:
        return _digest(self.deployed)

    @cached_property
    def _files(self) -> Source:
        return read_source(self.ctx.options.path, self.ctx.options.names, self.selection)

    @cached_property
    def source(self) -> list[SourceItem]:
        """The items, rewritten for this workspace."""
        parameters = self._parameters()
        rewriter = Rewriter(self._files.items, parameters, self.workspace, self.ctx.env)
        items = [rewriter.rewritten(item) for item in self._files.items]
        self.notes += [*self._files.notes, *parameters.notes(items)]
        return items

    def _parameters(self) -> Parameters:
        options = self.ctx.options
        environment = options.environment or self.ctx.target
        parameters = Parameters(parameter_files(options), environment, options.path)
        if parameters.unmatched:
            message = f"no rule names the environment '{parameters.environment}'"
            if not options.environment:  # it would get the source's own connections
                known = did_you_mean(self.ctx.target, sorted(parameters.known)) or ""
                place = Place(str(options.parameters or options.path))
                suggestion = f"Set the step's `environment`. {known}"
                raise ConfigError(message, place=place, suggestion=suggestion)
            self.notes.append(message)
        return parameters

    def pairs(self) -> list[Pair]:
        """Each source item with its counterpart. No definition is read and no rule is applied."""
        records = self.deployed.items if self.deployed else {}
        return paired(self._files.items, list(self.workspace.items.values()), records)

    @contextmanager
    def locked(self, planned_from: str) -> Iterator[Held[Deployed]]:
        with self._state.locked() as held:
            if _digest(held.value) != planned_from:
                raise Refused("another run has deployed since this plan", code="stale-plan")
            yield held


def _digest(state: Deployed | None) -> str:
    return parts.digest({"": msgspec.json.encode(state, order="deterministic")})
