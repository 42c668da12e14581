"""The one loop that runs stages, for `fit` and for every `Plan`."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from reduce_svm.events import Planned, emit
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.runtime.threads import Stopped, check_stop


@dataclass(frozen=True)
class Choice(Stage):
    """Gives way to the stages that `choose` returns. `shown` names the usual ones."""

    choose: Callable[[Run, State], Sequence[Stage]]
    shown: tuple[str, ...] = ()

    def run(self, run: Run, state: State) -> State:
        return drive(run, state, [self])


def drive(run: Run, state: State, stages: Sequence[Stage]) -> State:
    """The state after the `stages`. If time runs out, its outcome is the best model until then."""
    queue, is_new = deque(stages), True
    while queue and not state.outcome:
        if is_new:
            emit(Planned(tuple(name for stage in queue for name in stage.shown)))
        stage = queue.popleft()
        try:
            is_new = isinstance(stage, Choice)
            if isinstance(stage, Choice):
                queue.extendleft(reversed(stage.choose(run, state)))
            else:
                state = stage.run(run, state)
        except Stopped:
            check_stop()  # only this fit's own deadline leaves a result
            state = replace(state, outcome=run.best)
    return state.recorded(run)
