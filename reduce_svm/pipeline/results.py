"""What a plan computes to: some rows, or a trained model."""

from dataclasses import dataclass, replace
from typing import Any

from reduce_svm.arrays import Array, Matrix, take_rows, to_dense
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.pipeline.calibrate import calibrate
from reduce_svm.pipeline.report import Report
from reduce_svm.pipeline.run import STALLED, Outcome, Run
from reduce_svm.pipeline.state import State
from reduce_svm.sampling.classes import Classes
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.model import PairwiseModel


@dataclass(frozen=True, repr=False, eq=False)
class ChosenRows:
    """The rows that a plan selected or recovered, in the order of the source.

    Attributes
    ----------
    X : array or sparse array of shape (n, d)
    y : array of shape (n,), or None
        Labels, or a regression's targets. A one-class model has none.
    rows : int array of shape (n,)
        Source row numbers. Rows that a selector invented come last, with -1.
    weight : array of shape (n,)
        Each row's weight in the next solve: its own, times its class's.
    feature_names : tuple of str, or None
    """

    X: Matrix
    y: Array | None
    rows: Array
    weight: Array
    feature_names: tuple[str, ...] | None

    @classmethod
    def of(cls, state: State) -> "ChosenRows":
        block = state.statement.source_rows(state.kept).in_source_order()
        X = take_rows(state.user_rows.X, block.rows) if state.user_rows else block.X
        y = block.y if len(block.y) else None
        return cls(X, y, block.rows, block.weight, _input(state).feature_names)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} rows, {self.X.shape[1]:,} features>"

    def to_pandas(self) -> Any:
        """The features, then `y` and `weight`, indexed by source row number."""
        import pandas as pd

        index = pd.Index(self.rows, name="row")
        table = pd.DataFrame(
            to_dense(self.X), index, self.feature_names and list(self.feature_names)
        )
        for name, values in (("y", self.y), ("weight", self.weight)):
            while name in table:  # a feature keeps its name
                name += "_"
            if values is not None:
                table[name] = values
        return table


@dataclass(frozen=True)
class Trained:
    """`data` is the input with its size and index base settled. `model` is in the user's units."""

    model: PairwiseModel
    outcome: Outcome
    report: Report
    classes: Classes
    data: Dataset
    recovered: Array
    calibration: Calibration | None

    @classmethod
    def of(cls, run: Run, state: State) -> "Trained":
        """Calibrates the model first, if the settings ask for that."""
        outcome, statement = state.outcome or _unchecked(state), state.statement
        calibration = None
        if state.settings.calibrate:
            calibration = calibrate(run, state.rows(run), outcome, statement.classes.weight)
        model, gap = statement.published(outcome.model), outcome.kkt_gap
        published = replace(outcome, model=model, kkt_gap=gap and gap * statement.unit)
        report = published.report(run, labelled_rows(state.data), state.settings.tol)
        report = replace(report, measure=statement.measure)
        model = state.user_rows.published(model) if state.user_rows else model
        rest = (statement.classes, _input(state), state.recovered, calibration)
        return cls(model, outcome, report, *rest)


def _input(state: State) -> Dataset:
    return state.user_rows.source if state.user_rows else state.data


def _unchecked(state: State) -> Outcome:
    """That of a plan which ends with a solve."""
    assert state.pool is not None
    stalled, rows = bool(state.pool.pairs["stalled"].any()), state.pool.block.n_source_rows
    note = f"this is stage {state.n_solves}'s SVM, of {rows:,} rows, and no check has followed."
    model = state.pool.model(state.source.problem)
    return Outcome(model, "none", note=STALLED if stalled else note, trouble=stalled)
