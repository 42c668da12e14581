"""Which stages a fit runs. Each choice waits for the stage that gives it its counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reduce_svm.kernels.space import GRID_FEATURES
from reduce_svm.pipeline.budget.stage import Budget
from reduce_svm.pipeline.driver import Choice, drive
from reduce_svm.pipeline.memory import MemoryLimitError
from reduce_svm.pipeline.prove import Prove
from reduce_svm.pipeline.recover import Gather, Recover
from reduce_svm.pipeline.route.sizes import Projection, centre_count
from reduce_svm.pipeline.run import Run
from reduce_svm.pipeline.select import Select
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.solve import Solve
from reduce_svm.pipeline.state import Stage, State
from reduce_svm.pipeline.survey import Fingerprint, Sample, SurveyStage
from reduce_svm.pipeline.warm import Match, Resume, WarmModel, holds_rows_of
from reduce_svm.solver.pool import Pool

# Rows in a pair up to which selecting only costs time, by `benchmarks.compare`; half as many on
# the few features where a grid makes checks cheap.
_SMALL_PAIR = 90_000
_MANY_SUPPORT_VECTORS = 0.05  # of the rows, from which a warm start gathers all: covtype


@dataclass(frozen=True)
class IfItFits(Stage):
    """The stages `first`; but if they outgrow the memory, `otherwise` from the same start."""

    first: Sequence[Stage]
    otherwise: Sequence[Stage]

    @property
    def shown(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for stage in self.first for name in stage.shown)

    def run(self, run: Run, state: State) -> State:
        try:
            return drive(run, state, self.first)
        except MemoryLimitError:
            pass  # so that its traceback lets go of their rows
        return drive(run, replace(state, warm=None), self.otherwise)


def stages_of_fit(settings: Settings) -> list[Stage]:
    """All that follow `Count`."""
    survey = [SurveyStage(settings.selector, settings.seed), Sample(settings.selector)]
    start = Choice(_start, ("select", "stage 1", *_usual_finish(settings)))
    return [*[Fingerprint()] * bool(settings.checkpoint), *survey, start]


def _usual_finish(settings: Settings) -> tuple[str, ...]:
    if settings.finish == "budget":
        return Budget.shown
    return ("recover", "stage 2", "check")[: 2 if settings.finish == "none" else 3]


def _start(run: Run, state: State) -> Sequence[Stage]:
    """From an earlier solution, if there is one that suits."""
    settings, source, warm = state.settings, state.rows(run), state.warm
    first: list[Stage] = []
    if pool := state.checkpoint.pool():
        first = [Resume(pool)]
    elif isinstance(warm, WarmModel) and warm.suits(state) and _stays_exact(run, state, warm):
        crowded = len(warm.model.support) > _MANY_SUPPORT_VECTORS * source.n_source_rows
        first = [Gather(), Match()] if crowded and _may_gather(run, state) else [Match()]
    elif isinstance(warm, Pool) and holds_rows_of(source, warm):
        first = [Resume(warm)]
    if not first or settings.finish == "budget":
        return _cold_start(run, state)
    stages = [*first, *_last_solve(settings)]
    return [IfItFits(stages, [Choice(_cold_start)])] if settings.finish == "auto" else stages


def _may_gather(run: Run, state: State) -> bool:
    return not state.settings.staged and state.source.n_rows <= run.pool_capacity(state.source)


def _stays_exact(run: Run, state: State, warm: WarmModel) -> bool:
    """At worst, support vectors grow in proportion to the rows."""
    if state.sizes.cost is None or state.settings.finish != "auto":
        return True
    known = (warm.n_rows * state.source.copies, len(warm.model.support), 1.0, state.sizes.cost)
    return Projection(*known, run.pool_capacity(state.source)).affords(state.source.n_rows)


def _cold_start(run: Run, state: State) -> Sequence[Stage]:
    """All rows at once where the pairs are small, and else by way of representatives."""
    settings, source = state.settings, state.source
    if settings.finish == "budget":
        centre_count(run, source, settings.max_support)  # refuses before any work is done
    pair = _SMALL_PAIR / (2 if source.sample.X.shape[1] <= GRID_FEATURES else 1)
    small = source.n_rows <= pair * source.problem.n_classes / 2
    if small and _may_gather(run, state) and state.sizes.cost is None:
        return [Gather(), Solve(1, checked=True), Prove()]
    return [
        Select(settings.selector),
        Solve(1, checked=settings.finish != "budget"),
        Choice(_finish, _usual_finish(settings)),
    ]


def _finish(run: Run, state: State) -> Sequence[Stage]:
    """Exact where that is affordable, by a projection of the number of support vectors."""
    settings, source = state.settings, state.rows(run)
    if settings.finish == "budget":
        return [Budget(settings.max_support)]
    if state.pool and state.pool.holds_all(source.n_rows):
        return [Prove()]
    if run.max_time:
        run.offer(state.first_stage().model, "none")
    exact = [Recover(settings.recovery), Choice(_second_stage, _usual_finish(settings)[1:])]
    if state.sizes.cost is None or not source.problem.kernel.definite:
        return exact
    projection = Projection.measure(run, source, state.sizes.cost)
    if settings.finish == "exact":
        support = projection.support(source.n_rows)
        what = f"The exact SVM is projected to have {support:,.0f} support vectors, and"
        run.require_pool(source, support, what, 'use finish="budget"')
        return exact
    budget = [Budget(settings.max_support, projection)]
    if projection.affords(source.n_rows) and not state.checkpoint.holds_budget_model:
        return [IfItFits(exact, budget)]
    return budget


def _second_stage(run: Run, state: State) -> Sequence[Stage]:
    """If most rows came back, the solver sets the rest aside for less than checks would cost."""
    assert state.found is not None
    member, n_rows = state.found.member, state.source.n_rows
    most = len(member) < n_rows < 2 * member.sum() / member.shape[1]
    return [*[Gather()] * bool(most and _may_gather(run, state)), *_last_solve(state.settings)]


def _last_solve(settings: Settings) -> list[Stage]:
    return [Solve(2)] if settings.finish == "none" else [Solve(2, checked=True), Prove()]
