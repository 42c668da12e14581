"""A linear ranking function that maximises a smooth Wilcoxon-Mann-Whitney statistic."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from attrs import field
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_real, check_whole, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.base import BlockEstimator, BlockFunction
from reduce_svm.estimators.features import remember_features
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.job import Job
from reduce_svm.runtime.devices import where_it_pays
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.stored import Stored
from reduce_svm.sums.groups import MOST_GROUPS, Groups
from reduce_svm.sums.moments import ColumnMoments, Size, weighted_rows
from reduce_svm.sums.ranking import MEMORY, RankingProblem, RankingSolution, typical_spread

_COLUMN_BYTES = 8 * (2 * MEMORY + 24)  # the optimiser's vectors, and those of a sweep
_ROW_BYTES = 48  # beside the features: a group, a weight, a row number, and their copies
_SAMPLE_ROWS = 512
_WORK_A_BYTE = 100  # a fit's multiply-adds, for each byte of features


@with_parameters
class WMWRanker(BlockEstimator):
    """Scores rows by `X @ coef_ + intercept_`, so that those of higher groups score higher.

    It minimises a smooth hinge, summed over all preferred pairs, plus `alpha / 2 * |coef_|^2`.

    Parameters
    ----------
    alpha : float, default=1.0
    n_groups : int, default=16
        Each value of `y` is a group, and outranks all lower ones. More values than this are cut
        into this many quantiles.
    preferences : list of (higher, lower) labels, optional
        The pairs of groups to rank instead. Labels may be text. Other labels' rows are left out.
    tol : float, default=1e-4
        The factor by which the gradient must fall.
    max_iter : int, default=1000
    memory_limit, device, n_jobs
        As in `TwoStageSVC`. Rows beyond the limit are read twice for each step.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
        Makes the training rows' mean score 0.
    groups_ : array
        Each group's least target, or with `preferences` its label.
    converged_ : bool
        If not, `fit` warns.
    n_iter_ : int
    device_ : str
    """

    _model: Groups = field(init=False)

    alpha: float = 1.0
    n_groups: int = 16
    preferences: Any = None
    tol: float = 1e-4
    max_iter: int = 1000
    memory_limit: int | str | None = None
    device: str = "auto"
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on any input. A pair's weight is the product of its rows'."""
        alpha, tol = check_real("alpha", self.alpha), check_real("tol", self.tol)
        max_iter = check_whole("max_iter", self.max_iter, 1)
        check_whole("n_groups", self.n_groups, 2, MOST_GROUPS)
        named = None if self.preferences is None else Groups.preferring(self.preferences)
        given = self._labelled(X, y, sample_weight)
        with watched(self, False, given), self._job() as job:
            data = weighted_rows(job.numeric(given))
            column_bytes = _COLUMN_BYTES * (data.n_features or 0)
            job.memory.require_solver(column_bytes, "Ranking by so many features", "drop some")
            found = ColumnMoments.of(job, data).on_columns(np.arange(data.n_features or 0))
            groups = named or Groups.by_target(job.engine, data, self.n_groups)
            grouped = groups.of(data)
            pairs = groups.pair_weight(job.engine, grouped)
            typical = typical_spread(_sample(job, grouped, found.size))
            problem = RankingProblem(
                groups.graph, pairs, found.mean, found.variance, typical, alpha, tol, max_iter
            )
            ranking = self._solve(job, problem, grouped, found.size, column_bytes)
        remember_features(self, data)
        self._model, self.coef_, self.n_iter_ = groups, ranking.coef, ranking.n_iter
        self.intercept_ = -float(found.mean @ ranking.coef)
        self.converged_, self.device_ = ranking.gradient <= tol, ranking.device
        if not self.converged_:
            warnings.warn(
                f"After {self.n_iter_} steps the gradient has fallen to {ranking.gradient:.2g} of "
                f"its start, not to tol={tol:g}. Raise max_iter, alpha or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _solve(
        self, job: Job, problem: RankingProblem, data: Dataset, size: Size, column_bytes: int
    ) -> RankingSolution:
        n_rows, feature_bytes = size
        held = (1 + job.memory.copies) * (feature_bytes + n_rows * _ROW_BYTES)
        if held + column_bytes > job.memory.solver_bytes:
            with job.stage("rank", n_rows):
                return problem.solve_streamed(job.engine, data)
        rows, work = job.all_rows(data), _WORK_A_BYTE * feature_bytes
        with job.stage("rank", n_rows):
            solve = partial(where_it_pays, self.device, work, problem.solve_held)
            return job.engine.call("rank", solve, rows)

    @property
    def groups_(self) -> Array:
        check_is_fitted(self)
        return self._model.labels

    def block_predictor(self) -> BlockFunction:
        check_is_fitted(self)
        return partial(_scores, self.coef_, self.intercept_)

    def predict(self, X: Any) -> Any:
        """Each row's score: the higher, the higher its rank. A Dask array for lazy input."""
        return self._apply(X, self.block_predictor(), np.empty(0))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The WMW statistic: the share of preferred pairs in the right order, ties counting half.

        It takes one pass, and uses the fitted groups. With two groups it is the ROC curve's area.
        """
        predict = self.block_predictor()
        return self._score(partial(self._model.statistic, predict), X, y, sample_weight)

    def pack(self) -> dict[str, Any]:
        return {
            **vars(self._model),
            "coefficients": self.coef_,
            "intercept": self.intercept_,
            "convergence": [self.n_iter_, self.converged_, self.device_],
        }

    def unpack(self, stored: Stored) -> None:
        k, named = len(stored["labels"]), stored["cuts"] is None
        labels = stored["labels"] if named else stored.array("labels", (k,))
        require(k >= 2 and labels.ndim == 1, "it has no list of groups")
        require((labels[1:] > labels[:-1]).all(), "its groups are out of order")
        cuts = None if named else stored.array("cuts", (k - 1,))
        self._model = Groups(labels, stored.array("graph", (k, k), "b"), cuts)
        self.coef_ = stored.array("coefficients", (self.n_features_in_,))
        self.intercept_ = stored.number("intercept")
        self.n_iter_, self.converged_, self.device_ = stored["convergence"]


def _sample(job: Job, data: Dataset, size: Size) -> Matrix:
    share = min(_SAMPLE_ROWS / size.n_rows, job.memory.sample_bytes / 4 / size.feature_bytes)
    return job.survey(data, SamplePlan(0, share, 1, math.inf)).sample.X


def _scores(coef: Array, intercept: float, block: Block) -> Array:
    X = block.X if block.X.shape[1] == len(coef) else block.X[:, : len(coef)]
    # Not BLAS, whose rounding depends on a row's place, and would break ties between equal rows.
    return (np.einsum("ij,j->i", X, coef) if isinstance(X, np.ndarray) else X @ coef) + intercept
