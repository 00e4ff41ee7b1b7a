"""What a reviewer sees, in the terminal, the comment and the page."""

import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from lely_kit.projects import configure, files
from lely_kit.views import VIEWS, plan_of, step, visible_text
from markdown_it import MarkdownIt

from lely import api
from lely.engine.records import Input
from lely.model import Change, Cost, Finding, Impact, TextDiff
from lely.render.report import report_of
from lely.report.body import diff_lines
from lely.report.markdown import markdown

MARKUP = "``` </pre></details><img src=x onerror=alert(1)> [a](http://x) | @someone\n```\n# title"
views = pytest.mark.parametrize("view", VIEWS)


def shown(plan, view, **options):
    return visible_text(api.render(plan, view, **options), view)


def comment(plan, most_bytes=60_000):
    text = markdown(report_of(plan, datetime.now(UTC)), most_bytes)
    assert len(text.encode()) <= most_bytes
    return text


@views
def test_a_change_shows_its_diff_cost_warnings_and_impacts(view):
    lines = [f"line {number}" for number in range(100)]
    change = Change(
        "orders",
        "update",
        "table orders",
        diffs=TextDiff("query", "\n".join(lines), "\n".join([*lines[:-1], "the new end"])),
        warnings="streams stop",
        cost=Cost("rewrites", rows=1000, bytes=4_200_000, files=3, partitions=12),
        impacts=Impact("daily", "view", "breaks", "it reads amount", via="recent"),
    )
    text = shown(plan_of(step("tables", change)), view)
    assert re.search(r"- +line 99\n.*\+ +the new end", text)
    assert "96 unchanged lines" in text
    assert "line 50" not in text
    assert "rewrites 1,000 rows, 4.2 MB in 3 files, into 12 partitions" in text
    assert "streams stop" in text
    assert "view daily [breaks], through recent: it reads amount" in text
    assert "--allow tables:orders" in text
    assert "Plan: 1 change · 1 destructive · breaks 1 reader · 1 warning" in text


@views
def test_an_edit_at_the_end_of_a_long_line_is_pointed_out(view):
    start = "SELECT " + "a, " * 200
    diff = TextDiff("query", start + "b FROM t WHERE x > 1", start + "b FROM t WHERE x > 2")
    text = shown(plan_of(step("s", Change("v", "update", "v", diffs=diff))), view)
    assert re.search(r"at character 627: ….{10,40}x > 1 → ….{10,40}x > 2", text)


def test_a_difference_in_line_ends_is_visible():
    def lines(before, after):
        return [text for text, _, _ in diff_lines(TextDiff("t", before, after))]

    assert lines("a\r\n", "a\n") == ["- a\\r", "+ a"]
    assert lines("a\r\nb", "a\r\nc") == ["  a", "- b", "+ c"]
    assert lines("a", "a\n") == ["  (only line breaks differ)"]


def test_a_diff_holds_every_difference():
    draw = random.Random(1)
    for _ in range(500):
        old, new = ([draw.choice("abc") for _ in range(draw.randrange(1, 30))] for _ in range(2))
        rebuilt, position = [], 0
        for text, _, _ in diff_lines(TextDiff("t", "\n".join(old), "\n".join(new))):
            if skipped := re.fullmatch(r"  … (\d+) unchanged lines", text):
                rebuilt += old[position : position + int(skipped[1])]
                position += int(skipped[1])
                continue
            if text[0] != "+":
                assert old[position] == text[2:]
                position += 1
            if text[0] != "-":
                rebuilt.append(text[2:])
        assert (rebuilt, position) == (new, len(old))


@views
def test_bookkeeping_and_unused_outputs_need_verbose(view):
    claims = [Change(f"t{n}", "update", f"claim t{n}", bookkeeping="claim") for n in range(53)]
    seed = Change("seed", "update", "load", verbose_detail="RECORD SEED", fingerprint="c0ffee")
    risky = Change("odd", "update", "claim odd", bookkeeping="claim", warnings="it is shared")
    giver = step("a", *claims, seed, risky, outputs={"used": {"x": 1}, "spare": "nobody-takes"})
    plan = plan_of(giver, step("b", inputs=(Input("with", "a.used.x", True, 1),)))
    hidden = ("claim t52", "RECORD SEED", "c0ffee", "nobody-takes")
    text = shown(plan, view)
    assert "53 claims: t0, t1, t2 and 50 more" in text
    assert "claim odd" in text
    assert "a.used.x = 1" in text
    assert not [words for words in hidden if words in text]
    assert all(words in shown(plan, view, verbose=True) for words in hidden)


@views
@pytest.mark.parametrize(
    ("planned", "headline"),
    [
        (step("s"), "Plan: no changes"),
        (step("s", Change("code", "run", "uploads files")), "Plan: 1 run"),
        (step("s", findings=(Finding("not on Fridays", True),)), "Plan: blocked"),
        (step("s", waiting="for a catalog"), "Plan: 1 waiting"),
    ],
)
def test_the_headline_is_true(view, planned, headline):
    text = shown(plan_of(planned), view)
    assert f"{headline}\n" in text
    assert ("no changes" in text) == ("no changes" in headline)


@views
def test_a_plan_says_what_it_is_of(view):
    plan = plan_of(step("s"), name="sales", variables={"size": 2}, warnings=("a step has gone",))
    text = shown(plan, view)
    assert "project sales · target prod" in text
    assert "commit 0123456789ab · with size=2" in text
    assert "⚠ a step has gone" in text
    assert "Plan: no changes · 1 warning" in text


