"""What feeds what, as inline SVG: each step stands to the right of those that it takes from."""

from collections import Counter
from collections.abc import Sequence

from lely.render.report import Section
from lely.toolkit.page import escape

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 190, 44, 246, 58, 4
_ARROW = (
    '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" '
    'orient="auto"><path d="M0 0L8 4L0 8z"/></marker>'
)


def diagram(sections: Sequence[Section]) -> str:
    corners = _corners(sections)
    arrows = [
        _arrow(corners[source], corners[section.name])
        for section in sections
        for source in section.takes_from
        if source in corners
    ]
    boxes = [_box(index, section, *corners[section.name]) for index, section in enumerate(sections)]
    width = max(x for x, _ in corners.values()) + _WIDTH + _MARGIN
    height = max(y for _, y in corners.values()) + _HEIGHT + _MARGIN
    return (
        f'<svg width="{width}" height="{height}" aria-label="What feeds what">'
        f"{_ARROW}{''.join(arrows + boxes)}</svg>"
    )


def _corners(sections: Sequence[Section]) -> dict[str, tuple[int, int]]:
    columns: dict[str, int] = {}
    for section in (*sections, *sections[::-1]):  # a destroy lists them upwards
        before = (columns.get(source, 0) + 1 for source in section.takes_from)
        columns[section.name] = max(before, default=0)
    filled: Counter[int] = Counter()
    corners = {}
    for section in sections:
        column = columns[section.name]
        corners[section.name] = (_MARGIN + column * _ACROSS, _MARGIN + filled[column] * _DOWN)
        filled[column] += 1
    return corners


def _arrow(start: tuple[int, int], end: tuple[int, int]) -> str:
    x1, y1, x2, y2 = start[0] + _WIDTH, start[1] + _HEIGHT // 2, end[0], end[1] + _HEIGHT // 2
    gap = _ACROSS - _WIDTH
    if x2 - x1 > gap:  # pass below the boxes in between, not behind them
        lane = y1 + _DOWN // 2
        path = f"{_curve(x1, y1, x1 + gap, lane)}H{x2 - gap}{_curve(x2 - gap, lane, x2, y2)}"
    else:
        path = _curve(x1, y1, x2, y2)
    return f'<path d="M{x1} {y1}{path}" marker-end="url(#arrow)"/>'


def _curve(x1: int, y1: int, x2: int, y2: int) -> str:
    middle = (x1 + x2) // 2
    return f"C{middle} {y1} {middle} {y2} {x2} {y2}"


def _box(index: int, section: Section, x: int, y: int) -> str:
    return (
        f'<a href="#step-{index}"><g class="{section.tone}"><title>{escape(section.name)}</title>'
        f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6"/>'
        f'<text x="{x + 10}" y="{y + 18}">{escape(_cut(section.name, 22))}</text>'
        f'<text class="dim" x="{x + 10}" y="{y + 35}">{escape(_cut(section.gist, 30))}</text>'
        "</g></a>"
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
