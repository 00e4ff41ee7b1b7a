"""An extension that posts a line to a chat's incoming webhook at the end of every run."""

from dataclasses import dataclass

import requests

from lely import hookimpl
from lely.api import Result
from lely.errors import LelyError
from lely.model import Secret


class Webhook:
    @dataclass(frozen=True)
    class Options:
        #: The webhook's URL. Whoever has it can post, so it is a secret.
        url: Secret
        #: The outcomes to tell of.
        outcomes: tuple[str, ...] = ("done", "failed", "refused")

    def __init__(self, options: Options) -> None:
        self.options = options

    @hookimpl
    def lely_finished(self, result: Result) -> None:
        if result.outcome not in self.options.outcomes:
            return
        what = f"{result.name or 'lely'}: {result.kind} of {result.target} {result.outcome}"
        text = " · ".join(filter(None, [what, result.actor, result.ci_run]))
        try:
            answer = requests.post(self.options.url.reveal(), json={"text": text}, timeout=10)
        except requests.RequestException:  # its message quotes a part of the URL
            raise LelyError("the webhook does not answer") from None
        if not answer.ok:
            raise LelyError(f"the webhook answered with HTTP {answer.status_code}")
