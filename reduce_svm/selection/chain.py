"""Selectors in a row, each reducing what the one before it kept."""

from dataclasses import replace
from functools import partial
from typing import Any

from reduce_svm.execution.engine import Engine
from reduce_svm.execution.steps import Step, after
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import Selection, Source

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

    def count_passes(self) -> int:
        return self.links[0].count_passes()

    def select(self, source: Source) -> Step[Selection]:
        first = self.links[0].represent(replace(source, size=self._size(0, source.size)))
        return after(source.engine, first, partial(self._later_links, source))

    def _later_links(self, source: Source, engine: Engine, selection: Selection) -> Selection:
        source = replace(source, engine=engine)
        for number, link in enumerate(self.links[1:], start=1):
            selection = link.reduce(source, selection.block, self._size(number, source.size))
        return selection
