"""What a stage is, and the one value that stages hand on."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from reduce_svm.arrays import Array, Matrix
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.events import StageFinished
from reduce_svm.execution.steps import Step, complete
from reduce_svm.pipeline.checkpoint import Checkpoint
from reduce_svm.pipeline.run import Outcome, Run
from reduce_svm.pipeline.settings import Settings, Sizes
from reduce_svm.pipeline.tasks import Statement
from reduce_svm.selection.recovery import FirstStage, Found
from reduce_svm.selection.source import Selection, Source
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool


class UserRows(Protocol):
    """The rows of a user's kernel. The stages see only their positions."""

    @property
    def X(self) -> Matrix: ...

    @property
    def source(self) -> Dataset: ...

    def published(self, model: PairwiseModel) -> PairwiseModel: ...


@dataclass(frozen=True)
class State:
    """All that the stages so far have found. It holds no engine, so it can be kept or sent.

    Attributes
    ----------
    data : Dataset
        The input; once counted, with its size settled.
    sizes, statement, source
        What the survey found. Stages read the rows through `rows`.
    selection, found
        The rows that a selector kept, and those that were recovered since the last solve.
    pool : Pool or None
        The last solve's rows and multipliers, or a start for the next.
    outcome : Outcome or None
        Set by the stage that ends a plan.
    warm : Pool, WarmModel or None
        A solution of an earlier fit.
    records, n_passes, device
        For the report.
    """

    settings: Settings
    data: Dataset
    user_rows: UserRows | None = None
    warm: Any = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    sizes: Sizes = None  # type: ignore[assignment]
    statement: Statement = None  # type: ignore[assignment]
    source: Source = None  # type: ignore[assignment]
    selection: Selection | None = None
    found: Found | None = None
    recovered: Array = field(default_factory=lambda: np.arange(0))
    pool: Pool | None = None
    n_solves: int = 0
    outcome: Outcome | None = None
    records: tuple[StageFinished, ...] = ()
    n_passes: int = 0
    device: str = "cpu"

    def rows(self, run: Run) -> Source:
        """The source, on the run's engine."""
        run.suit_blocks_to(self.source.sample)
        data = run.on_pieces(self.source.data, self.data)
        return replace(self.source, engine=run.engine, data=data, on_pass=run.count_pass)

    def first_stage(self) -> FirstStage:
        """The last solve, as recoveries and the budget finish see it."""
        assert self.pool is not None
        return FirstStage.of(self.selection, self.pool, self.source.problem)

    @property
    def kept(self) -> Block:
        """The rows that the last stage chose."""
        chosen = self.found or self.selection
        assert chosen is not None
        return chosen.block

    def recorded(self, run: Run) -> Self:
        return replace(
            self, records=tuple(run.stages), n_passes=run.n_passes, device=run.engine.device
        )


class Stage:
    """One link of a plan. `shown` lists the names under which the report will record it."""

    shown: tuple[str, ...] = ()

    def run(self, run: Run, state: State) -> State:
        raise NotImplementedError


class ReadingStage(Stage):
    """A stage of `count_passes` passes or fewer, which a Dask graph can show piece by piece."""

    name: ClassVar[str]

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.name,)

    def count_passes(self) -> int:
        return 1

    def start(self, run: Run, state: State) -> Step[Any]:
        raise NotImplementedError

    def finish(self, run: Run, state: State, value: Any) -> State:
        """`value` is that of the step which `start` gave."""
        raise NotImplementedError

    def rows_in(self, state: State) -> int:
        return state.source.n_source_rows

    def rows_out(self, result: State) -> int:
        return result.kept.n_source_rows

    def run(self, run: Run, state: State) -> State:
        with run.stage(self.name, self.rows_in(state)) as counts:
            value = complete(run.engine, self.start(run, state), run.count_pass)
            result = self.finish(run, state, value)
            counts.rows_out = self.rows_out(result)
        return result
