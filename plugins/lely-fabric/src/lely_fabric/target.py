"""The step's options, and what they point to."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from lely.errors import ConfigError, Place, Refused, did_you_mean
from lely.model import Item, Secret
from lely.step import Context
from lely.toolkit.files import entries, shown
from lely.toolkit.state import Held, State, open_store
from lely_fabric import parts
from lely_fabric.model import Deployed, SourceItem
from lely_fabric.pairing import paired
from lely_fabric.parameters import File, Parameters, read_files
from lely_fabric.references import Rewriter
from lely_fabric.service import connect
from lely_fabric.source import read_source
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
        store = open_store(options.state, ctx.root, ctx.env, remote=True)
        token = options.token and options.token.reveal().strip()
        if token == "":
            raise ConfigError("the token is empty")
        service = connect(options.api_url, token)
        self.workspace = Workspace(service, workspace_id or options.workspace, ctx.log.info)
        name = f"fabric/{ctx.name}/{ctx.target}/{self.workspace.id}"
        self._state = State(store, name, Deployed, version=1)
        self.notes: list[str] = []

    @cached_property
    def deployed(self) -> Deployed | None:
        return self._state.read()

    @property
    def state_digest(self) -> str:
        return _digest(self.deployed)

    @cached_property
    def source(self) -> list[SourceItem]:
        items = read_source(self.ctx.options.path)
        parameters = self._parameters()
        self.notes += parameters.idle(items)
        rewriter = Rewriter(items, parameters, self.workspace, self.ctx.env)
        items = [rewriter.rewritten(item) for item in items]
        self.notes += rewriter.warnings
        return items

    def _parameters(self) -> Parameters:
        options = self.ctx.options
        parameters = Parameters(parameter_files(options), options.environment or self.ctx.target)
        if parameters.unmatched:
            message = f"no rule names the environment '{parameters.environment}'"
            if not options.environment:  # it would get the source's own connections
                known = did_you_mean(self.ctx.target, sorted(parameters.known)) or ""
                place = Place(str(options.parameters or options.path))
                suggestion = f"Set the step's `environment`. {known}"
                raise ConfigError(message, place=place, suggestion=suggestion)
            self.notes.append(message)
        return parameters

    def listed(self) -> Iterator[Item]:
        records = self.deployed.items if self.deployed else {}
        live = list(self.workspace.items.values())
        for pair in paired(read_source(self.ctx.options.path), live, records):
            item, item_id = pair.item, pair.live.id if pair.live else None
            yield Item(item.type or "item", item.key, item.name, bool(item_id), item_id)

    @contextmanager
    def locked(self, planned_from: str) -> Iterator[Held[Deployed]]:
        with self._state.locked() as held:
            if _digest(held.value) != planned_from:
                raise Refused("another run has deployed since this plan", code="stale-plan")
            yield held


def _digest(state: Deployed | None) -> str:
    return parts.digest({"": msgspec.json.encode(state, order="deterministic")})
