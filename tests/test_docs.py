import re
from pathlib import Path

import pytest
import reference
import yaml
from lely_kit.projects import configure, run

REPOSITORY = Path(__file__).parent.parent
PAGES = [
    *REPOSITORY.glob("*.md"),
    *REPOSITORY.glob("docs/**/*.md"),
    *REPOSITORY.glob("plugins/*/*.md"),
]


def blocks(page, language):
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.mark.pinned
def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "tox -e reference"


def test_links_lead_somewhere_and_the_readme_lists_each_topic():
    linked = set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page}: {link}"
            linked.add((page.parent / link).resolve())
    assert set(REPOSITORY.resolve().glob("docs/*.md")) <= linked


def test_the_readme_s_change_of_a_table(project):
    project.lely("init", "demo")
    project.lely("apply", "-c", "demo/lely.yml", "-t", "local", "--yes")
    for diff in blocks("README.md", "diff"):
        old, new = ("".join(x[1:] for x in diff.splitlines(True) if x[0] != sign) for sign in "+-")
        project.edit("demo/tables/orders.yml", old, new)
    (commands,) = [block for block in blocks("README.md", "sh") if "plan.json" in block]
    printed = project.run("sh", "-ec", commands).out
    shown = [line for line in blocks("README.md", "text")[0].splitlines() if line.startswith("  ")]
    assert set(shown) <= set(printed.splitlines())
    assert len(re.findall(r"^100 +1 +10 +3 +13.50", printed, re.M)) == 2
    assert printed.endswith("Plan: no changes\n")


def test_the_guide_s_step(project):
    project.write("ops/marker.py", blocks("docs/steps.md", "python")[0])
    project.write("lely.yml", blocks("docs/steps.md", "yaml")[0])
    project.lely("apply", "-t", "dev", "--yes")
    assert project.has("deployed")


def test_the_guide_s_test(project):
    step, test = blocks("docs/steps.md", "python")
    project.write("ops/marker.py", step)
    project.write("test_marker.py", test)
    assert "1 passed" in project.run("python", "-m", "pytest").out


def test_the_hooks_page_s_step_is_restored(project):
    project.write("ops/marker.py", blocks("docs/steps.md", "python")[0])
    project.write("ops/restorable.py", blocks("docs/hooks.md", "python")[1])
    uses = "./ops/restorable.py:RestorableMarker"
    configure(project, {"name": "marker", "uses": uses, "with": {"path": "deployed"}})
    project.lely("restore", "-t", "dev", "--yes")
    assert project.has("deployed")


def test_the_config_page_s_project_with_the_hooks_page_s_policy(project):
    project.lely("init")
    project.write("ops/policy.py", blocks("docs/hooks.md", "python")[0])
    project.write("lely.yml", blocks("docs/config.md", "yaml")[0])
    assert (
        "tables │ starting"
        in project.lely("apply", "-t", "local", "--yes", env={"GIT_SHA": "1"}).err
    )


def test_the_api_example(project):
    configure(project, run("job", "touch", "ran"))
    project.run("python", "-c", blocks("docs/commands.md", "python")[0])
    assert project.has("ran")


def test_yaml_examples_parse():
    for block in (block for page in PAGES for block in blocks(page, "yaml")):
        assert all(isinstance(document, dict | list) for document in yaml.safe_load_all(block))
