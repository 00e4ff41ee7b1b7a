"""`--ci`. Trouble with a summary or a comment is a warning, and changes no exit code."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from lely.cli.reviews import ShownPlan, comment_body, shown_plan
from lely.engine.git import Checkout
from lely.engine.records import Document, Plan, Result, now
from lely.errors import LelyError
from lely.project.config import config_path
from lely.render.report import plan_marker, report_of
from lely.report import Report
from lely.report.markdown import markdown, notice
from lely.toolkit import ci
from lely.toolkit.ci_run import CiRun, Comment
from lely.toolkit.commands import problems_of
from lely.toolkit.github import COMMENT_BYTES, SUMMARY_BYTES
from lely.toolkit.http import HttpError
from lely.toolkit.terminal import Terminal
from lely.toolkit.text import code_block, code_span

FOREIGN_CODE = "this run's code is a fork's, or of unknown origin, and must not meet credentials"
#: What GitHub takes beyond `COMMENT_BYTES`, so that a result fits above the longest plan.
_RESULT_BYTES = 4000
_FOOTER_BYTES = 1000


class CiReport:
    """Does nothing unless it is asked for and this is a CI system that lely knows."""

    def __init__(self, terminal: Terminal, asked: bool, config: Path | None = None) -> None:
        self.terminal, self.config = terminal, config
        self.run = ci.detect(os.environ) if asked else None
        self.token = self.run.token if self.run else None

    @property
    def is_foreign(self) -> bool:
        return self.run is not None and not self.run.is_trusted

    def marker(self, kind: str, target: str) -> str:
        checkout = self._checkout()
        return plan_marker(kind, target, checkout.folder if checkout else None)

    def branch(self) -> str | None:
        """The job's branch, unless the job has checked out another commit on purpose."""
        if not (self.run and self.run.branch):
            return None
        checkout = self._checkout()
        return self.run.branch if checkout and checkout.commit == self.run.commit else None

    def add_summary(self, words: str) -> None:
        if self.run:
            with self._leniently(self.run):
                self.run.add_summary(words)

    def publish(self, document: Document, verbose: bool = False) -> None:
        if not self.run:
            return
        report = report_of(document, now(), verbose=verbose)
        self.add_summary(markdown(report, SUMMARY_BYTES))
        if self.is_foreign:
            return
        with self._leniently(self.run):
            if isinstance(document, Plan):
                self._comment_plan(self.run, document, report)
            elif isinstance(document, Result) and document.kind != "restore" and self.token:
                self._comment_result(self.run, document, report)

    def plan_failed(self, kind: str, target: str, error: BaseException) -> None:
        """No old plan stays up. The comment leaves the error out, since it may quote anything."""
        if not self.run:
            return
        errors = "\n".join(f"{p.place or ''} {p.message}".strip() for p in problems_of(error))
        self.add_summary(f"### lely plan failed\n\n{code_block(errors[:COMMENT_BYTES])}")
        with self._leniently(self.run):
            words = f"### lely plan failed\n\nThe job says why.\n{_footer(self.run)}"
            self.run.comment(comment_body(self.marker(kind, target), None, words))

    def _comment_plan(self, run: CiRun, plan: Plan, report: Report) -> None:
        digest = plan.digest
        run.set_output("plan-digest", digest)
        if not run.pull_request:
            return
        footer = _footer(run, digest)
        if plan.kind == "apply" and any(step.plan.destructive for step in plan.steps):
            footer += (
                "\nFor `lely apply --reviewed`, the person who merges consents to this plan's "
                f"destructive changes with the comment `lely allow {digest}`.\n"
            )

        def post(text: str) -> None:
            shown = ShownPlan(digest, run.artifacts_id or "", text + footer)
            run.comment(comment_body(report.marker, shown))

        _post_fitted(post, replace(report, marker=""), COMMENT_BYTES - _FOOTER_BYTES)

    def _comment_result(self, run: CiRun, result: Result, report: Report) -> None:
        """After a merge, only a comment that is there already is updated."""
        merge = run.merge() if run.branch else None
        number = run.pull_request or (merge and merge.pull_request)
        if not (number and result.target):
            return
        kinds = ["destroy", "apply"] if result.kind == "destroy" else ["apply"]
        markers = [self.marker(kind, result.target) for kind in kinds]
        comments = (run.find_comment(number, marker) for marker in markers)
        ours: Comment | None = next(filter(None, comments), None)
        marker = ours.body.partition("\n")[0].strip() if ours else markers[-1]
        shown = shown_plan(ours)

        def post(text: str) -> None:
            body = comment_body(marker, shown, text + _footer(run, result.plan_digest))
            if ours:
                run.edit_comment(ours, body)
            elif run.pull_request:
                run.add_comment(number, body)

        plan_bytes = len(shown.markdown.encode(errors="replace")) if shown else 0
        room = max(COMMENT_BYTES - _FOOTER_BYTES - plan_bytes, _RESULT_BYTES)
        _post_fitted(post, _without_errors(result, report), room)

    def _checkout(self) -> Checkout | None:
        with suppress(LelyError):
            return Checkout(config_path(self.config).absolute().parent)
        return None

    @contextmanager
    def _leniently(self, run: CiRun) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.terminal.say(f"{run.system}: {error}", "yellow")


def _without_errors(result: Result, report: Report) -> Report:
    """A failure may quote anything, so only a refusal's words, which are lely's own, are posted."""
    if result.outcome != "failed":
        return report
    steps = tuple(msgspec.structs.replace(step, detail="") for step in result.steps)
    quiet = msgspec.structs.replace(result, steps=steps, errors=(), message="The job says why.")
    return report_of(quiet, now())


def _post_fitted(post: Callable[[str], None], report: Report, most_bytes: int) -> None:
    try:
        post(markdown(report, most_bytes))
    except HttpError as error:
        if error.status not in (413, 422):
            raise
        post(notice(report, "It is too large for a comment."))


def _footer(run: CiRun, digest: str | None = None) -> str:
    facts = [
        f"pushed commit {code_span(str(run.commit)[:12])}" if run.commit else "",
        f"plan {code_span(digest)}" if digest else "",
        f"[run]({quote(run.url, safe=':/?=')})" if run.url else "",
    ]
    return f"\n{' · '.join(filter(None, facts))}\n"
