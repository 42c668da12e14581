"""The best few rows of each group: a summary that merges alike however the rows are cut."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.dataset.block import Block
from reduce_svm.runtime.jit import no_alloc


@dataclass(frozen=True)
class Shortlist:
    """Entry i enters row `position[i]` of the block in `group[i]`. Low scores win, then early rows.

    Attributes
    ----------
    quota : int, or an int array with a place for each group
    tally : array or float
        Anything that adds up over all the rows seen, kept or not.
    """

    block: Block
    position: Array
    group: Array
    score: Array
    quota: Array | int
    tally: Array | float = 0.0

    @classmethod
    def of(
        cls, block: Block, group: Array, score: Array, quota: Array | int, tally: Array | float = 0
    ) -> "Shortlist":
        """`group` and `score` have a row for each of the block's; a group of -1 is no entry."""
        entries = np.flatnonzero(group >= 0)
        position, score = entries // (group.size // len(block)), score.reshape(-1)[entries]
        return cls(block, position, group.reshape(-1)[entries], score, quota, tally).shortened()

    @classmethod
    def join(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        starts = np.cumsum([0, *(len(part.block) for part in parts[:-1])])
        return cls(
            Block.join([part.block for part in parts]),
            np.concatenate([p.position + start for p, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.group for part in parts]),
            np.concatenate([part.score for part in parts]),
            parts[0].quota,
            sum(part.tally for part in parts),
        ).shortened()

    def shortened(self) -> "Shortlist":
        """Each group's best `quota` entries, and only the rows that those enter."""
        import pandas as pd

        number, groups = pd.factorize(self.group)
        quota = np.take(self.quota, groups) if np.ndim(self.quota) else self.quota
        sizes = np.minimum(quota, np.bincount(number, minlength=len(groups)))
        starts, filled = np.cumsum(sizes) - sizes, np.zeros_like(sizes)
        heaps = np.empty(sizes.sum(), np.intp)
        _keep_best(number, self.score.astype(np.float64), starts, sizes, filled, heaps)
        entries = np.sort(heaps)
        kept = np.zeros(len(self.block), bool)
        kept[self.position[entries]] = True
        block, position = self.block.take(np.flatnonzero(kept)), np.cumsum(kept) - 1
        parts = (position[self.position[entries]], self.group[entries], self.score[entries])
        return Shortlist(block, *parts, self.quota, self.tally)


@no_alloc
def _keep_best(
    group: Array, score: Array, starts: Array, sizes: Array, filled: Array, heaps: Array
) -> None:
    """Each group's heap has its worst entry on top. Of equal scores, the later is the worse."""
    for entry in range(len(group)):
        g, value = group[entry], score[entry]
        start, size = starts[g], sizes[g]
        if filled[g] < size:
            at = filled[g]
            filled[g] += 1
            while at and score[heaps[start + (at - 1) // 2]] <= value:
                heaps[start + at] = heaps[start + (at - 1) // 2]
                at = (at - 1) // 2
            heaps[start + at] = entry
        elif size and value < score[heaps[start]]:
            at = 0
            while 2 * at + 1 < size:
                child = 2 * at + 1
                left, right = heaps[start + child], heaps[start + min(child + 1, size - 1)]
                child += (score[right], right) > (score[left], left)
                if score[heaps[start + child]] <= value:
                    break
                heaps[start + at] = heaps[start + child]
                at = child
            heaps[start + at] = entry
