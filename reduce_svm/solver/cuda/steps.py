"""The solver's `Steps` on a GPU, where only `survey` waits for it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from reduce_svm.runtime.gpu import WARP, c_type, cupy, launch
from reduce_svm.solver.isda import OFFSET
from reduce_svm.solver.steps import DualSurvey, Variables

_WORKING_SET, _SMO, _ISDA = map(Path(__file__).with_name, ("working_set.cu", "smo.cu", "isda.cu"))
_OWN = 4  # variables of a thread, as in set.cu
_REPORTED, _SUMMARIES = 8, 5  # as in block.cu and working_set.cu
_STRIPES = 256  # where no set is wanted
_LAPS, _MOST_SEARCHES = 8, 128


def _whole_warps(threads: int) -> int:
    return WARP * max(1, -(-threads // WARP))


class GpuSteps:
    grows_sets = False
    largest_set = 1024  # a thread for each row, in one block
    shrink_period = 4  # each attempt waits for a count

    def __init__(self, step: str = "smo") -> None:
        self.taken, self.stuck, self.step = 0, False, step
        self._report = cupy().zeros(_REPORTED, np.float64)

    def survey(self, variables: Variables, previous: Any = None, size: int = 0) -> DualSurvey:
        cp, n, (coef, _, lower, upper) = cupy(), len(variables.coef), variables
        n_kept = min(len(previous), size // 2) if size else 0
        stripes = (size - n_kept) // 2 if size else _STRIPES
        chosen, barred = cp.empty(n_kept + 2 * stripes, np.int64), cp.zeros(n, np.bool_)
        if n_kept:
            last = (previous, len(previous), n_kept, chosen, barred)
            launch(
                _WORKING_SET, "keep", (1,), _whole_warps(len(previous)), coef, lower, upper, *last
            )

        searches, threads = min(1 + n // (_LAPS * stripes), _MOST_SEARCHES), _whole_warps(stripes)
        found = (
            cp.empty((searches, 2, stripes), np.float64),
            cp.empty((searches, 2, stripes), np.int64),
            cp.empty((_SUMMARIES, searches), np.float64),
        )
        launch(_WORKING_SET, "search", (searches,), threads, *variables, n, barred, stripes, *found)
        counts = (searches, stripes, n_kept)
        launch(_WORKING_SET, "choose", (1,), threads, *found, *counts, chosen, self._report)

        top, bottom, total, squares, n_free, n_chosen, taken, stuck = self._report.get().tolist()
        self.taken, self.stuck = int(taken), bool(stuck)
        centre = total / n_free if n_free else math.nan
        return DualSurvey(top, bottom, centre, math.sqrt(squares), n_free, chosen[: int(n_chosen)])

    def extremes(self, variables: Variables) -> tuple[float, float]:
        return self.survey(variables)[:2]

    def contenders(self, variables: Variables, low: float, high: float) -> Any:
        coef, residual, lower, upper = variables
        return ((coef < upper) & (residual > low)) | ((coef > lower) & (residual < high))

    def optimise(
        self, square: Any, rows: Any, variables: Variables, tol: float, reduction: float, most: int
    ) -> tuple[Any, Any]:
        q, smo = len(rows), (_SMO, "optimise", int(self.step == "nu"))
        file, name, option = (_ISDA, "isda", OFFSET) if self.step == "isda" else smo
        moves = cupy().empty(q, np.int64), cupy().empty(q, np.float64)
        arguments = (square, rows, q, *variables, float(tol), reduction, most, option, *moves)
        name, threads = f"{name}<{c_type(square.dtype)}>", _whole_warps(-(-q // _OWN))
        launch(file, name, (1,), threads, *arguments, self._report)
        return moves

    def sum_rows(self, square: Any, rows: Any, weights: Any) -> Any:
        return weights @ square.take(rows, axis=0).astype(np.float64, copy=False)
