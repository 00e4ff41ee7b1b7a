"""lely's plans, results, status and drift as reports."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from lely.engine.masked import SECRET
from lely.engine.records import (
    Document,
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
from lely.model import Action, Change, Difference, Item
from lely.report import Report, Row, Section, changes_section, consent_flags
from lely.report.model import Tone
from lely.report.rows import SIGNS, tally
from lely.toolkit.github import marker
from lely.toolkit.masking import MASK
from lely.toolkit.text import count, some

_OUTCOMES: dict[str, tuple[str, Tone]] = {
    "done": ("✓", "create"),
    "nothing": ("=", "dim"),
    "failed": ("✗", "destructive"),
    "refused": ("✗", "destructive"),
}
_ACTION_OF: dict[str, Action] = {
    "created": "create",
    "changed": "update",
    "replaced": "replace",
    "deleted": "delete",
}
_CAUSES: dict[str, tuple[str, Tone, str]] = {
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


def report_of(document: Document, now: datetime, *, verbose: bool = False) -> Report:
    if isinstance(document, Plan):
        return _plan(document, now, verbose)
    if isinstance(document, Result):
        return _result(document, verbose)
    if isinstance(document, Status):
        title, sections = "lely status", [*map(_status_section, document.steps)]
        items = [item for step in document.steps if step.overview for item in step.overview.items]
        summary = f"Status: {sum(item.deployed for item in items):,} of {len(items):,} deployed"
    else:
        title, sections = "lely drift", [*map(_drift_section, document.steps)]
        causes = _causes(one for step in document.steps for one in step.differences)
        summary = f"Drift: {causes}" if document.drifted else _listed("No drift", causes)
    subject = _subject(document)
    return Report(title, subject, sections, summary, _where(document.workspace), folded=False)


def plan_marker(kind: str, target: str, folder: str | None) -> str:
    place = [folder] if folder and folder != "." else []
    return marker("lely", "plan" if kind == "apply" else kind, target, *place)


def _subject(document: Document) -> list[tuple[str, str]]:
    return [("project", document.name or ""), ("target", document.target or "")]


def _commit(commit: str | None, dirty: bool) -> tuple[str, str]:
    return (
        "commit",
        f"{commit[:12]}{' with uncommitted changes' if dirty else ''}" if commit else "",
    )


def _where(workspace: Workspace | None) -> list[tuple[str, str]]:
    return [("on", workspace.host), ("as", workspace.identity)] if workspace else []


def _listed(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _causes(differences: Iterable[Difference]) -> str:
    return tally(Counter(_CAUSES[difference.cause][2] for difference in differences))


def _notes(notes: Iterable[str | None]) -> list[Row]:
    return [Row("·", note) for note in notes if note]


def _plan(plan: Plan, now: datetime, verbose: bool) -> Report:
    steps = plan.steps[::-1] if plan.kind == "destroy" else plan.steps
    sections = [_plan_section(step, verbose) for step in steps]
    waiting = [step.name for step in plan.steps if step.state == "waiting"]
    remarks = [f"⚠ {warning}" for warning in plan.warnings]
    if waiting:
        remarks.append(
            f"From a file, apply stops before '{waiting[0]}', which is waiting. "
            f"--allow-waiting {waiting[0]} lets it go on."
        )
    if plan.source.dirty:
        remarks.append("Made from uncommitted changes: a file of this plan will not be applied.")
    made = plan.created_at
    return Report(
        title="lely plan" if plan.kind == "apply" else f"lely {plan.kind} plan",
        subject=_subject(plan),
        sections=sections,
        summary=_headline(plan, sections),
        about=[
            *_where(plan.workspace),
            _commit(plan.source.commit, dirty=False),  # a remark says that it is dirty
            *(("with", f"{name}={shown_value(value)}") for name, value in plan.variables.items()),
        ],
        age=_age((now.timestamp() - made.timestamp()) // 60) if made else "",
        made_at=f"{made:%Y-%m-%d %H:%M %Z}" if made else "",
        consent="" if plan.kind == "destroy" else consent_flags(sections),
        remarks=remarks,
        marker=plan_marker(plan.kind, plan.target, plan.source.root),
    )


def _headline(plan: Plan, sections: list[Section]) -> str:
    """It reads "no changes" only if an apply would do nothing and be refused nothing."""
    changes = [change for _, change in plan.changes]
    runs = sum(change.action == "run" for change in changes)
    destructive = sum(change.destructive for change in changes)
    waiting = sum(step.state == "waiting" for step in plan.steps)
    broken = {one.reader for change in changes for one in change.impacts if one.effect == "breaks"}
    warnings = len(plan.warnings) + sum(len(section.warnings) for section in sections)
    warnings += sum(len(row.warnings) for section in sections for row in section.rows)
    work = _listed(
        "blocked" if plan.blocked else "",
        count(len(changes) - runs, "change") if len(changes) > runs else "",
        count(runs, "run") if runs else "",
        f"{destructive:,} destructive" if destructive else "",
        f"breaks {count(len(broken), 'reader')}" if broken else "",
        f"{waiting:,} waiting" if waiting else "",
    )
    return _listed(f"Plan: {work or 'no changes'}", count(warnings, "warning") if warnings else "")


def _age(minutes: float) -> str:
    for size, unit in ((24 * 60, "day"), (60, "hour"), (1, "minute")):
        if minutes >= size:
            return f"{count(int(minutes // size), unit)} ago"
    return "just now"


def _plan_section(step: PlannedStep, verbose: bool) -> Section:
    section = changes_section(
        step.name, step.uses, step.plan.changes, step.findings, verbose=verbose
    )
    rows = [
        Row("←", f"{one.source} = {shown_value(one.value)}" if "." in one.source else one.source)
        for one in step.inputs
        if one.known
    ]
    rows += section.rows
    if step.skipped:
        rows += _notes([f"skipped: {step.skipped}"])
    elif step.state == "waiting":
        rows.append(Row("…", _why_waiting(step), "update"))
    elif section.blocks:
        rows.append(Row("✗", "blocked", "destructive"))
    elif not step.plan.changes:
        rows.append(Row("=", "no changes"))
    rows += _notes(step.plan.notes)
    if verbose:  # an output that is taken is shown at the step that takes it
        outputs = step.plan.outputs.items()
        rows += [Row("→", f"{name} = {shown_value(value)}") for name, value in outputs]
    return replace(
        section,
        rows=rows,
        gist=section.gist or ("no changes" if step.state == "ready" else step.state),
        takes_from=list(dict.fromkeys(one.source.partition(".")[0] for one in step.inputs)),
        view=step.plan.view,
    )


def _why_waiting(step: PlannedStep) -> str:
    if not step.waits_for:
        return f"waiting: {step.plan.waiting}"
    why = step.plan.waiting or f"for {', '.join(step.waits_for)}"
    return f"waiting {why}{', on every deploy' if step.every_deploy else ''}"


def shown_value(value: Any) -> str:
    text = value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = MASK if value == SECRET else text
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _result(result: Result, verbose: bool) -> Report:
    outcomes = tally(
        Counter("unchanged" if step.outcome == "nothing" else step.outcome for step in result.steps)
    )
    summary = f"{result.kind.capitalize()} {result.outcome} in {result.seconds:.1f} s"
    remarks = [result.message] if result.message and not (result.failed or result.refused) else []
    if result.left:
        outcomes = _listed(outcomes, f"{count(len(result.left), 'difference')} left")
        remarks.append(f"Still different, in steps that were skipped: {some(result.left)}")
    return Report(
        title=f"lely {result.kind}",
        subject=_subject(result),
        sections=[_result_section(step, verbose) for step in result.steps],
        summary=f"{summary}: {outcomes}" if outcomes else summary,
        about=[
            *_where(result.workspace),
            _commit(result.commit, result.dirty),
            ("by", result.actor or ""),
            ("run", result.id or ""),
        ],
        made_at=f"{result.started_at:%Y-%m-%d %H:%M %Z}" if result.started_at else "",
        remarks=remarks,
        folded=False,
        in_full="`lely show` on the result file gives all of it.",
    )


def outcome_row(step: StepResult) -> Row:
    sign, tone = _OUTCOMES.get(step.outcome, ("·", "dim"))
    words = {"done": f"done in {step.seconds:.1f} s", "nothing": "no changes"}
    return Row(sign, words.get(step.outcome, step.outcome), tone)


def _result_section(step: StepResult, verbose: bool) -> Section:
    outcome = outcome_row(step)
    if step.outcome in ("failed", "refused"):
        rows = [outcome, *map(_unconfirmed, step.changes)]
        return Section(step.name, step.uses, rows, outcome.text, outcome.tone, error=step.detail)
    items = step.overview.items if step.overview else ()
    listed = {item.key for item in items if item.kind}
    # A loss or bookkeeping is told by its change, and anything else by its item if it has one.
    changes = [
        Change(one.key, one.action, one.summary, one.destructive, bookkeeping=one.bookkeeping)
        for one in step.changes
        if one.key not in listed or one.destructive or one.bookkeeping
    ]
    listed -= {change.key for change in changes}
    rows = [replace(outcome, detail=step.detail.splitlines())]
    rows += changes_section(step.name, step.uses, changes, verbose=verbose).rows
    rows += [_item(item) for item in items if item.key in listed and item.happened != "unchanged"]
    if unchanged := sum(item.happened == "unchanged" for item in items):
        rows += _notes([f"{unchanged:,} unchanged"])
    rows += _notes(step.overview.notes if step.overview else ())
    return Section(step.name, step.uses, rows, outcome.text, outcome.tone)


def _unconfirmed(change: Change) -> Row:
    """A step that fails does not say which of its changes it had made."""
    return Row("?", f"not confirmed: {change.summary}", word="unconfirmed", key=change.key)


def _item(item: Item | ResultItem) -> Row:
    text = f"{item.kind} {item.name}" + (f" ({item.id})" if item.id else "")
    if isinstance(item, ResultItem):
        action = _ACTION_OF[item.happened]
        return Row(
            SIGNS[action], f"{text}  {item.happened}", action, action, item.key, url=item.url
        )
    if item.deployed:
        return Row("●", f"{text}  deployed", "create", key=item.key, url=item.url)
    return Row("○", f"{text}  not deployed", key=item.key, url=item.url)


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
    gist = "skipped" if step.skipped else _causes(step.differences) or "in sync"
    return Section(step.name, step.uses, rows + _notes(step.notes), gist)


def _difference(difference: Difference) -> Row:
    sign, tone, words = _CAUSES[difference.cause]
    summary, key = difference.summary, difference.key
    what = summary if key in summary else f"{key}: {summary}".removesuffix(": ")
    return Row(
        sign, f"{words}: {what}", tone, key=key, detail=difference.detail, diffs=difference.diffs
    )
