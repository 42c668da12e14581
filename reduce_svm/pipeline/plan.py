"""The pipeline as an object: built stage by stage, and computed only when asked."""

import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Protocol, Self

import dask.threaded
from sklearn.base import clone

from reduce_svm.checks import check_optional, check_whole, seed_of
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.execution.engine import Graph
from reduce_svm.execution.graph import StepGraph
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.settling import settled
from reduce_svm.pipeline import lazy
from reduce_svm.pipeline.budget.stage import Budget
from reduce_svm.pipeline.drawing import Link, chain_html, chain_text
from reduce_svm.pipeline.driver import Choice, drive
from reduce_svm.pipeline.prove import Prove
from reduce_svm.pipeline.recover import Gather, Recover
from reduce_svm.pipeline.report import Report
from reduce_svm.pipeline.results import ChosenRows, Trained
from reduce_svm.pipeline.route.stages import stages_of_fit
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.select import Select
from reduce_svm.pipeline.solve import Solve
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.pipeline.survey import Count, Sample, SurveyStage
from reduce_svm.selection.lookup import recovery_of, selector_of
from reduce_svm.selection.random import RandomSelection
from reduce_svm.selection.selector import Selector

_STEPS: dict[type[Stage], str] = {
    Select: "select",
    Solve: "solve",
    Recover: "recover",
    Gather: "gather",
    Prove: "prove",
    Budget: "budget",
    Choice: "fit",
}


class Planner(Protocol):
    """What a plan needs of its estimator."""

    random_state: Any
    selector: Any
    recovery: Any

    def _first_state(self, X: Any, y: Any, sample_weight: Any) -> State: ...

    def _watched(self, data: Dataset) -> AbstractContextManager[Callable[[Report], None]]: ...

    def _keep(self, trained: Trained) -> Any: ...


@dataclass(eq=False)
class _Node(Stage):
    """A stage in its place. It keeps the `state` that follows it, for every plan that has it."""

    stage: Stage
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: State | None = None

    def __post_init__(self) -> None:
        self.shown = self.stage.shown

    def run(self, run: Run, state: State) -> State:
        state = self.stage.run(run, state).recorded(run)
        if not (state.outcome and state.outcome is run.best):  # which was cut short
            self.state = state
        return state


