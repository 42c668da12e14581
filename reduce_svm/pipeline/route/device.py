"""Which device a fit's tasks run on."""

import logging

from reduce_svm.arrays import Matrix, value_cost
from reduce_svm.execution.engine import Engine
from reduce_svm.runtime.devices import FIT_WORTH_A_GPU


def require_device(engine: Engine, wanted: str) -> None:
    """Before any data is read, so that a missing GPU costs no waiting."""
    if wanted != "cuda":
        return
    if missing := engine.missing_gpu():
        raise RuntimeError(f"device='cuda' needs a GPU, but {missing}.")
    engine.device = "cuda"


def choose_device(engine: Engine, wanted: str, n_rows: int, sample: Matrix) -> None:
    """By counts alone. A small job never looks for a GPU, and so never imports CuPy."""
    if wanted != "auto" or n_rows**2 * value_cost(sample) < FIT_WORTH_A_GPU:
        return
    if missing := engine.missing_gpu():
        logging.getLogger("reduce_svm").debug("Staying on the CPU: %s.", missing)
    else:
        engine.device = "cuda"
