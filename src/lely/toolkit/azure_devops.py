"""A job of Azure Pipelines. Comments and merges need the repository to be in Azure Repos."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lely.errors import LelyError
from lely.toolkit.ci_run import ARTIFACT_PREFIX, MAX_ARTIFACT_BYTES, CiRun, Comment, Merge, field_at

_VERSION = {"api-version": "7.1"}


class AzureRun(CiRun):
    system = "azure-devops"
    token_variables = ("SYSTEM_ACCESSTOKEN",)

    @property
    def is_trusted(self) -> bool:
        is_fork = self.env.get("SYSTEM_PULLREQUEST_ISFORK", "").lower()
        reason = self.env.get("BUILD_REASON")
        if reason == "PullRequest" or self.pull_request:
            return is_fork == "false"
        return bool(reason) and is_fork != "true"

    @property
    def pull_request(self) -> int | None:
        number = self.env.get("SYSTEM_PULLREQUEST_PULLREQUESTID", "")
        return int(number) if number.isdecimal() else None

    @property
    def commit(self) -> str | None:
        names = ("SYSTEM_PULLREQUEST_SOURCECOMMITID", "BUILD_SOURCEVERSION")
        return next(filter(None, map(self.env.get, names)), None)

    @property
    def branch(self) -> str | None:
        ref = self.env.get("BUILD_SOURCEBRANCH", "")
        return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None

    @property
    def url(self) -> str | None:
        if not (self._api_url and self.artifacts_id):
            return None
        return f"{self._api_url}{self._project}/_build/results?buildId={self.artifacts_id}"

    @property
    def actor(self) -> str | None:
        return self.env.get("BUILD_REQUESTEDFOR")

    @property
    def artifacts_id(self) -> str | None:
        return self.env.get("BUILD_BUILDID")

    @property
    def summary_file(self) -> Path | None:
        """The pipeline attaches it to the run: lely itself prints no logging command."""
        folder = self.env.get("AGENT_TEMPDIRECTORY")
        return Path(folder, "lely-summary.md") if folder else None

    def comments(self, pull_request: int) -> Iterator[Comment]:
        threads = f"{self._repository}/pullRequests/{pull_request}/threads"
        us = field_at(self._client.get("/_apis/connectionData"), "authenticatedUser.id")
        for thread in self._get(threads)["value"]:
            for comment in thread.get("comments") or ():
                author = field_at(comment, "author.id")
                if not (thread.get("isDeleted") or comment.get("isDeleted")):
                    path = f"{threads}/{thread['id']}/comments/{comment['id']}"
                    body = comment.get("content") or ""
                    yield Comment(path, author, body, bool(us) and author == us)

    def add_comment(self, pull_request: int, markdown: str) -> None:
        comment = {"parentCommentId": 0, "commentType": "text", "content": markdown}
        # An active thread would hold up a branch whose policy wants every comment resolved.
        thread = {"comments": [comment], "status": "closed"}
        threads = f"{self._repository}/pullRequests/{pull_request}/threads"
        self._client.request("POST", threads, thread, query=_VERSION)

    def edit_comment(self, comment: Comment, markdown: str) -> None:
        body = {"content": markdown}
        self._client.request("PATCH", comment.path, body, query=_VERSION, repeatable=True)

    def merge(self) -> Merge | None:
        query = {"queries": [{"type": "lastMergeCommit", "items": [self.commit]}]}
        path = f"{self._repository}/pullrequestquery"
        answer = self._client.request("POST", path, query, query=_VERSION, repeatable=True).body
        for result in answer["results"]:
            for request in result.get(self.commit) or ():
                number = request["pullRequestId"]
                whole = self._get(f"{self._repository}/pullrequests/{number}")
                if whole.get("status") == "completed":
                    return Merge(number, field_at(whole, "closedBy.id"))
        return None

    def artifacts(self, artifacts_id: str, digest: str) -> Iterator[bytes]:
        path = f"{self._project}/_apis/build/builds/{artifacts_id}/artifacts"
        for artifact in self._get(path)["value"]:
            if artifact["name"].startswith(ARTIFACT_PREFIX):
                query = {"artifactName": artifact["name"], "$format": "zip", **_VERSION}
                yield self._client.download(path, MAX_ARTIFACT_BYTES, **query)

    def _get(self, path: str) -> Any:
        return self._client.get(path, **_VERSION)

    @property
    def _project(self) -> str:
        return f"/{self.env.get('SYSTEM_TEAMPROJECTID')}"

    @property
    def _repository(self) -> str:
        if self.env.get("BUILD_REPOSITORY_PROVIDER") != "TfsGit":
            raise LelyError("this pipeline's repository is not in Azure Repos", code="ci")
        return f"{self._project}/_apis/git/repositories/{self.env.get('BUILD_REPOSITORY_ID')}"

    @property
    def _api_url(self) -> str:
        return self.env.get("SYSTEM_COLLECTIONURI", "").rstrip("/")