def test_only_the_terminal_gives_an_age():
    plan = plan_of(step("s"))
    assert "ago" in shown(plan, "text")
    for view in ("md", "html"):
        assert "made 2020-01-02 03:04 UTC" in shown(plan, view)
        assert "ago" not in shown(plan, view)


def test_a_failed_change_does_not_look_made_and_its_error_is_printed_once(project):
    configure(project, files("a", {"f": "x"}, broken=True))
    ran = project.lely("apply", "-t", "dev", "--yes", "-o", "result.json", code=1)
    message = json.loads(project.read("result.json"))["message"]
    assert (ran.out + ran.err).count(message) == 1
    for view in VIEWS:
        text = visible_text(api.show(project.root / "result.json", view), view)
        assert "not confirmed: write f" in text
        assert "+ " not in text
        assert text.count(message) == 1


def test_the_comment_opens_with_counts_and_alerts_and_folds_the_rest():
    changes = (Change("new", "create", "make new"), Change("old", "delete", "drop old"))
    findings = (Finding("no owner", key="new"), Finding("frozen", True))
    text = comment(plan_of(step("a", *changes, findings=findings), step("b")))
    order = [
        "target `prod`",
        "| `a` | 1 | 1 | 1 | **blocked** |",
        "| `b` |  |  |  | no changes |",
        "✗ a  frozen",
        "- a:old  drop old",
        "`--allow a:old`",
        "⚠ a:new  no owner",
        "<details><summary>",
        "+ make new",
    ]
    assert sorted(order, key=text.index) == order


@pytest.mark.parametrize("tables", [300, 10_000])
def test_a_shortened_comment_uses_its_budget_and_keeps_every_alert(tables):
    definition = TextDiff("definition", after="\n".join(f"column_{n} string" for n in range(30)))
    changes = [Change(f"t{n}", "create", f"table t{n}", diffs=definition) for n in range(tables)]
    changes += [Change(f"w{n}", "create", "w", warnings=f"warning {n}.") for n in range(12)]
    changes += [Change(f"d{n}", "delete", f"loss {n}.") for n in range(200)]
    changes += [Change("b", "update", "b", impacts=Impact("dashboard", "view", "breaks"))]
    text = comment(plan_of(step("a", *changes), step("z", Change("k", "run", "the last step"))))
    assert len(text.encode()) > 57_000
    alerts = text.partition("<details>")[0]
    assert all(f"warning {n}." in alerts for n in range(12))
    assert all(f"loss {n}." in alerts for n in range(200))
    assert "dashboard [breaks]" in alerts
    assert "the last step" in text
    assert "Shortened" in text


def test_alerts_that_cannot_all_fit_share_the_room_and_are_counted():
    changes = [Change(f"table_{n}", "delete", f"drops table {n}") for n in range(5000)]
    changes += [Change("w", "update", "w", warnings=["x" * 100_000, "the last warning"])]
    text = comment(plan_of(step("a", *changes)))
    assert "**Destructive (5,000)**" in text
    assert re.search(r"… and [\d,]+ more, which do not fit", text)
    assert "the last warning" in text
    assert len(text.encode()) > 57_000


def test_one_huge_diff_keeps_its_start_and_leaves_room_for_the_others():
    huge = TextDiff("notebook", after="\n".join(f"cell {n}" for n in range(50_000)))
    small = TextDiff("query", "old text", "new text")
    changes = (Change("a", "update", "a", diffs=huge), Change("b", "update", "b", diffs=small))
    text = comment(plan_of(step("s", *changes)))
    assert "cell 1000\n" in text
    assert "new text" in text


@pytest.mark.parametrize("most_bytes", [300, 1000, 3000, 20_000])
def test_any_budget_is_kept(most_bytes):
    change = Change("k", "delete", "`" * 500, detail=["é" * 50] * 100, warnings="`" * 900)
    assert "Plan: 200 changes" in comment(
        plan_of(*(step(f"s{n}", change) for n in range(200))), most_bytes
    )


def test_the_examples_in_the_reference_run(capsys):
    page = (Path(__file__).parents[1] / "docs/reference/reports.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), {})
    assert "(rebuilds 120,000 rows, 84 MB)" in capsys.readouterr().out


def test_text_stays_text():
    change = Change(
        MARKUP,
        "update",
        MARKUP,
        detail=MARKUP,
        diffs=TextDiff(MARKUP, MARKUP, MARKUP * 2),
        warnings=[MARKUP, "\x1b[2J\u202e"],
        impacts=Impact(MARKUP, MARKUP, "breaks", MARKUP, MARKUP),
        cost=Cost(MARKUP),
    )
    claim = Change("c", "update", "c", bookkeeping=MARKUP)
    findings = (Finding(MARKUP, True), Finding(MARKUP))
    plan = plan_of(step(MARKUP, change, claim, findings=findings, notes=MARKUP), target=MARKUP)
    rendered = MarkdownIt().enable("table").render(api.render(plan, "md"))
    for html in (rendered, api.render(plan, "html").partition("<body>")[2]):
        assert not re.search(r'<img|href="http|<h1>title', html)
        assert html.count("<details") == html.count("</details>")
    assert rendered.count("<td") == rendered.count("<th") - rendered.count("<thead")
    assert "@someone" not in re.sub(r"<code.*?</code>", "", rendered, flags=re.S)
    for view in VIEWS:
        assert not re.search("[\x1b\u202e]", api.render(plan, view))
