"""A job of GitLab CI/CD."""

from collections.abc import Iterator

from lely.toolkit.ci_run import MAX_ARTIFACT_BYTES, CiRun, Comment, Merge, field_at


class GitLabRun(CiRun):
    system = "gitlab"
    token_variables = ("GITLAB_TOKEN",)  # CI_JOB_TOKEN cannot write a note
    summary_file = None

    @property
    def is_trusted(self) -> bool:
        source = self.env.get("CI_PIPELINE_SOURCE")
        if source == "merge_request_event" or self.pull_request:
            names = ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "CI_MERGE_REQUEST_PROJECT_ID")
        elif source == "external_pull_request_event":
            prefix = "CI_EXTERNAL_PULL_REQUEST"
            names = (f"{prefix}_SOURCE_REPOSITORY", f"{prefix}_TARGET_REPOSITORY")
        else:
            return bool(source)
        theirs, ours = map(self.env.get, names)
        return bool(ours) and theirs == ours

    @property
    def pull_request(self) -> int | None:
        number = self.env.get("CI_MERGE_REQUEST_IID", "")
        return int(number) if number.isdecimal() else None

    @property
    def commit(self) -> str | None:
        # The first is set only where the second is a merged result that nobody pushed.
        return self.env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or self.env.get("CI_COMMIT_SHA")

    @property
    def branch(self) -> str | None:
        return self.env.get("CI_COMMIT_BRANCH")

    @property
    def url(self) -> str | None:
        return self.env.get("CI_JOB_URL")

    @property
    def actor(self) -> str | None:
        return self.env.get("GITLAB_USER_LOGIN")

    @property
    def artifacts_id(self) -> str | None:
        return self.env.get("CI_JOB_ID")

    def comments(self, pull_request: int) -> Iterator[Comment]:
        us = field_at(self._client.get("/user"), "username")
        notes = f"{self._project}/merge_requests/{pull_request}/notes"
        for note in self._pages(notes, order_by="created_at", sort="asc"):
            author = field_at(note, "author.username")
            if not note.get("system"):
                body = note.get("body") or ""
                yield Comment(f"{notes}/{note['id']}", author, body, bool(us) and author == us)

    def add_comment(self, pull_request: int, markdown: str) -> None:
        notes = f"{self._project}/merge_requests/{pull_request}/notes"
        self._client.request("POST", notes, {"body": markdown})

    def edit_comment(self, comment: Comment, markdown: str) -> None:
        self._client.request("PUT", comment.path, {"body": markdown}, repeatable=True)

    def merge(self) -> Merge | None:
        path = f"{self._project}/repository/commits/{self.commit}/merge_requests"
        for request in self._client.get(path):
            if request.get("state") == "merged" and request.get("target_branch") == self.branch:
                return Merge(request["iid"], field_at(request, "merge_user.username"))
        return None

    def artifacts(self, artifacts_id: str, digest: str) -> Iterator[bytes]:
        path = f"{self._project}/jobs/{artifacts_id}/artifacts"
        yield self._client.download(path, MAX_ARTIFACT_BYTES)

    @property
    def _project(self) -> str:
        return f"/projects/{self.env.get('CI_PROJECT_ID')}"

    @property
    def _api_url(self) -> str:
        return self.env.get("CI_API_V4_URL", "")
