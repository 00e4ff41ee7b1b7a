"""Boxes and arrows as inline SVG. Each box stands to the right of those that lead to it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lely.report.model import Tone
from lely.toolkit.masking import mask
from lely.toolkit.page import escape

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 200, 44, 238, 56, 4
_LABEL_LENGTH, _CAPTION_LENGTH = 25, 32


class Node(NamedTuple):
    name: str
    caption: str
    tone: Tone
    #: The names of the nodes that lead to this one.
    sources: Sequence[str] = ()
    #: The id of the element that it links to.
    anchor: str = ""


def graph(nodes: Sequence[Node], description: str) -> str:
    corners = _corners(nodes)
    arrows = [
        _arrow(corners[source], corners[node.name])
        for node in nodes
        for source in node.sources
        if source in corners
    ]
    boxes = [_box(node, *corners[node.name]) for node in nodes]
    width = max(x for x, _ in corners.values()) + _WIDTH + _MARGIN
    height = max(y for _, y in corners.values()) + _HEIGHT + _MARGIN
    return (
        f'<div class="scroll"><svg width="{width}" height="{height}" aria-label="{description}">'
        f"{''.join(arrows + boxes)}</svg></div>"
    )


def _corners(nodes: Sequence[Node]) -> dict[str, tuple[int, int]]:
    columns: dict[str, int] = {}
    for node in (*nodes, *nodes[::-1]):  # a destroy lists its steps upwards
        columns[node.name] = max((columns.get(name, 0) + 1 for name in node.sources), default=0)
    filled: Counter[int] = Counter()
    corners = {}
    for node in nodes:
        column = columns[node.name]
        corners[node.name] = (_MARGIN + column * _ACROSS, _MARGIN + filled[column] * _DOWN)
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
    return f'<path d="M{x1} {y1}{path}m-6 -4l6 4l-6 4"/>'


def _curve(x1: int, y1: int, x2: int, y2: int) -> str:
    middle = (x1 + x2) // 2
    return f"C{middle} {y1} {middle} {y2} {x2} {y2}"


def _box(node: Node, x: int, y: int) -> str:
    name, caption = mask(node.name), mask(node.caption)  # before they are cut
    # The end of a full name says more than its start.
    label = name if len(name) <= _LABEL_LENGTH else f"…{name[1 - _LABEL_LENGTH :]}"
    if len(caption) > _CAPTION_LENGTH:
        caption = f"{caption[: _CAPTION_LENGTH - 1]}…"
    box = (
        f'<g class="{node.tone}"><title>{escape(node.name)}</title>'
        f'<rect x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6"/>'
        f'<text x="{x + 10}" y="{y + 18}">{escape(label)}</text>'
        f'<text class="dim" x="{x + 10}" y="{y + 35}">{escape(caption)}</text></g>'
    )
    return f'<a href="#{node.anchor}">{box}</a>' if node.anchor else box
