import shutil
from pathlib import Path

from govern_kit.estates import Estate

EXAMPLE = Path(__file__).parents[3] / "docs/examples/governed"


def test_one_saved_plan_deploys_the_example(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".l*"))
    project.lely("validate")
    project.lely("plan", "-t", "local", "-o", "plan.json")
    assert not project.has(".lakehouse")
    project.lely("apply", "plan.json", "--yes")
    project.lely("plan", "-t", "local", "--detailed-exitcode")
    project.lely("drift", "-t", "local")
    assert "schema" in project.lely("status", "-t", "local").out

    said = project.lely("govern", "who", "shop.gold.customers", "-t", "local").out
    rows = [" ".join(line.split()) for line in said.splitlines()]
    assert "engineers SELECT shop.gold role engineer, which inherits reader" in rows

    (project.root / ".lakehouse").rename(project.root / "lake")
    assert Estate(project).masks("shop.gold.customers") == {
        "email": "shop.gold.mask_last_four",
        "phone": "shop.gold.mask_last_four",
        "born": "shop.gold.mask_hidden__date",
    }
