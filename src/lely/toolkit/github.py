"""A job of GitHub Actions, and the marker by which a comment is found again."""

import hashlib
import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lely.toolkit import http
from lely.toolkit.ci_run import ARTIFACT_PREFIX, MAX_ARTIFACT_BYTES, CiRun, Comment, Merge, field_at
from lely.toolkit.text import one_line

#: GitHub's limits are the tightest, so they serve for every system.
COMMENT_BYTES = 60_000
SUMMARY_BYTES = 900_000


def marker(*fields: str) -> str:
    """An HTML comment that no field can break out of."""
    return f"<!-- {':'.join(map(_marker_field, fields))} -->"


def _marker_field(field: str) -> str:
    text = quote(field, errors="replace").replace("--", "-%2D")
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return text if len(text) <= 200 else f"{text[:183]}~{digest}"


class ActionsRun(CiRun):
    system = "github"
    token_variables = ("GITHUB_TOKEN", "GH_TOKEN")

    @cached_property
    def _event(self) -> Any:
        try:
            return json.loads(Path(self.env["GITHUB_EVENT_PATH"]).read_bytes())
        except (KeyError, OSError, ValueError):
            return None

    @property
    def is_trusted(self) -> bool:
        event, name = self._event, self.env.get("GITHUB_EVENT_NAME", "")
        if name.startswith("pull_request") or field_at(event, "pull_request") is not None:
            head, base = "pull_request.head.repo", "pull_request.base.repo"
        elif name == "workflow_run":
            head, base = "workflow_run.head_repository", "workflow_run.repository"
        else:
            unread = name == "issue_comment" and event is None
            return not unread and field_at(event, "issue.pull_request") is None
        ours = field_at(event, f"{base}.full_name") or self.env.get("GITHUB_REPOSITORY")
        return bool(ours) and field_at(event, f"{head}.full_name") == ours

    @property
    def pull_request(self) -> int | None:
        started_by = field_at(self._event, "workflow_run.pull_requests") or [None]
        numbers = (
            field_at(self._event, "pull_request.number"),
            field_at(self._event, "pull_request") and field_at(self._event, "number"),
            field_at(started_by[0], "number"),
        )
        return next((number for number in numbers if isinstance(number, int)), None)

    @property
    def commit(self) -> str | None:
        """The pull request's own head: GITHUB_SHA is a merge commit that nobody pushed."""
        paths = ("pull_request.head.sha", "workflow_run.head_sha")
        return next(
            filter(None, (field_at(self._event, path) for path in paths)),
            self.env.get("GITHUB_SHA"),
        )

    @property
    def url(self) -> str | None:
        names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
        server, repository, run = (self.env.get(name) for name in names)
        return (
            f"{server}/{repository}/actions/runs/{run}" if server and repository and run else None
        )

    @property
    def branch(self) -> str | None:
        ref = self.env.get("GITHUB_REF", "")
        is_branch = ref.startswith("refs/heads/") and not self.pull_request
        return ref.removeprefix("refs/heads/") if is_branch else None

    @property
    def actor(self) -> str | None:
        return self.env.get("GITHUB_TRIGGERING_ACTOR") or self.env.get("GITHUB_ACTOR")

    @property
    def artifacts_id(self) -> str | None:
        return self.env.get("GITHUB_RUN_ID")

    @property
    def summary_file(self) -> Path | None:
        path = self.env.get("GITHUB_STEP_SUMMARY")
        return Path(path) if path else None

    def set_output(self, name: str, value: str) -> None:
        if path := self.env.get("GITHUB_OUTPUT"):
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(f"{name}={one_line(value)}\n")

    def comments(self, pull_request: int) -> Iterator[Comment]:
        try:
            key, us = "user.login", field_at(self._client.get("/user"), "login")
        except http.HttpError as error:
            if error.status != 403:
                raise
            key, us = "user.type", "Bot"  # the job's own token may not ask who it is
        for comment in self._pages(f"{self._repository}/issues/{pull_request}/comments"):
            yield Comment(
                f"{self._repository}/issues/comments/{comment['id']}",
                field_at(comment, "user.login"),
                comment.get("body") or "",
                bool(us) and field_at(comment, key) == us,
            )

    def add_comment(self, pull_request: int, markdown: str) -> None:
        path = f"{self._repository}/issues/{pull_request}/comments"
        self._client.request("POST", path, {"body": markdown})

    def edit_comment(self, comment: Comment, markdown: str) -> None:
        self._client.request("PATCH", comment.path, {"body": markdown}, repeatable=True)

    def merge(self) -> Merge | None:
        for pull in self._client.get(f"{self._repository}/commits/{self.commit}/pulls"):
            if pull.get("merged_at") and field_at(pull, "base.ref") == self.branch:
                whole = self._client.get(f"{self._repository}/pulls/{pull['number']}")
                return Merge(pull["number"], field_at(whole, "merged_by.login"))
        return None

    def artifacts(self, artifacts_id: str, digest: str) -> Iterator[bytes]:
        actions = f"{self._repository}/actions"
        listed = self._pages(f"{actions}/runs/{artifacts_id}/artifacts", "artifacts")
        for artifact in sorted(listed, key=lambda artifact: digest not in artifact["name"]):
            if artifact["name"].startswith(ARTIFACT_PREFIX) and not artifact.get("expired"):
                path = f"{actions}/artifacts/{artifact['id']}/zip"
                yield self._client.download(path, MAX_ARTIFACT_BYTES)

    @property
    def _repository(self) -> str:
        return f"/repos/{self.env.get('GITHUB_REPOSITORY')}"

    @property
    def _api_url(self) -> str:
        return self.env.get("GITHUB_API_URL") or "https://api.github.com"
