"""The formats of a plan."""

from collections.abc import Callable, Iterator

from lely.model import MAX_VIEW
from lely.toolkit import github, masking, page
from lely.toolkit.terminal import Line
from lely.toolkit.text import code_block, code_span, count
from stevin.model.plans import Plan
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
            style = "bold red" if _is_alarming(line) else _COLOURS.get(line.lstrip()[0], "")
            lines.append([(f"  {line}", style)])
        lines.append([])
    return [
        *lines,
        *([(remark, "dim")] for remark in remarks(plan)),
        [(summary_line(plan), "bold")],
    ]


def markdown(plan: Plan, purpose: str = "plan") -> str:
    """Fits a pull request comment."""

    def block(tree: Tree) -> str:
        title = f"{code_span(tree.diff.table)} {heading(tree.diff)}{size(tree.diff)}"
        return title + "\n\n" + code_block("\n".join(tree.lines), "diff") + "\n\n"

    start = (
        f"{github.marker('stevin', purpose, plan.target)}\n\n"
        f"### stevin {purpose} for {code_span(plan.target)}\n\n**{summary_line(plan)}**\n\n"
    )
    end = code_block("\n".join(remarks(plan))) if remarks(plan) else ""
    return _fitted(plan, start, block, "**{}**\n\n", end, github.COMMENT_BYTES).rstrip() + "\n"


def sql_view(plan: Plan) -> str:
    """For lely's page, which shows the trees itself."""
    return _fitted(plan, "", lambda tree: _sql(tree, tree.diff.table), "<p>{}</p>", "", MAX_VIEW)


def _fitted(
    plan: Plan, start: str, block: Callable[[Tree], str], notice: str, end: str, most_bytes: int
) -> str:
    """The objects that fit between `start` and `end`, those with a loss first."""
    room, parts, left_out = most_bytes - len(masking.mask(start + end).encode()) - 200, [], 0
    for tree in sorted(trees(plan), key=lambda tree: not any(map(_is_alarming, tree.lines))):
        text = masking.mask(block(tree))
        if len(text.encode()) > room:
            left_out += 1
        else:
            room -= len(text.encode())
            parts.append(text)
    if left_out:
        more = count(left_out, "more object")
        parts.append(notice.format(f"{more} did not fit here. See the plan file."))
    return masking.mask(start) + "".join(parts) + masking.mask(end)


def _html(tree: Tree) -> Iterator[str]:
    diff = tree.diff
    yield f'<h3>{page.escape(diff.table)} <span class="{diff.action}">{heading(diff)}</span>'
    yield f'<span class="dim">{size(diff)}</span></h3><pre>'
    for line in tree.lines:
        style = "destructive" if _is_alarming(line) else _CLASSES.get(line.lstrip()[0], "dim")
        yield f'<span class="{style}">{page.escape(line)}</span>\n'
    yield f"</pre>{_sql(tree, '')}"


def _sql(tree: Tree, of: str) -> str:
    title = page.escape(f"SQL {of}".rstrip())
    sql = ";\n\n".join(step.sql for step in tree.steps if step.sql)
    return f"<details><summary>{title}</summary><pre>{page.escape(sql)}</pre></details>"


def html(plan: Plan, purpose: str = "plan") -> str:
    title = f"stevin {purpose} for {plan.target}"
    parts = (
        f"<h1>{page.escape(title)}</h1><p><strong>{page.escape(summary_line(plan))}</strong></p>",
        *(part for tree in trees(plan) for part in _html(tree)),
        *(f'<p class="dim">{page.escape(remark)}</p>' for remark in remarks(plan)),
    )
    return page.page(title, masking.mask("".join(parts)))
