"""A fit's parameters, checked but not yet resolved against the data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from reduce_svm.kernels.kernel import KERNEL_NAMES, Kernel
from reduce_svm.kernels.user import UserKernel
from reduce_svm.pipeline.tasks import Classification, Task
from reduce_svm.sampling.survey import Survey
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import resolve_gamma

_CLASSIFICATION = Classification()


class KernelChoice(NamedTuple):
    kernel: str
    gamma: float | str
    degree: int
    coef0: float

    def resolved(self, found: Survey) -> Kernel:
        return Kernel(self.kernel, resolve_gamma(self.gamma, found), self.degree, self.coef0)


@dataclass(frozen=True)
class Sizes:
    """The sample is the rows whose random key is below the end of `keys_of_unseen`.

    `cost` is the work of one kernel value, and None where the exact finish is surely affordable.
    """

    representatives: int
    keys_of_unseen: tuple[float, float]
    cost: float | None = None


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names; `memory_limit` is in bytes.

    `staged` says that the parameters ask for the stages, even where a single solve is faster.
    """

    C: float
    kernel: str | UserKernel
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    class_weight: Any
    selector: Selector
    recovery: Recovery
    finish: str
    max_support: int | None
    memory_limit: int | None
    max_time: float | None
    checkpoint: str | None
    seed: int
    seed_was_drawn: bool
    n_jobs: int | None
    device: str
    calibrate: bool = False
    staged: bool = True
    solver: str = "smo"
    task: Task = _CLASSIFICATION

    @property
    def by_class(self) -> bool:
        """Whether the rows have features and classes, as most selectors and recoveries need."""
        return self.task.has_classes and self.kernel in KERNEL_NAMES

    def resolved_kernel(self, found: Survey) -> Kernel:
        if isinstance(self.kernel, UserKernel):
            return self.kernel
        return KernelChoice(self.kernel, self.gamma, self.degree, self.coef0).resolved(found)
