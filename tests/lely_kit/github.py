"""One pull request's comments, and the environment of an Actions run."""

import json

from lely_kit.loopback import Loopback, Reply, route

TOKEN = "ghs_dummy0github0token"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


def pull_request(head="acme/data"):
    sides = {"head": {"sha": "c0ffee" * 6, "repo": head and {"full_name": head}}}
    sides["base"] = {"repo": {"full_name": "acme/data"}}
    return {"number": 7, "pull_request": sides}


class GitHub(Loopback):
    def __init__(self):
        super().__init__()
        self.comments = []
        self.user = BOT
        self.longest = 65_536

    def env(self, folder, event=None, name="pull_request"):
        (folder / "event.json").write_text(json.dumps(pull_request() if event is None else event))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "acme/data",
            "GITHUB_RUN_ID": "42",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
        }

    def add(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})
        return self.comments[-1]

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Reply(401, {"message": "Bad credentials"})
        if request.raw and len(request.body["body"]) > self.longest:
            return Reply(422, {"message": "Body is too long"})
        return super().answer(request)

    @route("GET", "/user")
    def whoami(self, request):
        return Reply(403, {"message": "Not accessible"}) if self.user is BOT else self.user

    @route("GET", "/repos/acme/data/issues/7/comments")
    def page(self, request):
        size, page = int(request.query["per_page"]), int(request.query["page"])
        return self.comments[size * (page - 1) : size * page]

    @route("POST", "/repos/acme/data/issues/7/comments")
    def create(self, request):
        return Reply(201, self.add(request.body["body"], self.user))

    @route("PATCH", r"/repos/acme/data/issues/comments/(\d+)")
    def edit(self, request, number):
        self.comments[int(number) - 1]["body"] = request.body["body"]
        return self.comments[int(number) - 1]
