"""The formats of a plan."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lely.toolkit import github, masking, page
from lely.toolkit.commands import to_json
from lely.toolkit.terminal import Line
from lely.toolkit.text import code_block, code_span, count
from stevin.errors import StalePlan
from stevin.model.plans import Plan
from stevin.model.state import from_data, to_data
from stevin.render.tree import Tree, heading, remarks, size, summary_line, trees

_COLOURS = {"+": "green", "~": "yellow", "→": "cyan", "-": "red", "⚠": "yellow"}
_CLASSES = {"+": "create", "~": "update", "→": "update", "-": "delete", "⚠": "update"}


def _is_alarming(line: str) -> bool:
    return line.endswith(("[destructive]", "[blocked]"))


def terminal_lines(plan: Plan) -> list[Line]:
    lines: list[Line] = []
    for diff, _, tree in trees(plan):
        title = heading(diff)
        lines.append(
            [(diff.table, "bold"), (f"   {title}", _COLOURS[title[0]]), (size(diff), "dim")]
        )
        for line in tree:
            lines.append(
                [
                    (
                        f"  {line}",
                        "bold red" if _is_alarming(line) else _COLOURS.get(line.lstrip()[0], ""),
                    )
                ]
            )
        lines.append([])
    return [
        *lines,
        *([(remark, "dim")] for remark in remarks(plan)),
        [(summary_line(plan), "bold")],
    ]


def markdown(plan: Plan, purpose: str = "plan") -> str:
    """Fits a pull request comment. If not all objects do, those with a loss come first."""
    parts = [
        github.marker("stevin", purpose, plan.target),
        f"### stevin {purpose} for {code_span(plan.target)}",
        f"**{summary_line(plan)}**",
    ]
    ending = [code_block("\n".join(remarks(plan)))] if remarks(plan) else []
    room = github.COMMENT_BYTES - 200 - sum(len(part.encode()) for part in (*parts, *ending))
    found = sorted(trees(plan), key=lambda tree: not any(map(_is_alarming, tree.lines)))
    left_out = 0
    for diff, _, lines in found:
        title = f"{code_span(diff.table)} {heading(diff)}{size(diff)}"
        block = masking.mask(title + "\n\n" + code_block("\n".join(lines), "diff"))
        if len(block.encode()) + 2 > room:
            left_out += 1
            continue
        room -= len(block.encode()) + 2
        parts.append(block)
    if left_out:
        parts.append(f"**{count(left_out, 'more object')} did not fit here. See the plan file.**")
    return masking.mask("\n\n".join((*parts, *ending))) + "\n"


def html_view(plan: Plan) -> str:
    """Without a frame, for lely's page."""
    notes = "".join(f'<p class="dim">{page.escape(remark)}</p>' for remark in remarks(plan))
    objects = "".join(part for tree in trees(plan) for part in _html(tree))
    return masking.mask(
        f"<p><strong>{page.escape(summary_line(plan))}</strong></p>{objects}{notes}"
    )


def _html(tree: Tree) -> Iterator[str]:
    diff = tree.diff
    yield f'<h3>{page.escape(diff.table)} <span class="{diff.action}">{heading(diff)}</span>'
    yield f'<span class="dim">{size(diff)}</span></h3><pre>'
    for line in tree.lines:
        style = "destructive" if _is_alarming(line) else _CLASSES.get(line.lstrip()[0], "dim")
        yield f'<span class="{style}">{page.escape(line)}</span>\n'
    sql = ";\n\n".join(step.sql for step in tree.steps if step.sql)
    yield f"</pre><details><summary>SQL</summary><pre>{page.escape(sql)}</pre></details>"


def html(plan: Plan, purpose: str = "plan") -> str:
    title = f"stevin {purpose} for {plan.target}"
    return page.page(title, f"<h1>{page.escape(title)}</h1>{html_view(plan)}")


def plan_data(plan: Plan) -> dict[str, Any]:
    return {
        **to_data(plan),
        "summary": to_data(plan.summary),
        "not_managed": list(plan.settings.not_managed),
    }


def plan_to_json(plan: Plan) -> str:
    return to_json(masking.mask_data(plan_data(plan)))


def plan_from_data(data: Any) -> Plan:
    try:
        if (
            not isinstance(data, dict)
            or not {"format_version", "steps", "workspace"} <= data.keys()
        ):
            raise ValueError("it is not a plan that this stevin wrote")
        return from_data(data, Plan)
    except ValueError as error:
        raise _unreadable(error) from None


def plan_from_json(text: str | bytes) -> Plan:
    try:
        return plan_from_data(msgspec.json.decode(text))
    except (ValueError, RecursionError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> StalePlan:
    return StalePlan(f"the plan file cannot be read: {error}", suggestion="Make a new plan.")
