"""Stand-ins for GitHub, GitLab and Azure DevOps: a real git repository behind each one's API.

Each also runs the scripts of its example pipeline, in a fresh clone, as its runner would.
"""

import io
import itertools
import json
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from lely_kit.loopback import Loopback, Reply, route

REPOSITORY = Path(__file__).parent.parent.parent
WORKFLOWS = REPOSITORY / "docs/examples/workflows"
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
TOKEN = "dummy0forge0token"
IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def run_action(project, script, inputs, env=None, **options):
    """Run one of the action's scripts, and return how it ended and the outputs that it set."""
    (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == script]
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()} | inputs
    variables = {name: given[value[11:-3]] for name, value in step["env"].items()}
    variables.pop("GITHUB_TOKEN", None)
    file = project.write("../outputs", "")
    variables |= {"GITHUB_OUTPUT": str(file), **(env or {})}
    ran = project.run("bash", "-eo", "pipefail", "-c", step["run"], env=variables, **options)
    return ran, dict(line.split("=", 1) for line in file.read_text().splitlines())


@dataclass
class Pull:
    number: int
    is_fork: bool = False
    head: str = ""
    #: The merge commit, and who made it.
    merged_as: str | None = None
    merged_by: str | None = None
    comments: list = field(default_factory=list)


@dataclass
class Job:
    id: int
    commit: str
    #: The commit of main that this one follows.
    base: str
    folder: Path
    pull: Pull | None = None
    #: `pull`, `push`, `schedule` or `manual`.
    event: str = "push"


class Blobs(Loopback):
    """Artifacts are served from another host, which must not get the token."""

    def __init__(self):
        super().__init__()
        self.files = []

    @route("GET", r"/(\d+)")
    def blob(self, request, number):
        assert "Authorization" not in request.headers
        return self.files[int(number)]


class Forge(Loopback):
    """`project` is a developer's clone."""

    def __init__(self, project):
        super().__init__()
        self.project, self.pulls, self.blobs = project, {}, Blobs()
        #: The job, the name and the number in `blobs` of each artifact.
        self.artifacts = []
        self._ids = itertools.count(100)
        self.origin = project.root.parent / "origin.git"
        self.git("init", "-q", "--bare", "-b", "main", self.origin)
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", self.origin)

    def __enter__(self):
        self.blobs.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self.blobs.__exit__()
        super().__exit__()

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401, {"message": "Bad credentials"})
        return super().answer(request)

    def git(self, *args, **options):
        return self.project.run("git", *IDENTITY, *args, **options).out.strip()

    def push(self, files, pull=None):
        """Commit these files to main, or to a pull request's branch, and return the commit."""
        branch = f"pull-{pull.number}" if pull else "main"
        if pull:
            self.git("checkout", "-q", "-B", branch, pull.head or "main")
        for name, text in files.items():
            self.project.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")
        self.git("push", "-q", "origin", branch)
        commit = self.git("rev-parse", "HEAD")
        if pull:
            pull.head = commit
            self.git("checkout", "-q", "main")
        return commit

    def open(self, files, is_fork=False):
        pull = self.pulls[len(self.pulls) + 1] = Pull(len(self.pulls) + 1, is_fork)
        self.push(files, pull)
        return pull

    def merge(self, pull, by="ada"):
        self.git("merge", "-q", "--no-ff", "-m", "Merge", pull.head)
        self.git("push", "-q", "origin", "main")
        pull.merged_as, pull.merged_by = self.git("rev-parse", "HEAD"), by
        return pull.merged_as

    def say(self, pull, author, body):
        pull.comments.append({"id": next(self._ids), "author": author, "body": body})
        return pull.comments[-1]

    def edit(self, number, body):
        comments = (comment for pull in self.pulls.values() for comment in pull.comments)
        (comment,) = [one for one in comments if one["id"] == int(number)]
        assert comment["author"] == "bot"
        comment["body"] = body
        return comment

    def job(self, of, event="push"):
        """A fresh clone: of a pull request merged into main, or of a commit of main."""
        number, pull = next(self._ids), of if isinstance(of, Pull) else None
        folder = self.project.root.parent / f"job-{number}" / "checkout"
        self.git("clone", "-q", self.origin, folder)
        if pull:
            self.git("merge", "-q", "--no-ff", "-m", "Merge", pull.head, cwd=folder)
        else:
            self.git("checkout", "-q", of, cwd=folder)
        commit, base = self.git("rev-parse", "HEAD", "HEAD^", cwd=folder).split()
        return Job(number, commit, base, folder, pull, "pull" if pull else event)

    def lely(self, job, *args, **options):
        return self.project.lely(*args, cwd=job.folder, env=self.env(job), **options)

    def script(self, job, script, **env):
        env = self.env(job) | env
        ran = self.project.run("bash", "-ec", script, cwd=job.folder, env=env, code=None)
        return ran.code, ran.out + ran.err

    def upload(self, job, name, path):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for file in [path] if path.is_file() else path.rglob("*.json"):
                archive.write(file, file.relative_to(path.parent))
        self.artifacts.append((job.id, name, len(self.blobs.files)))
        self.blobs.files.append(content.getvalue())

    def redirect(self, blob):
        return Reply(302, None, {"Location": f"{self.blobs.url}/{blob}"})

    def merged_as(self, commit):
        return [pull for pull in self.pulls.values() if pull.merged_as == commit]


