"""The first tutorial and the guides on changing tables, followed word for word."""

import pytest
from lely_kit.guides import follow


@pytest.mark.parametrize(
    "page",
    [
        "tutorials/laptop",
        "guides/change-a-type",
        "guides/split-a-column",
        "guides/recover",
        "guides/review-a-plan",
    ],
)
def test_guide(project, page):
    follow(f"{page}.md", project)
    assert project.run("stevin", "plan").out.count("o changes") == 1
