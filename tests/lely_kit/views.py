"""Plans made by hand, and the text that a reader sees of each view."""

import html
import re
from datetime import UTC, datetime

from markdown_it import MarkdownIt

from lely.engine.records import Plan, PlannedStep, Source
from lely.model import StepPlan

VIEWS = ("text", "md", "html")


def step(name, *changes, findings=(), inputs=(), **plan):
    return PlannedStep(
        name=name,
        uses="plugin",
        state="waiting" if plan.get("waiting") else "ready",
        made_from="",
        inputs=inputs,
        plan=StepPlan(changes, **plan),
        findings=findings,
    )


def plan_of(*steps, target="prod", **fields):
    made = datetime(2020, 1, 2, 3, 4, tzinfo=UTC)
    return Plan(
        kind="apply",
        target=target,
        workspace=None,
        source=Source(commit="0123456789abcdef"),
        created_at=made,
        steps=steps,
        **fields,
    )


def visible_text(rendered, view):
    if view in ("text", "rich"):
        return rendered
    if view == "md":
        rendered = MarkdownIt().enable("table").render(rendered)
    rendered = re.sub(r"<(style|script)>.*?</\1>", "", rendered, flags=re.S)
    return html.unescape(re.sub(r"<[^>]*>", "", rendered))