def page_of(request, items):
    size, page = int(request.query["per_page"]), int(request.query["page"])
    return items[size * (page - 1) : size * page]


class GitHubForge(Forge):
    JOBS = yaml.safe_load((WORKFLOWS / "lely.yml").read_text())["jobs"]

    def env(self, job):
        names = {"pull": "pull_request", "manual": "workflow_dispatch"}
        event = {"before": job.base}
        if pull := job.pull:
            owner = "fork" if pull.is_fork else "acme"
            head = {"sha": pull.head, "repo": {"full_name": f"{owner}/data"}}
            base = {"sha": job.base, "repo": {"full_name": "acme/data"}}
            event = {"number": pull.number, "pull_request": {"head": head, "base": base}}
        (job.folder.parent / "event.json").write_text(json.dumps(event))
        return {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "acme/data",
            "GITHUB_ACTOR": "ada",
            "GITHUB_RUN_ID": str(job.id),
            "GITHUB_SHA": job.commit,
            "GITHUB_REF": f"refs/pull/{pull.number}/merge" if pull else "refs/heads/main",
            "GITHUB_EVENT_NAME": names.get(job.event, job.event),
            "GITHUB_EVENT_PATH": str(job.folder.parent / "event.json"),
            "GITHUB_STEP_SUMMARY": str(job.folder.parent / "summary.md"),
        }

    def action(self, job, name, expressions):
        (step,) = [s for s in self.JOBS[name]["steps"] if s.get("uses") == "your-org/lely@v1"]
        inputs = {
            key: re.sub(r"\$\{\{ (.*?) \}\}", lambda m: expressions[m[1]], str(value))
            for key, value in step["with"].items()
        }
        inputs["reviewed"] = inputs.get("reviewed", "false").lower()
        return run_action(self.project, "lely", inputs, self.env(job), cwd=job.folder, code=None)

    def pipeline(self, job):
        since = "github.event.pull_request.base.sha || github.event.before"
        _, listed = self.action(
            job, "projects", {since: "" if job.event == "schedule" else job.base}
        )
        name = {"pull": "plan", "push": "apply", "schedule": "drift"}[job.event]
        code, log = 0, ""
        for project in json.loads(listed["projects"]):
            ran, outputs = self.action(job, name, {"matrix.project.path": project["path"]})
            code, log = ran.code or code, log + ran.out + ran.err
            if not ran.code and outputs.get("plan-digest"):
                self.upload(job, f"lely-plan-{outputs['plan-digest']}", job.folder / "plan.json")
        return code, log

    def by_hand(self, job, project, allow):
        inputs = {"inputs.project": project, "inputs.allow": allow}
        assert self.action(job, "plan-again", inputs)[0].code == 0
        ran, _ = self.action(job, "apply-again", inputs)
        return ran.code, ran.out + ran.err

    @route("GET", "/user")
    def whoami(self, request):
        return Reply(403, {"message": "Resource not accessible by integration"})

    @route("GET", r"/repos/acme/data/issues/(\d+)/comments")
    def comments(self, request, number):
        return [
            c | {"user": {"login": c["author"], "type": "Bot" if c["author"] == "bot" else "User"}}
            for c in page_of(request, self.pulls[int(number)].comments)
        ]

    @route("POST", r"/repos/acme/data/issues/(\d+)/comments")
    def create(self, request, number):
        return Reply(201, self.say(self.pulls[int(number)], "bot", request.body["body"]))

    @route("PATCH", r"/repos/acme/data/issues/comments/(\d+)")
    def update(self, request, number):
        return self.edit(number, request.body["body"])

    @route("GET", r"/repos/acme/data/commits/(\w+)/pulls")
    def pulls_of(self, request, commit):
        merged = {"merged_at": "2027-01-01T00:00:00Z", "base": {"ref": "main"}}
        return [{"number": pull.number, **merged} for pull in self.merged_as(commit)]

    @route("GET", r"/repos/acme/data/pulls/(\d+)")
    def pull(self, request, number):
        return {"merged_by": {"login": self.pulls[int(number)].merged_by}}

    @route("GET", r"/repos/acme/data/actions/runs/(\d+)/artifacts")
    def artifacts_of(self, request, run):
        ours = [(name, blob) for job, name, blob in self.artifacts if job == int(run)]
        listed = [{"id": blob, "name": name, "expired": False} for name, blob in ours]
        return {"total_count": len(listed), "artifacts": page_of(request, listed)}

    @route("GET", r"/repos/acme/data/actions/artifacts/(\d+)/zip")
    def download(self, request, blob):
        return self.redirect(blob)


