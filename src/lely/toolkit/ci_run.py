"""What lely needs from a CI system: whose code a job runs, comments, and a job's artifacts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

from lely.errors import LelyError
from lely.toolkit import http, masking

MAX_ARTIFACT_BYTES = 1 << 30
#: Only an artifact whose name starts with this is searched for a plan.
ARTIFACT_PREFIX = "lely-plan"
_PAGE_SIZE, _MOST_PAGES = 100, 30


@dataclass(frozen=True)
class Comment:
    #: The path at which it is edited.
    path: str
    author: str | None
    body: str
    #: Whether it was written with this job's token.
    is_ours: bool


@dataclass(frozen=True)
class Merge:
    pull_request: int
    #: Who merged it, in the terms of `Comment.author`.
    merged_by: str | None


def field_at(data: Any, path: str) -> Any:
    """Every field of an event or an answer is taken as optional."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


class CiRun(ABC):
    """One job, as its environment describes it."""

    system: ClassVar[str]
    #: The variables that may hold the token for the API, the preferred one first.
    token_variables: ClassVar[tuple[str, ...]]

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    @cached_property
    def token(self) -> str | None:
        token = next(filter(None, map(self.env.get, self.token_variables)), None)
        masking.register_credential(token)
        masking.register_credential(token and f"x-access-token:{token}")
        return token

    @property
    @abstractmethod
    def is_trusted(self) -> bool:
        """False for a fork's code, and wherever the job does not say whose code this is."""

    @property
    @abstractmethod
    def pull_request(self) -> int | None:
        """The pull request that this job checks."""

    @property
    @abstractmethod
    def commit(self) -> str | None:
        """The commit that someone pushed. For a pull request the checkout may be a merge of it."""

    @property
    @abstractmethod
    def branch(self) -> str | None:
        """The branch that this job runs for. None for a pull request or a tag."""

    @property
    @abstractmethod
    def url(self) -> str | None:
        """The page of the run."""

    @property
    @abstractmethod
    def actor(self) -> str | None:
        """Who started the run."""

    @property
    @abstractmethod
    def artifacts_id(self) -> str | None:
        """What a later job passes to `artifacts` to get those of this one."""

    @property
    @abstractmethod
    def summary_file(self) -> Path | None:
        """Where Markdown for the run's page goes, if this system has such a page."""

    @abstractmethod
    def comments(self, pull_request: int) -> Iterator[Comment]:
        """The oldest first."""

    @abstractmethod
    def add_comment(self, pull_request: int, markdown: str) -> None: ...

    @abstractmethod
    def edit_comment(self, comment: Comment, markdown: str) -> None: ...

    @abstractmethod
    def merge(self) -> Merge | None:
        """The pull request that brought this job's commit to its branch."""

    @abstractmethod
    def artifacts(self, artifacts_id: str, digest: str) -> Iterator[bytes]:
        """Zip files that may hold the plan with this digest, the likeliest first."""

    @property
    @abstractmethod
    def _api_url(self) -> str: ...

    def add_summary(self, markdown: str) -> None:
        if self.summary_file:
            try:
                with self.summary_file.open("a", encoding="utf-8", errors="replace") as file:
                    file.write(f"{markdown}\n")
            except OSError as error:
                raise LelyError(f"cannot write the job's summary: {error.strerror}") from None

    def set_output(self, name: str, value: str) -> None:  # noqa: B027  (most systems have none)
        """Hand one line to the job's later steps."""

    def find_comment(self, pull_request: int, first_line: str) -> Comment | None:
        """Anyone can post a marker, so the author must be us too."""
        for comment in self.comments(pull_request):
            if comment.is_ours and comment.body.partition("\n")[0].strip() == first_line:
                return comment
        return None

    def comment(self, markdown: str) -> None:
        """Make or update our comment that starts with the same first line."""
        if not self.pull_request:
            raise LelyError("no comment: this is no pull request")
        if ours := self.find_comment(self.pull_request, markdown.partition("\n")[0]):
            self.edit_comment(ours, markdown)
        else:
            self.add_comment(self.pull_request, markdown)

    @cached_property
    def _client(self) -> http.Client:
        if not self.token:
            raise LelyError(f"there is no {self.token_variables[0]}", code="ci")
        parts = urlsplit(self._api_url)
        if parts.scheme != "https" and parts.hostname not in ("127.0.0.1", "localhost", "::1"):
            raise LelyError(f"the API's URL is not https: {self._api_url}", code="ci")
        headers = {"Authorization": f"Bearer {self.token}"}
        return http.Client(self._api_url, lambda: headers, timeout=30, patience=90)

    def _pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        for page in range(1, _MOST_PAGES + 1):
            answer = self._client.get(path, per_page=_PAGE_SIZE, page=page, **query)
            items = (field_at(answer, key) if key else answer) or []
            yield from items
            if len(items) < _PAGE_SIZE:
                return
