"""Work that pauses for passes, so that it can run at once or become a Dask graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.engine import Engine
from reduce_svm.execution.passes import fold

Value = TypeVar("Value")


def _summary(_: Engine, summary: Any) -> Any:
    return summary


@dataclass(frozen=True)
class Pass(Generic[Value]):
    """A pass that has yet to run. `then` makes a value of its summary, or asks for another pass."""

    name: str
    data: Dataset
    summarise: Callable[[Block], Any]
    merge: Callable[[Sequence[Any]], Any]
    then: Callable[[Engine, Any], Any] = _summary


Step: TypeAlias = Value | Pass[Value]


def after(engine: Engine, step: Step[Any], function: Callable[[Engine, Any], Any]) -> Any:
    """The step that applies `function` to the value of `step`."""
    if not isinstance(step, Pass):
        return function(engine, step)
    return replace(step, then=partial(_both, step.then, function))


def _both(
    first: Callable[..., Any], second: Callable[..., Any], engine: Engine, summary: Any
) -> Any:
    return after(engine, first(engine, summary), second)


def beside(engine: Engine, known: Any, step: Step[Any]) -> Any:
    """The step whose value is the pair of `known` and the value of `step`."""
    return after(engine, step, partial(_pair, known))


def _pair(known: Any, _: Engine, value: Any) -> tuple[Any, Any]:
    return known, value


def complete(engine: Engine, step: Step[Any], on_pass: Callable[[], Any] = bool) -> Any:
    """Run the step's passes now."""
    while isinstance(step, Pass):
        on_pass()
        step = step.then(engine, fold(engine, step.data, step.name, step.summarise, step.merge))
    return step
