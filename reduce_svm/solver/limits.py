"""What a solve may spend, and whom it tells of its progress."""

import math
import time
from dataclasses import dataclass

from reduce_svm.solver.progress import ProgressReporter


@dataclass(frozen=True)
class Limits:
    """`deadline` is on the clock `time.monotonic`. `cache_bytes` is room for kept kernel values."""

    deadline: float = math.inf
    cache_bytes: float = 0
    progress: ProgressReporter | None = None

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self.deadline


UNLIMITED = Limits()
