"""A plan's chain of stages, as text and as HTML."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from reduce_svm.events import StageFinished
from reduce_svm.markup import card, paragraph

_CHAIN = "display: flex; flex-wrap: wrap; align-items: center; gap: .5em; margin: .6em 0"
_BOX = "padding: .4em .8em; border-radius: .5em; border: 1px {} #2a78d6; background: {}"


class Link(NamedTuple):
    """`part` is the stage's selector or recovery, and `record` is None until it has run."""

    name: str
    part: str
    record: StageFinished | None

    @property
    def lines(self) -> list[str]:
        return list(filter(None, [self.part, self.record.counts if self.record else ""]))


def chain_text(title: str, links: Sequence[Link]) -> str:
    lines = (f"  {link.name:<12}{'; '.join(link.lines)}".rstrip() for link in links)
    return "\n".join([title, *lines])


def chain_html(title: str, links: Sequence[Link]) -> str:
    """A stage that has run is filled in, and one that is to come is dashed."""
    boxes = []
    for link in links:
        style = _BOX.format(*(("solid", "#2a78d620") if link.record else ("dashed", "none")))
        lines = "".join(f"<br><small>{escape(line)}</small>" for line in link.lines)
        boxes.append(f'<div style="{style}"><b>{escape(link.name)}</b>{lines}</div>')
    return card(paragraph(title), f'<div style="{_CHAIN}">{"&rarr;".join(boxes)}</div>')