class Plan:
    """The stages that lead from data to a model. Building one reads nothing.

    Each method returns a longer plan, and leaves this one as it is. Plans that grow from one
    another share the stages that they have in common, and compute them once. A plan is also a Dask
    collection, for `dask.compute` and `dask.visualize`.

    Parameters
    ----------
    estimator : TwoStageSVC, TwoStageSVR or TwoStageOneClassSVM
        States the problem. It is not changed, and later changes to it do not reach the plan.
    X, y, sample_weight
        As for its `fit`.

    Attributes
    ----------
    estimator
        The plan's own copy, which stays unfitted.
    """

    def __init__(
        self, estimator: Planner, X: Any, y: Any = None, sample_weight: Any = None
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "_first_state"):
            raise TypeError(
                "A Plan needs a TwoStageSVC, a TwoStageSVR or a TwoStageOneClassSVM, and got a "
                f"{type(estimator).__name__}. For a Pipeline, pass its last step, with the rows "
                "that its other steps transformed."
            )
        self._start = estimator._first_state(X, y, sample_weight)
        self.estimator: Any = clone(estimator)
        self._nodes: tuple[_Node, ...] = (_Node(Count()),)
        self._surveys: dict[tuple[int, str], tuple[_Node, ...]] = {}

    @classmethod
    def of_fit(cls, estimator: Planner, X: Any, y: Any, sample_weight: Any) -> Self:
        plan = cls(estimator, X, y, sample_weight)
        return plan._with(*stages_of_fit(plan._start.settings))

    def select(self, selector: Any = None) -> Self:
        """Reduce the rows so far to representatives; by default with the estimator's selector.

        `selector` is anything that the estimator's parameter of that name takes.
        """
        wanted = self.estimator.selector if selector is None else selector
        own = clone(selector_of(wanted, self._start.settings.by_class))
        if len(self._nodes) == 1:
            return self._surveyed(own)._with(Select(own))
        self._require("select", "the data, select or recover", Select, Recover)
        return self._with(Select(own, again=True))

    def solve(self) -> Self:
        """The SVM of the rows so far, started from the last solve's, if there was one."""
        if len(self._nodes) == 1:
            return self._all_rows().solve()
        self._require("solve", "the data, select or recover", Select, Recover, Gather)
        return self._with(Solve(1 + sum(isinstance(n.stage, Solve) for n in self._nodes)))

    def recover(self, recovery: Any = None) -> Self:
        """The rows near the last solve's support vectors, by default as the estimator would."""
        self._require("recover", "solve or recover", Solve, Recover)
        wanted = self.estimator.recovery if recovery is None else recovery
        return self._with(Recover(clone(recovery_of(wanted, self._start.settings.by_class))))

    def prove(self) -> Self:
        """End with the SVM of all rows. Any solve or recovery that this still needs is added."""
        plan = self._solved("prove")
        if isinstance(plan._nodes[-2].stage, Select):
            plan = plan.recover().solve()
        return plan._with(Prove())

    def budget(self, max_support: int | None = None) -> Self:
        """End with a model on `max_support` centres that is fitted to every row."""
        centres = check_optional(check_whole, "max_support", max_support, 2)
        plan = self.select() if len(self._nodes) == 1 else self
        return plan._solved("budget")._with(Budget(centres or self._start.settings.max_support))

    def compute(self) -> Any:
        """`ChosenRows` if the plan ends by choosing rows, and else a new, fitted estimator.

        It runs on the active Dask client, if there is one, and keeps each stage's result.
        """
        plan = self._all_rows() if len(self._nodes) == 1 else self
        if plan._start.data.text and not plan._nodes[0].state:  # whose copy must outlast this run
            data = settled(plan._start.data, plan._start.settings.n_jobs)
            plan._nodes[0].state = replace(plan._start, data=data, n_passes=1)
        state, nodes = plan._remainder()
        return _published(plan.estimator, compute(plan.estimator, state, nodes, plan._gives_rows))

    def visualize(self, **options: Any) -> Any:
        """Draw the tasks that are still to run. It takes the options of `dask.visualize`."""
        return dask.visualize(self, **options)

    @property
    def steps(self) -> list[tuple[str, Self]]:
        """Each step's name, with the plan that ends there and shares this one's results.

        The steps are "select", "solve", "recover", "gather" (all rows), "prove" and "budget". The
        plan of a fit chooses its stages as it goes, and has the one step "fit".
        """
        return [
            (_STEPS[type(node.stage)], self._of(self._nodes[:end]))
            for end, node in enumerate(self._nodes, 1)
            if type(node.stage) in _STEPS
        ]

    @property
    def data(self) -> Dataset:
        """The input as a lazy `Dataset`, which reads the plan's binary copy of any text."""
        if self._start.user_rows:
            raise ValueError("With a callable or precomputed kernel, a plan has no rows to show.")
        return (self._nodes[0].state or self._start).data

    def _of(self, nodes: tuple[_Node, ...]) -> Self:
        plan = copy.copy(self)
        plan._nodes = nodes
        return plan

    def _with(self, *stages: Stage) -> Self:
        return self._of((*self._nodes, *map(_Node, stages)))

    def _surveyed(self, selector: Selector) -> Self:
        """Selectors share a survey, unless they need another seed or a larger sample."""
        seed, seeds_itself = self._start.settings.seed, self.estimator.random_state is None
        if seeds_itself and selector.random_state is not None:
            seed = seed_of(selector.random_state)
        sized = selector if selector.needs_large_sample() else RandomSelection()
        nodes = self._with(SurveyStage(sized, seed), Sample(sized))._nodes
        return self._of(self._surveys.setdefault((seed, repr(sized)), nodes))

    def _all_rows(self) -> Self:
        return self._surveyed(RandomSelection())._with(Gather())

    def _solved(self, name: str) -> Self:
        self._require(name, "the data, select, solve or recover", Count, Select, Solve, Recover)
        return self if isinstance(self._nodes[-1].stage, Solve) else self.solve()

    def _require(self, name: str, what: str, *kinds: type[Stage]) -> None:
        last = self._nodes[-1].stage
        if isinstance(last, Prove | Budget | Choice):
            raise ValueError(f"This plan has ended, so {name}() cannot follow. Use a shorter one.")
        if not isinstance(last, kinds):
            raise ValueError(f"{name}() must follow {what}.")

    @property
    def _gives_rows(self) -> bool:
        return isinstance(self._nodes[-1].stage, Select | Recover | Gather)

    def _remainder(self) -> tuple[State, Sequence[_Node]]:
        """The last state that was kept, and the stages after it."""
        for done in range(len(self._nodes), 0, -1):
            if state := self._nodes[done - 1].state:
                return state, self._nodes[done:]
        return self._start, self._nodes

    def _links(self) -> Iterator[Link]:
        state, nodes = self._remainder()
        for record in state.records:
            yield Link(record.name, self._part(record.name), record)
        for node in nodes:
            yield from (Link(name, _part_of(node.stage), None) for name in node.shown)

    def _part(self, name: str) -> str:
        parts = {_part_of(node.stage) for node in self._nodes if name in node.shown}
        return ", ".join(sorted(parts))

    def __repr__(self) -> str:
        return chain_text(f"Plan of {self.estimator!r}", list(self._links()))

    def _repr_html_(self) -> str:
        return chain_html(f"Plan of {self.estimator!r}", list(self._links()))

    def __dask_graph__(self) -> Graph:
        plan = self._all_rows() if len(self._nodes) == 1 else self
        state, nodes = plan._remainder()
        kept = plan._nodes[-len(nodes) - 1].token if len(nodes) < len(plan._nodes) else None
        graph = StepGraph.of(state.data, state, kept or f"{plan._nodes[0].token}-0")
        for node in nodes:
            graph = lazy.with_stage(graph, node.stage, node.token)
        last = lazy.rows if plan._gives_rows else lazy.trained
        return graph.then("result", self._nodes[-1].token, last).tasks

    def __dask_keys__(self) -> list[str]:
        return [f"result-{self._nodes[-1].token}"]

    def __dask_tokenize__(self) -> str:
        return self._nodes[-1].token

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return partial(_first_published, self.estimator), ()

    def __dask_postpersist__(self) -> NoReturn:
        raise TypeError("A Plan cannot be persisted. Its own compute() keeps each stage's result.")

    __dask_optimize__ = None
    __dask_scheduler__ = staticmethod(dask.threaded.get)


def compute(estimator: Planner, state: State, stages: Sequence[Stage], rows: bool = False) -> Any:
    """Run the stages, in view of the displays. Gives `ChosenRows` if `rows`, and else `Trained`."""
    settings = state.settings
    with (
        estimator._watched(state.data) as conclude,
        open_engine(settings.n_jobs, local=state.user_rows is not None) as engine,
    ):
        run = Run.on(engine, settings.memory_limit, settings.device)
        run.take_up(state.records, state.n_passes, state.device)
        run.max_time = None if rows else settings.max_time
        state = drive(run, state, stages)
        if rows:
            return ChosenRows.of(state)
        trained = Trained.of(run, state)
        conclude(trained.report)
        return trained


def _published(estimator: Any, result: ChosenRows | Trained) -> Any:
    return result if isinstance(result, ChosenRows) else clone(estimator)._keep(result)


def _first_published(estimator: Any, results: Sequence[ChosenRows | Trained]) -> Any:
    return _published(estimator, results[0])


def _part_of(stage: Stage) -> str:
    """The selector or recovery that a stage was given."""
    part = stage.selector if isinstance(stage, Select) else getattr(stage, "recovery", None)
    return "" if part is None else repr(part)
