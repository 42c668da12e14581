"""Random selection, after Li, Cervantes and Yu (2012)."""

from typing import Any

from reduce_svm.checks import check_optional, check_whole
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import CLASS_FLOOR, Selection, Source


class RandomSelection(Selector):
    """A random sample of each class. It takes no pass of its own.

    Parameters
    ----------
    n_samples : int, optional
        Rows to keep, in the classes' shares, with at least one of each class. By default
        4 sqrt(n), and at least 2,048 rows of each class that has them.
    random_state : int or RandomState, optional
    """

    def __init__(self, n_samples: int | None = None, random_state: Any = None) -> None:
        self.n_samples = n_samples
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_optional(check_whole, "n_samples", self.n_samples)

    def sample_size(self, default: int) -> int:
        return self.n_samples or default

    def count_passes(self) -> int:
        return 0

    def select(self, source: Source) -> Selection:
        if self.n_samples is None:
            return Selection(source.draw(source.size, CLASS_FLOOR))
        return Selection(source.draw(self.n_samples * source.copies))
