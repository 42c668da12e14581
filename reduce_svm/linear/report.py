"""What a linear fit did."""

import time
from dataclasses import dataclass
from typing import Self

from reduce_svm.dataset.dataset import Dataset
from reduce_svm.linear.problem import Bounds
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.report import Report


@dataclass(frozen=True, repr=False)
class LinearReport(Report):
    """A `Report` whose `finish` is the method: "newton", "dual" or "proximal".

    Attributes
    ----------
    objective : float or None
        The primal objective over all rows, summed over the classes' problems.
    duality_gap : float or None
        The share of its objective by which the worst problem can be above its optimum.
    n_support : int
        The examples that bear on the weights, in the problem that has most.
    """

    objective: float | None = None
    duality_gap: float | None = None

    @classmethod
    def of(
        cls,
        job: Job,
        data: Dataset,
        method: str,
        tol: float = 0.0,
        bounds: list[Bounds] | None = None,
    ) -> Self:
        """The report of a finished job. A direct solution has no `bounds`."""
        gap = max(b.gap for b in bounds) if bounds else None
        return cls(
            finish=method,
            exact=gap is None or gap <= tol,
            kkt_gap=None,
            tol=tol,
            n_rows=data.n_rows or 0,
            n_support=max(b.n_support for b in bounds) if bounds else data.n_rows or 0,
            n_passes=job.n_passes,
            device=job.engine.device,
            seconds=time.monotonic() - job.started,
            stages=tuple(job.stages),
            n_unlabelled=data.n_unlabelled or 0,
            objective=sum(b.objective for b in bounds) if bounds else None,
            duality_gap=gap,
        )

    @property
    def verdict(self) -> str:
        if self.duality_gap is None:
            return f"Solved directly, after summing {self.n_rows:,} rows."
        gap = (
            f"the duality gap over all {self.n_rows:,} rows is {self.duality_gap:.2g} of the "
            f"objective, {self.objective:.7g}"
        )
        if self.exact:
            return f"Converged: {gap}, within tol={self.tol:g}."
        return (
            f"Not converged: {gap}, above tol={self.tol:g}. Scale the features, lower C, or raise "
            "max_iter or tol."
        )