class GitLabForge(Forge):
    JOBS = yaml.safe_load((WORKFLOWS / "gitlab-ci.yml").read_text())

    def env(self, job):
        sources = {"pull": "merge_request_event", "manual": "web"}
        env = {
            "CI": "true",
            "GITLAB_CI": "true",
            "GITLAB_TOKEN": TOKEN,
            "GITLAB_USER_LOGIN": "ada",
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_PROJECT_ID": "5",
            "CI_JOB_ID": str(job.id),
            "CI_JOB_URL": f"https://gitlab.example/acme/data/-/jobs/{job.id}",
            "CI_COMMIT_SHA": job.commit,
            "CI_PIPELINE_SOURCE": sources.get(job.event, job.event),
        }
        if not job.pull:
            return env | {"CI_COMMIT_BRANCH": "main", "CI_COMMIT_BEFORE_SHA": job.base}
        return env | {
            "CI_MERGE_REQUEST_IID": str(job.pull.number),
            "CI_MERGE_REQUEST_PROJECT_ID": "5",
            "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "6" if job.pull.is_fork else "5",
            "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": job.pull.head,
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": job.base,
        }

    def pipeline(self, job):
        spec = self.JOBS[{"pull": "plan", "push": "apply", "schedule": "drift"}[job.event]]
        code, log = self.script(job, "\n".join(spec["script"]))
        for path in spec.get("artifacts", {}).get("paths", ()) if code == 0 else ():
            self.upload(job, "", job.folder / path)
        return code, log

    def by_hand(self, job, project, allow):
        scripts = self.JOBS["plan-again"]["script"] + self.JOBS["apply-again"]["script"]
        return self.script(job, "\n".join(scripts), PROJECT=project, ALLOW=allow)

    @route("GET", "/api/v4/user")
    def whoami(self, request):
        return {"id": 1, "username": "bot"}

    @route("GET", r"/api/v4/projects/5/merge_requests/(\d+)/notes")
    def notes(self, request, number):
        notes = self.pulls[int(number)].comments
        notes = notes if request.query.get("sort") == "asc" else notes[::-1]
        return [
            note | {"author": {"username": note["author"]}, "system": False}
            for note in page_of(request, notes)
        ]

    @route("POST", r"/api/v4/projects/5/merge_requests/(\d+)/notes")
    def create(self, request, number):
        return Reply(201, self.say(self.pulls[int(number)], "bot", request.body["body"]))

    @route("PUT", r"/api/v4/projects/5/merge_requests/\d+/notes/(\d+)")
    def update(self, request, number):
        return self.edit(number, request.body["body"])

    @route("GET", r"/api/v4/projects/5/repository/commits/(\w+)/merge_requests")
    def requests_of(self, request, commit):
        merged = {"state": "merged", "target_branch": "main"}
        return [
            {"iid": pull.number, "merge_user": {"username": pull.merged_by}, **merged}
            for pull in self.merged_as(commit)
        ]

    @route("GET", r"/api/v4/projects/5/jobs/(\d+)/artifacts")
    def download(self, request, number):
        blobs = [blob for job, _, blob in self.artifacts if job == int(number)]
        return self.redirect(blobs[0]) if blobs else Reply(404, {"message": "404 Not found"})


