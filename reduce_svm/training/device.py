"""Which device a fit's tasks run on."""

import logging

from reduce_svm.arrays import value_cost
from reduce_svm.dataset.engine import Engine
from reduce_svm.runtime.devices import FIT_WORTH_A_CARD
from reduce_svm.selection.source import Source


def require_device(engine: Engine, wanted: str) -> None:
    """Before any data is read, so that a missing card costs no waiting."""
    if wanted != "cuda":
        return
    if missing := engine.missing_gpu():
        raise RuntimeError(f"device='cuda' needs a GPU, but {missing}.")
    engine.device = "cuda"


def choose_device(source: Source, wanted: str) -> None:
    """By counts alone. A small job never looks for a card, and so never imports CuPy."""
    if wanted != "auto" or source.n_rows**2 * value_cost(source.sample.X) < FIT_WORTH_A_CARD:
        return
    if missing := source.engine.missing_gpu():
        logging.getLogger("reduce_svm").debug("Staying on the CPU: %s.", missing)
    else:
        source.engine.device = "cuda"
