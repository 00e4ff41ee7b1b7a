"""What there is to say about a document. Every format says it in these words."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from lely.engine.masked import SECRET
from lely.engine.records import (
    Drift,
    Plan,
    PlannedStep,
    Result,
    ResultItem,
    Status,
    StepDrift,
    StepResult,
    StepStatus,
    Workspace,
)
from lely.model import Change, Difference, Finding, Item
from lely.toolkit.github import marker
from lely.toolkit.masking import MASK
from lely.toolkit.text import count

Document = Plan | Result | Status | Drift

SIGNS = {"create": "+", "update": "~", "delete": "-", "replace": "±", "run": "▶"}
OUTCOMES = {
    "done": ("✓", "create"),
    "nothing": ("=", "dim"),
    "failed": ("✗", "destructive"),
    "refused": ("✗", "destructive"),
}
_CAUSES = {
    "missing": ("+", "create", "missing"),
    "target": ("~", "update", "changed in the target"),
    "source": ("~", "run", "changed in the source"),
    "both": ("!", "destructive", "changed on both sides"),
    "unknown": ("~", "update", "differs"),
    "blocked": ("✗", "destructive", "blocked"),
    "unmanaged": ("?", "update", "unmanaged"),
    "unchecked": ("?", "dim", "unchecked"),
}
_LONGEST_VALUE = 200


@dataclass(frozen=True)
class Row:
    """One line about a step. `tone` is an action, `destructive`, `dim` or nothing."""

    sign: str
    text: str
    tone: str = "dim"
    #: A word for the sign, where there is room for one.
    word: str = ""
    key: str = ""
    detail: Sequence[str] = ()
    url: str | None = None
    destructive: bool = False


@dataclass(frozen=True)
class Section:
    name: str
    uses: str
    rows: Sequence[Row]
    #: The step's state in a few words.
    gist: str = ""
    tone: str = "dim"
    takes_from: Sequence[str] = ()
    view: str | None = None


@dataclass(frozen=True)
class Report:
    title: str
    #: Labelled facts: the target, the workspace, the age.
    about: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    summary: str
    #: What is lost, and what blocks the run. Every format shows these first.
    losses: Sequence[Row] = ()
    blocks: Sequence[Row] = ()
    remarks: Sequence[str] = ()
    #: The first line of the Markdown, by which a pull request's comment is found again.
    marker: str = ""
    #: More facts, for formats that are read long after they were rendered.
    for_later: Sequence[tuple[str, str]] = ()


def report_of(document: Document, now: datetime) -> Report:
    if isinstance(document, Plan):
        return _plan(document, now)
    if isinstance(document, Result):
        return _result(document)
    about = _about(document.target, document.workspace)
    if isinstance(document, Status):
        items = [item for step in document.steps if step.overview for item in step.overview.items]
        summary = f"Status: {sum(item.deployed for item in items):,} of {len(items):,} deployed"
        return Report("lely status", about, [*map(_status_section, document.steps)], summary)
    differences = [one for step in document.steps for one in step.differences]
    tally = _tally(_CAUSES[one.cause][2] for one in differences)
    summary = (
        f"Drift: {tally}" if document.drifted else " · ".join(filter(None, ["No drift", tally]))
    )
    return Report("lely drift", about, [*map(_drift_section, document.steps)], summary)


def plan_marker(kind: str, target: str, folder: str | None) -> str:
    place = [folder] if folder and folder != "." else []
    return marker("lely", "plan" if kind == "apply" else kind, target, *place)


def _about(target: str | None, workspace: Workspace | None) -> list[tuple[str, str]]:
    about = [("target", target)] if target else []
    return about + ([("on", workspace.host), ("as", workspace.identity)] if workspace else [])


def _tally(words: Iterable[str]) -> str:
    return " · ".join(f"{number:,} {word}" for word, number in Counter(words).items())


def _change(change: Change) -> Row:
    sign, action = SIGNS[change.action], change.action
    return Row(
        sign, change.summary, action, action, change.key, change.detail, None, change.destructive
    )


def _losses(steps: Iterable[tuple[str, Iterable[Change]]]) -> list[Row]:
    def loss(change: Change) -> str:
        """A summary that only repeats the key gives way to the change's first warning."""
        warnings = (line[2:] for line in change.detail if line.startswith("⚠ "))
        return next(warnings, change.key) if change.summary == change.key else change.summary

    return [
        replace(_change(change), key=f"{name}:{change.key}", text=loss(change), detail=())
        for name, changes in steps
        for change in changes
        if change.destructive
    ]


def _notes(notes: Iterable[str | None]) -> list[Row]:
    return [Row("·", note) for note in notes if note]


