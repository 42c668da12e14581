"""Select: reduce the rows to representatives."""

from dataclasses import dataclass, replace

from reduce_svm.execution.steps import Step
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.state import ReadingStage, State
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.source import Selection, default_size


@dataclass(frozen=True)
class Select(ReadingStage):
    """With `again`, it reduces the rows that the stage before it chose, and reads nothing."""

    selector: Selector
    again: bool = False
    name = "select"

    def count_passes(self) -> int:
        return 0 if self.again else self.selector.count_passes()

    def rows_in(self, state: State) -> int:
        return state.kept.n_source_rows if self.again else super().rows_in(state)

    def start(self, run: Run, state: State) -> Step[Selection]:
        source = state.rows(run)
        if not self.again:
            return self.selector.represent(source)
        return self.selector.reduce(source, state.kept, default_size(len(state.kept)))

    def finish(self, run: Run, state: State, value: Selection) -> State:
        return replace(state, selection=value, found=None, pool=None)
