"""A fit's parameters, checked but not yet resolved against the data."""

from dataclasses import dataclass
from typing import Any

from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names; `memory_limit` is in bytes."""

    C: float
    kernel: str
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
