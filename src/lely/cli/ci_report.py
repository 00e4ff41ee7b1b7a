"""`--github`. Trouble with GitHub is a warning, and never changes how a command ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from lely.api import Plan
from lely.engine.records import now
from lely.render.report import Document, report_of
from lely.report.markdown import markdown, notice
from lely.toolkit import github
from lely.toolkit.commands import problems_of
from lely.toolkit.http import HttpError
from lely.toolkit.terminal import Terminal
from lely.toolkit.text import code_block, code_span

FOREIGN_CODE = "this run's code is a fork's, or of unknown origin, and must not meet credentials"


class GitHubReport:
    """Does nothing unless it is asked for and this is GitHub Actions."""

    def __init__(self, terminal: Terminal, asked: bool) -> None:
        self.terminal = terminal
        active = asked and os.environ.get("GITHUB_ACTIONS") == "true"
        self.run = github.ActionsRun(os.environ) if active else None
        self.token = self.run.token if self.run else None

    @property
    def is_foreign(self) -> bool:
        return self.run is not None and not self.run.is_trusted

    def say(self, words: str) -> None:
        if self.run:
            with self._leniently():
                self.run.add_summary(words)

    def publish(self, document: Document, verbose: bool = False) -> None:
        if not self.run:
            return
        report = report_of(document, now(), verbose=verbose)
        self.say(markdown(report, github.SUMMARY_BYTES))
        if isinstance(document, Plan) and not self.is_foreign:
            with self._leniently():
                try:
                    self._comment(markdown(report, github.COMMENT_BYTES - 1000))
                except HttpError as error:
                    if error.status not in (413, 422):
                        raise
                    self._comment(notice(report, "It is too large for a comment."))

    def plan_failed(self, marker: str, error: BaseException) -> None:
        """No old plan stays up. Only the summary has the error, which may quote anything."""
        said = "\n".join(f"{p.place or ''} {p.message}".strip() for p in problems_of(error))
        self.say(f"### lely plan failed\n\n{code_block(said[: github.COMMENT_BYTES])}")
        with self._leniently():
            self._comment(f"{marker}\n### lely plan failed\n\nThe job's summary says why.\n")

    def _comment(self, body: str) -> None:
        if run := self.run:
            commit = f"commit {code_span(str(run.commit)[:12])}" if run.commit else ""
            link = f"[run]({quote(run.url, safe=':/')})" if run.url else ""
            run.comment(f"{body}\n{' · '.join(filter(None, [commit, link]))}\n")

    @contextmanager
    def _leniently(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.terminal.say(f"github: {error}", "yellow")