def _plan(plan: Plan, now: datetime) -> Report:
    changes = [change for _, change in plan.changes]
    runs = sum(change.action == "run" for change in changes)
    waiting = [step for step in plan.steps if step.state == "waiting"]
    losses = _losses((step.name, step.plan.changes) for step in plan.steps)
    parts = [
        count(len(changes) - runs, "change") if len(changes) > runs else "no changes",
        *([count(runs, "run")] if runs else []),
        *([f"{len(losses):,} destructive"] if losses else []),
        *([f"{len(waiting):,} waiting"] if waiting else []),
    ]
    about = _about(plan.target, plan.workspace)
    if plan.created_at:
        about.append(("made", _age((now.timestamp() - plan.created_at.timestamp()) // 60)))
    remarks = [
        f"From a file, apply stops before '{step.name}', which is waiting." for step in waiting[:1]
    ]
    if plan.source.dirty:
        remarks.append("Made from uncommitted changes: a file of this plan will not be applied.")
    return Report(
        title="lely plan" if plan.kind == "apply" else f"lely {plan.kind} plan",
        about=about,
        sections=[
            _plan_section(step) for step in plan.steps[:: -1 if plan.kind == "destroy" else 1]
        ],
        summary=f"Plan: {' · '.join(parts)}",
        losses=losses,
        blocks=[
            replace(_finding(finding), key=step.name)
            for step in plan.steps
            for finding in step.findings
            if finding.blocking
        ],
        remarks=remarks,
        marker=plan_marker(plan.kind, plan.target, plan.source.root),
        for_later=[("at", f"{plan.created_at:%Y-%m-%d %H:%M %Z}")] if plan.created_at else (),
    )


def _age(minutes: float) -> str:
    for size, unit in ((24 * 60, "day"), (60, "hour"), (1, "minute")):
        if minutes >= size:
            return f"{count(int(minutes // size), unit)} ago"
    return "just now"


def _plan_section(step: PlannedStep) -> Section:
    changes = step.plan.changes
    rows = [
        Row(
            "←",
            f"{taken.source} = {shown_value(taken.value)}" if "." in taken.source else taken.source,
            word="takes",
        )
        for taken in step.inputs
        if taken.known
    ]
    rows += map(_change, sorted(changes, key=lambda change: not change.destructive))
    if step.skipped:
        rows.append(Row("·", f"skipped: {step.skipped}"))
    elif step.state == "waiting":
        why = step.plan.waiting or f"for {', '.join(step.waits_for)}"
        always = ", on every deploy" if step.every_deploy else ""
        rows.append(
            Row("…", f"waiting {why}{always}" if step.waits_for else f"waiting: {why}", "update")
        )
    elif not changes:
        rows.append(Row("=", "no changes"))
    rows += map(_finding, step.findings)
    rows += _notes(step.plan.notes)
    rows += [
        Row("→", f"{name} = {shown_value(value)}", word="gives")
        for name, value in step.plan.outputs.items()
    ]
    idle = "no changes" if step.state == "ready" else step.state
    return Section(
        step.name,
        step.uses,
        rows,
        gist=_tally(change.action for change in changes) or idle,
        tone="destructive" if step.plan.destructive else "update" if changes else "dim",
        takes_from=list(dict.fromkeys(taken.source.partition(".")[0] for taken in step.inputs)),
        view=step.plan.view,
    )


def _finding(finding: Finding) -> Row:
    text = f"{finding.key}: {finding.message}" if finding.key else finding.message
    if finding.blocking:
        return Row("✗", text, "destructive", "blocks")
    return Row("⚠", text, "update", "warning")


def shown_value(value: Any) -> str:
    text = value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = MASK if value == SECRET else text
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _result(result: Result) -> Report:
    tally = _tally(
        "unchanged" if step.outcome == "nothing" else step.outcome for step in result.steps
    )
    return Report(
        title=f"lely {result.kind}",
        about=_about(result.target, result.workspace),
        sections=[_result_section(step) for step in result.steps],
        summary=f"{result.kind.capitalize()} {result.outcome} in {result.seconds:.1f} s"
        + (f": {tally}" if tally else ""),
        losses=_losses((step.name, step.changes) for step in result.steps),
        remarks=[result.message]
        if result.message and not (result.failed or result.refused)
        else [],
    )


def outcome_row(step: StepResult) -> Row:
    sign, tone = OUTCOMES.get(step.outcome, ("·", "dim"))
    words = {"done": f"done in {step.seconds:.1f} s", "nothing": "no changes"}
    return Row(sign, words.get(step.outcome, step.outcome), tone)


def _result_section(step: StepResult) -> Section:
    outcome = replace(outcome_row(step), detail=step.detail.splitlines())
    items = step.overview.items if step.overview else ()
    listed = {item.key for item in items if item.kind}
    rows = [outcome]
    rows += [replace(_change(c), detail=()) for c in step.changes if c.key not in listed]
    rows += [_item(item) for item in items if item.kind and item.happened != "unchanged"]
    if unchanged := sum(item.happened == "unchanged" for item in items):
        rows += _notes([f"{unchanged:,} unchanged"])
    rows += _notes(step.overview.notes if step.overview else ())
    return Section(step.name, step.uses, rows, outcome.text, outcome.tone)


def _item(item: Item | ResultItem) -> Row:
    word: str
    if isinstance(item, ResultItem):
        action = {"created": "create", "changed": "update"}.get(item.happened, item.happened[:-1])
        sign, tone, word = SIGNS[action], action, item.happened
    else:
        sign, tone, word = (
            ("●", "create", "deployed") if item.deployed else ("○", "dim", "not deployed")
        )
    text = f"{item.kind} {item.name}" + (f" ({item.id})" if item.id else "")
    return Row(sign, f"{text}  {word}", tone, key=item.key, url=item.url)


def _status_section(step: StepStatus) -> Section:
    overview = step.overview
    rows = [*map(_item, overview.items), *_notes(overview.notes)] if overview else []
    return Section(step.name, step.uses, rows or _notes([step.note or "nothing to list"]))


def _drift_section(step: StepDrift) -> Section:
    rows = [_difference(one) for one in sorted(step.differences, key=lambda d: d.cause != "both")]
    if step.skipped:
        rows += _notes([f"skipped: {step.skipped}"])
    elif step.in_sync or not rows:
        rows.append(Row("=", f"{step.in_sync:,} in sync" if step.in_sync else "in sync"))
    return Section(step.name, step.uses, rows + _notes(step.notes))


def _difference(difference: Difference) -> Row:
    sign, tone, words = _CAUSES[difference.cause]
    summary, key = difference.summary, difference.key
    what = summary if key in summary else f"{key}: {summary}".removesuffix(": ")
    return Row(sign, f"{words}: {what}", tone, key=key, detail=difference.detail)
