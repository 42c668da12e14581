"""The weighted sources of a sum: held in memory, or read again for each batch of targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, TypeAlias

from reduce_svm.arrays import Array, Matrix, value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import fold
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.runtime.devices import cached_per_device, where_it_pays

# Of some of the terms and the targets; and how the results for different terms combine.
PartialSum: TypeAlias = Callable[["HeldTerms", Matrix], Array]
Merge: TypeAlias = Callable[[Sequence[Array]], Array]
# Applies a partial sum to all the terms, wherever they are.
Total: TypeAlias = Callable[[PartialSum, Merge, Matrix], Array]


@dataclass(frozen=True)
class HeldTerms:
    """Sources in memory. Their `weights` have the shape (n,) or (n, outputs)."""

    kernel: Kernel
    X: Matrix
    weights: Array
    precise: bool = True

    def __len__(self) -> int:
        return self.X.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def row_work(self) -> float:
        """The multiply-adds for one target."""
        return len(self) * value_cost(self.X)

    @cached_per_device
    def _expansion(self) -> Expansion:
        return Expansion(self.kernel, self.X, self.weights.reshape(len(self), -1), self.precise)

    def sums(self, X: Matrix) -> Array:
        """Shaped like the weights, with a row for each target."""
        return self._expansion(X).T.reshape(-1, *self.weights.shape[1:])

    def total(self, part: PartialSum, merge: Merge, X: Matrix) -> Array:
        return part(self, X)


@dataclass(frozen=True)
class StreamedTerms:
    """Sources that only a pass can reach. The blocks of `data` carry the weights."""

    kernel: Kernel
    data: Dataset
    n_rows: int
    precise: bool = True

    def __len__(self) -> int:
        return self.n_rows

    def total(
        self, engine: Engine, device: str, part: PartialSum, merge: Merge, X: Matrix
    ) -> Array:
        summarise = partial(_of_block, self.kernel, self.precise, device, part, X)
        return fold(engine, self.data, "sum", summarise, merge)


def _of_block(
    kernel: Kernel, precise: bool, device: str, part: PartialSum, X: Matrix, block: Block
) -> Array:
    terms = HeldTerms(kernel, block.X, block.weight, precise)
    return where_it_pays(device, terms.row_work * X.shape[0], part, terms, X)
