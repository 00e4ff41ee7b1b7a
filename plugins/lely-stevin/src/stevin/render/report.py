"""A plan as a report, and that report in each format of stevin's own commands."""

from dataclasses import replace

from lely.report import Report, Row, changes_section, html, markdown, terminal
from lely.toolkit import github
from lely.toolkit.masking import mask
from lely.toolkit.terminal import Line
from lely.toolkit.text import count
from stevin.model.plans import Plan
from stevin.render.changes import changes_of, refusal, remarks, sql_view


def report_of(plan: Plan, purpose: str = "plan", *, verbose: bool = False) -> Report:
    changes = list(changes_of(plan, own_numbers=False, verbose=verbose))
    findings = [
        refusal(step.key, step.refusal, (guard.query for guard in step.guards))
        for step in plan.steps
        if step.refusal
    ]
    section = changes_section("", "", changes, findings, verbose=verbose)
    notes = [Row("·", remark) for remark in remarks(plan)]
    return Report(
        title=f"stevin {purpose}",
        subject=[("project", plan.settings.project or ""), ("target", plan.target)],
        sections=[replace(section, rows=[*section.rows, *notes])],
        summary=summary_line(plan),
        consent="--allow-destructive" if purpose == "plan" else "",
        marker=github.marker("stevin", purpose, plan.target),
        in_full="`stevin show` on the plan file gives all of it.",
    )


def summary_line(plan: Plan) -> str:
    if plan.empty:
        return f"No changes. {count(plan.in_sync, 'object')} as specified."
    summary = plan.summary
    parts = [
        f"Plan: {summary.add} add, {summary.change} change, {summary.destroy} destroy",
        count(summary.steps, "step"),
        count(summary.rewrites, "rewrite"),
        count(summary.warnings, "warning"),
    ]
    return " · ".join([*parts, "blocked"] if plan.is_blocked else parts)


def terminal_lines(plan: Plan, purpose: str = "plan", *, verbose: bool = False) -> list[Line]:
    return terminal.lines(report_of(plan, purpose, verbose=verbose))


def comment(plan: Plan, purpose: str = "plan", *, verbose: bool = False) -> str:
    """Markdown that fits a pull request's comment, with room for masks that lengthen it."""
    report = report_of(plan, purpose, verbose=verbose)
    return mask(markdown.markdown(report, github.COMMENT_BYTES - 1000))


def page(plan: Plan, purpose: str = "plan", *, verbose: bool = False) -> str:
    report = report_of(plan, purpose, verbose=verbose)
    sections = [replace(section, view=sql_view(plan)) for section in report.sections]
    return html.html(replace(report, sections=sections))