class AzureForge(Forge):
    STAGES = yaml.safe_load((WORKFLOWS / "azure-pipelines.yml").read_text())["stages"]
    GIT = "/acme/p1/_apis/git/repositories/r1"

    def env(self, job):
        reasons = {"pull": "PullRequest", "push": "IndividualCI"}
        env = {
            "TF_BUILD": "True",
            "SYSTEM_ACCESSTOKEN": TOKEN,
            "SYSTEM_COLLECTIONURI": f"{self.url}/acme/",
            "SYSTEM_TEAMPROJECTID": "p1",
            "SYSTEM_PULLREQUEST_ISFORK": str(bool(job.pull and job.pull.is_fork)),
            "BUILD_REPOSITORY_ID": "r1",
            "BUILD_REPOSITORY_PROVIDER": "TfsGit",
            "BUILD_BUILDID": str(job.id),
            "BUILD_REQUESTEDFOR": "ada",
            "BUILD_SOURCEVERSION": job.commit,
            "BUILD_SOURCEBRANCH": "refs/heads/main",
            "BUILD_REASON": reasons.get(job.event, job.event.capitalize()),
            "BUILD_ARTIFACTSTAGINGDIRECTORY": str(job.folder.parent / "lely-plan"),
            "PIPELINE_WORKSPACE": str(job.folder.parent),
            "AGENT_TEMPDIRECTORY": str(job.folder.parent),
        }
        if not job.pull:
            return env
        return env | {
            "BUILD_SOURCEBRANCH": f"refs/pull/{job.pull.number}/merge",
            "SYSTEM_PULLREQUEST_PULLREQUESTID": str(job.pull.number),
            "SYSTEM_PULLREQUEST_SOURCECOMMITID": job.pull.head,
        }

    def stage(self, job, name, **env):
        ((spec,),) = [stage["jobs"] for stage in self.STAGES if stage["stage"] == name]
        steps = spec.get("steps") or spec["strategy"]["runOnce"]["deploy"]["steps"]
        (script,) = [step["bash"] for step in steps if step.get("name") == "lely"]
        return self.script(job, f"set +e\n{script}", **env)

    def pipeline(self, job):
        code, log = self.stage(job, "apply" if job.event == "push" else "plan")
        if code == 0 and job.pull:
            self.upload(job, "lely-plan", job.folder.parent / "lely-plan")
        return code, log

    def by_hand(self, job, project, allow):
        assert self.stage(job, "plan", PROJECT=project)[0] == 0
        return self.stage(job, "apply_again", PROJECT=project, ALLOW=allow or "none")

    def answer(self, request):
        if "connectionData" not in request.path and "api-version" not in request.query:
            return Reply(400, {"message": "No api-version was supplied"})
        return super().answer(request)

    @route("GET", "/acme/_apis/connectionData")
    def whoami(self, request):
        return {"authenticatedUser": {"id": "bot"}}

    @route("GET", rf"{GIT}/pullRequests/(\d+)/threads")
    def threads(self, request, number):
        threads = [
            {
                "id": c["id"],
                "comments": [{"id": 1, "author": {"id": c["author"]}, "content": c["body"]}],
            }
            for c in self.pulls[int(number)].comments
        ]
        return {"count": len(threads), "value": threads}

    @route("POST", rf"{GIT}/pullRequests/(\d+)/threads")
    def create(self, request, number):
        (comment,) = request.body["comments"]
        return self.say(self.pulls[int(number)], "bot", comment["content"])

    @route("PATCH", rf"{GIT}/pullRequests/\d+/threads/(\d+)/comments/1")
    def update(self, request, thread):
        return self.edit(thread, request.body["content"])

    @route("POST", f"{GIT}/pullrequestquery")
    def query(self, request):
        (query,) = request.body["queries"]
        assert query["type"] == "lastMergeCommit"
        pulls = {
            c: [{"pullRequestId": p.number} for p in self.merged_as(c)] for c in query["items"]
        }
        return {"results": [{commit: pulls[commit] for commit in pulls if pulls[commit]}]}

    @route("GET", rf"{GIT}/pullrequests/(\d+)")
    def pull(self, request, number):
        return {"status": "completed", "closedBy": {"id": self.pulls[int(number)].merged_by}}

    @route("GET", r"/acme/p1/_apis/build/builds/(\d+)/artifacts")
    def artifacts_of(self, request, build):
        ours = {name: blob for job, name, blob in self.artifacts if job == int(build)}
        if request.query.get("$format") == "zip":
            return self.blobs.files[ours[request.query["artifactName"]]]
        return {"count": len(ours), "value": [{"name": name} for name in ours]}
