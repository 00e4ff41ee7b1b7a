import os
import pty

import pytest
from lely_kit.projects import configure, files, module, run
from markdown_it import MarkdownIt

MARKUP = "``` </pre><img src=x onerror=alert(1)> [link](http://x) @someone `` \n```\n# title [red]"
VIEW = (
    '</div></details></main><script>document.title = "taken"</script>'
    "<style>main {display: none}</style>"
    '<iframe src="about:blank"></iframe><a href="javascript:1">link</a><form><input></form>'
    '<p id="step-0" class="delete card" style="position: fixed" onclick="1">kept</p>'
)


@pytest.fixture
def planned(project):
    body = f"""
    class S(Program):
        def plan(self, ctx):
            change = Change({MARKUP!r}, "replace", {MARKUP!r}, detail={MARKUP!r})
            return StepPlan([change], notes={MARKUP!r}, view={VIEW!r})
    """
    module(project, "s.py", body)
    many = files("many", {f"file-{n}": "x" for n in range(1000)})
    taker = run("taker", "echo", "${steps.many.texts.file-1}")
    configure(project, many, taker, {"name": "odd", "uses": "./s.py:S"})
    project.lely("plan", "-t", "dev`*", "-o", "plan.json")
    return project


@pytest.mark.parametrize("look", ["rich", "md"])
def test_losses_come_first(planned, look):
    shown = planned.lely("show", "plan.json", "-f", look).out
    assert shown.index("± odd:") < shown.index("write file-0")


def test_text_stays_text_in_markdown(planned):
    html = MarkdownIt().render(planned.lely("show", "plan.json", "-f", "md").out)
    assert not [tag for tag in ("<img", "<a ", "<h1") if tag in html]
    assert "<code>dev`*</code>" in html


def test_ui_overwrites_only_its_own_page(planned):
    planned.lely("ui", "plan.json")
    planned.lely("ui", "plan.json")
    assert planned.lely("ui", "plan.json", "-o", "-").out.startswith("<!doctype html>")
    planned.write("plan.html", "mine")
    planned.lely("ui", "plan.json", code=1, error="did not write this file")
    assert planned.read("plan.html") == "mine"


@pytest.mark.servers
def test_progress_is_live_at_a_terminal_and_plain_elsewhere(project):
    configure(project, run("slow", "sleep", "0.5"))
    plain = project.lely("apply", "-t", "dev", "--yes").err
    assert "planning slow\n" in plain
    assert "running slow\n✓ slow done in" in plain
    screen, stderr = pty.openpty()
    project.lely("apply", "-t", "dev", "--yes", stderr=stderr, env={"TERM": "xterm"})
    drawn = os.read(screen, 1 << 16).decode(errors="replace")
    assert drawn.count("running slow") > 1
    assert "\x1b[2K" in drawn


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("lely dr", "drift"), ("lely plan -t p", "prod"), ("lely plan --only s", "smoke")],
)
def test_shell_completion(project, typed, offered):
    configure(project, run("smoke", "true"), targets={"prod": None, "dev": None})
    asking = {
        "_LELY_COMPLETE": "complete_bash",
        "COMP_WORDS": typed,
        "COMP_CWORD": str(typed.count(" ")),
    }
    assert project.lely(env=asking).out.split() == [offered]
