"""The guides on changing tables, followed word for word."""

import pytest
from lely_kit.guides import follow


@pytest.mark.parametrize("page", ["change-a-type", "split-a-column", "recover"])
def test_guide(project, page):
    follow(f"guides/{page}.md", project)
    assert project.run("stevin", "plan").out.count("o changes") == 1
