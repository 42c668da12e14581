"""The files that a model was made from, which nothing written from it may replace."""

from typing import Any

from reduce_svm.dataset.sources import InputPath
from reduce_svm.persistence.scaling import best_of


def inputs_of(model: Any) -> list[InputPath]:
    """The files that any of its steps was fitted on, or loaded from."""
    model = best_of(model)
    steps = getattr(model, "steps", [(None, model)])
    return [source for _, step in steps for source in getattr(step, "_sources", ())]
