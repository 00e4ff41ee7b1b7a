"""The texts that a reviewer may get of a site's plan."""

import re

from lely_kit.views import VIEWS, visible_text

from lely import api as lely
from lely.toolkit.terminal import plain
from stevin.render import report
from stevin_kit.sites import column

ID = column("id", "int")
HIDE = {
    "function": "main.s.hide",
    "parameters": [{"name": "x", "type": "string"}],
    "returns": "string",
    "body": "'***'",
}


def every_view(site, *, verbose=False):
    """The six texts that a reviewer may get."""
    plan = site.plan()
    (site.root / "lely.yml").write_text(
        "targets: {dev: {workspace: false}}\nsteps: [{name: tables, uses: stevin}]"
    )
    whole = lely.plan("dev", config=site.root / "lely.yml")
    return [
        plain(report.terminal_lines(plan, verbose=verbose)),
        visible_text(report.comment(plan, verbose=verbose), "md"),
        visible_text(report.page(plan, verbose=verbose), "html"),
        *(visible_text(lely.render(whole, view, verbose=verbose), view) for view in VIEWS),
    ]


def assert_shown(site, *patterns, never=(), **options):
    for text in every_view(site, **options):
        assert [pattern for pattern in patterns if not re.search(pattern, text)] == [], text
        assert [words for words in never if words in text] == [], text
