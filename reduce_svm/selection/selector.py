"""What every selector promises."""

from dataclasses import dataclass
from numbers import Integral

from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.selection.source import Source


@dataclass(frozen=True)
class Selection:
    """Representatives of every class. Their `rows` is -1 where they are invented.

    A selector that clusters also gives the `seeds` whose nearest rows form its clusters, and each
    representative's `cluster`.
    """

    block: Block
    seeds: Matrix | None = None
    cluster: Array | None = None


class Selector(BaseEstimator):
    """Reduces a set of any size to a bounded number of representatives."""

    def sample_size(self, default: int) -> int:
        """The most rows that `select` will ask of `Source.draw`. Checks the parameters."""
        return default

    def select(self, source: Source) -> Selection:
        raise NotImplementedError


def count_or(value: int | None, name: str, default: int) -> int:
    return default if value is None else check_scalar(value, name, Integral, min_val=1)
