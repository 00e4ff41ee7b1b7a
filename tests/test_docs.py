import re
from pathlib import Path

import error_codes
import pytest
import reference
import yaml
from lely_kit.guides import follow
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
@pytest.mark.parametrize("page", reference.PAGES, ids=lambda page: page.name)
def test_the_reference_is_current(page):
    assert page.read_text(encoding="utf-8") == reference.PAGES[page](), "tox -e reference"


def test_every_error_code_has_its_meaning():
    assert error_codes.codes_in_source() == error_codes.MEANINGS.keys()


def test_links_lead_somewhere_and_each_page_is_linked():
    linked = set()
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page}: {link}"
            linked.add((page.parent / link).resolve())
    assert set(REPOSITORY.resolve().glob("docs/*/*.md")) <= linked


def test_the_readme_s_change_of_a_table(project):
    project.lely("init", "demo")
    project.lely("apply", "-c", "demo/lely.yml", "-t", "local", "--yes")
    for diff in blocks("README.md", "diff"):
        old, new = ("".join(x[1:] for x in diff.splitlines(True) if x[0] != sign) for sign in "+-")
        project.edit("demo/tables/orders.yml", old, new)
    (commands,) = [block for block in blocks("README.md", "sh") if "plan.json" in block]
    printed = project.run("sh", "-ec", commands).out
    size = re.compile(r"[\d.]+ kB")  # it depends on pyarrow's version
    assert size.sub("", blocks("README.md", "text")[0]) in size.sub("", printed)
    assert len(re.findall(r"^100 +1 +10 +3 +13.50", printed, re.M)) == 2
    assert printed.endswith("Plan: no changes\n")


@pytest.mark.parametrize(
    "page",
    ["tutorials/ci", "guides/monorepo", "guides/preview-environments", "guides/write-a-step"],
)
def test_a_guide_works_as_written(project, page):
    for role in ("AUTHOR", "COMMITTER"):
        project.env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.com"}
    follow(f"{page}.md", project)


def test_the_preview_example_is_the_guide_s():
    for block in blocks("docs/guides/preview-environments.md", "yaml")[:3]:
        name, _, text = block.removeprefix("# ").partition("\n")
        assert (REPOSITORY / "docs/examples/preview" / name).read_text() == text


@pytest.mark.servers
def test_the_examples_pass_mypy_strict(project):
    step, test = blocks("docs/guides/write-a-step.md", "python")
    policy, restorable = blocks("docs/reference/hooks.md", "python")
    for name, text in {"marker": step, "test": test, "policy": policy, "more": restorable}.items():
        project.write(f"{name}.py", text)
    project.run("mypy", "--strict", ".", *REPOSITORY.glob("docs/examples/*/*.py"))


def test_the_hooks_page_s_step_is_restored(project):
    project.write("ops/marker.py", blocks("docs/guides/write-a-step.md", "python")[0])
    project.write("ops/restorable.py", blocks("docs/reference/hooks.md", "python")[1])
    uses = "./ops/restorable.py:RestorableMarker"
    configure(project, {"name": "marker", "uses": uses, "with": {"path": "deployed"}})
    project.lely("restore", "-t", "dev", "--yes")
    assert project.has("deployed")


def test_the_config_page_s_project_with_the_hooks_page_s_policy(project):
    project.lely("init")
    project.write("ops/policy.py", blocks("docs/reference/hooks.md", "python")[0])
    project.write("lely.yml", blocks("docs/reference/config.md", "yaml")[0])
    project.write("smoke.sh", '#!/bin/sh\necho "$@"')
    project.edit("lely.yml", "targets: prod", "targets: local")
    project.lely("plan", "-t", "local", "-o", "plan.json", env={"GIT_SHA": "before-the-merge"})
    env = {"GIT_SHA": "merged", "SMOKE_TOKEN": "dummy-token"}
    printed = project.lely("apply", "plan.json", "--yes", "--allow-waiting", "smoke", env=env).err
    assert "tables │ starting" in printed
    assert "smoke │ small merged" in printed


def test_the_api_example(project):
    configure(project, run("job", "touch", "ran"))
    project.run("python", "-c", blocks("docs/reference/commands.md", "python")[0])
    assert project.has("ran")


def test_yaml_examples_parse():
    for block in (block for page in PAGES for block in blocks(page, "yaml")):
        assert all(isinstance(document, dict | list) for document in yaml.safe_load_all(block))
