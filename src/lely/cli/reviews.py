"""A pull request's comment as the record of a review: which plan was shown, and who consented.

<!-- lely:plan:TARGET:FOLDER -->
<!-- lely:shown:DIGEST:ARTIFACTS -->
the result, once there is one
<!-- lely:plan-follows:DIGEST -->
the plan
"""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from lely.engine.plan_files import MAX_BYTES, parse_plan_or_result
from lely.engine.records import Plan
from lely.errors import Refused
from lely.toolkit.ci_run import ARTIFACT_PREFIX, CiRun, Comment
from lely.toolkit.http import HttpError

_SHOWN = re.compile(r"<!-- lely:shown:([0-9a-f]{32}):(\d*) -->")
_CONSENT = re.compile(r"lely allow ([0-9a-f]{32})(?: +(.+))?")


@dataclass(frozen=True)
class ShownPlan:
    digest: str
    #: The job whose artifacts hold the plan's file.
    artifacts_id: str
    markdown: str


def comment_body(marker: str, plan: ShownPlan | None, result: str = "") -> str:
    if plan is None:
        return f"{marker}\n{result}"
    shown = f"<!-- lely:shown:{plan.digest}:{plan.artifacts_id} -->"
    above = f"{result}\n---\n\n" if result else ""
    return f"{marker}\n{shown}\n{above}{_separator(plan.digest)}{plan.markdown}"


def shown_plan(comment: Comment | None) -> ShownPlan | None:
    body = comment.body.replace("\r\n", "\n") if comment else ""
    shown = _SHOWN.match(body.partition("\n")[2])
    if not shown:
        return None
    return ShownPlan(shown[1], shown[2], body.rpartition(_separator(shown[1]))[2])


def _separator(digest: str) -> str:
    """No text of a plan can hold this line, since that would change the digest."""
    return f"<!-- lely:plan-follows:{digest} -->\n"


def reviewed_plan(run: CiRun, marker: str) -> tuple[Plan, list[str]]:
    """The plan that this commit's pull request showed last, and its `--allow` patterns."""
    merge = run.merge() if run.branch else None
    if merge is None:
        raise _not_reviewed("no merged pull request brought this commit")
    where = f"pull request {merge.pull_request}"
    shown = shown_plan(run.find_comment(merge.pull_request, marker))
    if shown is None:
        raise _not_reviewed(f"{where} shows no plan for this project and target")
    plan = next((plan for plan in _saved_plans(run, shown) if plan.digest == shown.digest), None)
    if plan is None:
        raise _not_reviewed(
            f"the plan that {where} shows is in no artifact whose name starts with "
            f"{ARTIFACT_PREFIX}; it may have expired"
        )
    # Whoever merged may deploy, so nobody else's comment counts, and no rights need looking up.
    comments = run.comments(merge.pull_request)
    by_merger = [c.body for c in comments if merge.merged_by and c.author == merge.merged_by]
    return plan, [pattern for body in by_merger for pattern in _consent(body, plan)]


def _saved_plans(run: CiRun, shown: ShownPlan) -> Iterator[Plan]:
    try:
        for content in run.artifacts(shown.artifacts_id, shown.digest):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
                yield from _plans_in(archive)
    except HttpError as error:
        if error.status not in (404, 410):
            raise


def _plans_in(archive: zipfile.ZipFile) -> Iterator[Plan]:
    for file in archive.infolist():
        if file.filename.endswith(".json") and file.file_size <= MAX_BYTES:
            with suppress(Refused):  # some other JSON file
                document = parse_plan_or_result(archive.read(file), file.filename)
                if isinstance(document, Plan):
                    yield document


def _consent(body: str, plan: Plan) -> Iterator[str]:
    """Only a comment that says nothing else counts, so that a quote or a question does not."""
    lines = [_CONSENT.fullmatch(line.strip("` ")) for line in body.splitlines() if line.strip("` ")]
    for line in lines if all(lines) else ():
        if line and line[1] == plan.digest and line[2]:
            yield line[2]
        elif line and line[1] == plan.digest:
            # Not a waiting step, whose changes the plan did not show in full.
            yield from (s.name for s in plan.steps if s.plan.destructive and s.state == "ready")


def _not_reviewed(why: str) -> Refused:
    return Refused(
        why,
        suggestion="Start the pipeline by hand, to plan this commit and have that plan approved.",
        code="not-reviewed",
    )
