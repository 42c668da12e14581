"""Recover: bring back the rows that the next solve is likely to need."""

from dataclasses import dataclass, replace

import numpy as np

from reduce_svm.dataset.block import Block
from reduce_svm.execution.steps import Step
from reduce_svm.pipeline.job import gather_step
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.state import ReadingStage, State
from reduce_svm.selection.recovery import Found, Recovery


@dataclass(frozen=True)
class Recover(ReadingStage):
    """The rows that `recovery` wants, given the last solve. They join those found before."""

    recovery: Recovery
    name = "recover"

    def start(self, run: Run, state: State) -> Step[Found]:
        source, first = state.rows(run), state.first_stage()
        run.offer(first.model, "none")
        held = len(first.model.support) + (len(state.found.block) if state.found else 0)
        return self.recovery.recover(source, first, max(1, run.pool_capacity(source) - held))

    def finish(self, run: Run, state: State, value: Found) -> State:
        found = state.found.united(value) if state.found else value
        rows = found.block.rows
        return replace(
            state, found=found, recovered=np.unique(rows) if state.source.copies > 1 else rows
        )


class Gather(ReadingStage):
    """All rows, for all their pairs."""

    name = "gather"

    def start(self, run: Run, state: State) -> Step[Block]:
        source = state.rows(run)
        what = f"Holding all {source.n_source_rows:,} rows"
        run.require_pool(source, source.n_rows, what, "select some")
        return source.sample if len(source.sample) == source.n_rows else gather_step(source.data)

    def finish(self, run: Run, state: State, value: Block) -> State:
        member = np.ones((len(value), state.source.problem.n_classes - 1), bool)
        # Checks then read nothing. On a cluster, the workers share them instead.
        source = replace(state.source, gathered=value if run.engine.is_local else None)
        return replace(state, source=source, found=Found(value, member, np.zeros(len(value))))

    def run(self, run: Run, state: State) -> State:
        if len(state.source.sample) == state.source.n_rows:  # which is no stage worth a record
            return self.finish(run, state, state.source.sample)
        return super().run(run, state)
