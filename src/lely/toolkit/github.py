"""A GitHub Actions run: where its code comes from, its summary, and one pull request comment."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from lely.errors import LelyError
from lely.toolkit import http, masking

COMMENT_BYTES = 60_000
SUMMARY_BYTES = 900_000
_PAGE_SIZE, _MOST_PAGES = 100, 30


def marker(*fields: str) -> str:
    """An HTML comment that no field can break out of."""
    return f"<!-- {':'.join(map(_marker_field, fields))} -->"


def _marker_field(field: str) -> str:
    text = quote(field, errors="replace").replace("--", "-%2D")
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return text if len(text) <= 200 else f"{text[:183]}~{digest}"


def _at(data: Any, path: str) -> Any:
    """Every field of an event is optional."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


@dataclass(frozen=True, repr=False)
class ActionsRun:
    env: Mapping[str, str]

    @cached_property
    def token(self) -> str | None:
        token = self.env.get("GITHUB_TOKEN") or self.env.get("GH_TOKEN")
        masking.register_credential(token)
        masking.register_credential(token and f"x-access-token:{token}")
        return token

    @cached_property
    def _event(self) -> Any:
        try:
            return json.loads(Path(self.env["GITHUB_EVENT_PATH"]).read_bytes())
        except (KeyError, OSError, ValueError):
            return None

    @property
    def is_trusted(self) -> bool:
        """False for a fork's code, and wherever the event does not say whose code this is."""
        event, name = self._event, self.env.get("GITHUB_EVENT_NAME", "")
        if name.startswith("pull_request") or _at(event, "pull_request") is not None:
            head, base = "pull_request.head.repo", "pull_request.base.repo"
        elif name == "workflow_run":
            head, base = "workflow_run.head_repository", "workflow_run.repository"
        else:
            unread = name == "issue_comment" and event is None
            return not unread and _at(event, "issue.pull_request") is None
        ours = _at(event, f"{base}.full_name") or self.env.get("GITHUB_REPOSITORY")
        return bool(ours) and _at(event, f"{head}.full_name") == ours

    @property
    def pull_request(self) -> int | None:
        started_by = _at(self._event, "workflow_run.pull_requests") or [None]
        numbers = (
            _at(self._event, "pull_request.number"),
            _at(self._event, "pull_request") and _at(self._event, "number"),
            _at(started_by[0], "number"),
        )
        return next((number for number in numbers if isinstance(number, int)), None)

    @property
    def commit(self) -> str | None:
        """The pull request's own head: GITHUB_SHA is a merge commit that nobody pushed."""
        paths = ("pull_request.head.sha", "workflow_run.head_sha")
        return next(
            filter(None, (_at(self._event, path) for path in paths)), self.env.get("GITHUB_SHA")
        )

    @property
    def url(self) -> str | None:
        names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
        server, repository, run = (self.env.get(name) for name in names)
        return (
            f"{server}/{repository}/actions/runs/{run}" if server and repository and run else None
        )

    def add_summary(self, markdown: str) -> None:
        if path := self.env.get("GITHUB_STEP_SUMMARY"):
            try:
                with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                    file.write(f"{markdown}\n")
            except OSError as error:
                raise LelyError(f"cannot write the job's summary: {error.strerror}") from None

    def comment(self, markdown: str) -> None:
        """Make or update our comment that starts with the same first line."""
        if not self.token or not self.pull_request:
            why = "there is no GITHUB_TOKEN" if self.pull_request else "this is no pull request"
            raise LelyError(f"no comment: {why}")
        issues = f"/repos/{self.env.get('GITHUB_REPOSITORY')}/issues"
        comments = f"{issues}/{self.pull_request}/comments"
        if ours := self._find(comments, markdown.partition("\n")[0]):
            self._client.request(
                "PATCH", f"{issues}/comments/{ours}", {"body": markdown}, repeatable=True
            )
        else:
            self._client.request("POST", comments, {"body": markdown})

    @cached_property
    def _client(self) -> http.Client:
        url = self.env.get("GITHUB_API_URL") or "https://api.github.com"
        parts = urlsplit(url)
        if parts.scheme != "https" and parts.hostname not in ("127.0.0.1", "localhost", "::1"):
            raise LelyError("no comment: GITHUB_API_URL is not https")
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        return http.Client(url, lambda: headers, timeout=30, patience=90)

    def _find(self, comments: str, first_line: str) -> int | None:
        """Anyone can post a marker, so the author must be us too."""
        try:
            field, us = "user.login", _at(self._client.get("/user"), "login")
        except http.HttpError as error:
            if error.status != 403:
                raise
            field, us = "user.type", "Bot"  # the job's own token may not ask who it is
        for page in range(1, _MOST_PAGES + 1):
            found = self._client.get(comments, per_page=_PAGE_SIZE, page=page) or []
            for comment in found:
                marked = str(_at(comment, "body")).partition("\n")[0].strip() == first_line
                if marked and us and _at(comment, field) == us:
                    return int(comment["id"])
            if len(found) < _PAGE_SIZE:
                break
        return None
