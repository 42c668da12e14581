"""Selectors in a row, each reducing what the one before it kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from reduce_svm.selection.selector import Selection, Selector
from reduce_svm.selection.source import Source

_EARLY_GROWTH = 8  # an early link keeps this much more, so that the last has a choice


class Chain(Selector):
    """What a list given as `selector=` becomes. Only the first link reads the whole set."""

    def __init__(self, links: list[Selector]) -> None:
        self.links = links

    @property
    def random_state(self) -> Any:
        return self.links[0].random_state

    def _size(self, link: int, last: int) -> int:
        """Falls by equal factors from link to link, down to `last`."""
        early = len(self.links) - 1
        return int(last * _EARLY_GROWTH ** (1 - link / early)) if early else last

    def check_parameters(self) -> None:
        for link in self.links:
            link.check_parameters()

    def sample_size(self, default: int) -> int:
        return self.links[0].sample_size(self._size(0, default))

    def select(self, source: Source) -> Selection:
        size = source.size
        selection = self.links[0].represent(replace(source, size=self._size(0, size)))
        for number, link in enumerate(self.links[1:], start=1):
            kept = selection.block
            renumbered = replace(kept, rows=np.arange(len(kept)))
            part = replace(source.part(kept), sample=renumbered, size=self._size(number, size))
            selection = link.represent(part)
            rows = np.append(kept.rows, -1)[selection.block.rows]  # an invented row stays -1
            selection = replace(selection, block=replace(selection.block, rows=rows))
        return selection
