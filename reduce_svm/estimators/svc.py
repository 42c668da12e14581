"""The C-support vector classifier (Cortes and Vapnik, 1995), one against one."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from reduce_svm.arrays import Array
from reduce_svm.checks import with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.base import BlockFunction
from reduce_svm.estimators.conversion import as_sklearn_svc
from reduce_svm.estimators.pairwise import PairwiseClassifier
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.estimators.probabilities import Calibrated, refuse_calibrated
from reduce_svm.estimators.two_stage import TwoStageEstimator
from reduce_svm.estimators.user_kernel import (
    UserKernelRows,
    is_user_kernel,
    refuse_user_kernel,
    with_objects,
)
from reduce_svm.pipeline.results import Trained
from reduce_svm.pipeline.settings import Settings
from reduce_svm.pipeline.state import State
from reduce_svm.pipeline.tasks import Classification
from reduce_svm.solver.calibration import Calibration
from reduce_svm.solver.pool import Pool
from reduce_svm.stored import Stored


class Solved(NamedTuple):
    """A fit's rows and multipliers, made on demand, and the C at which they were found."""

    pool: Callable[[], Pool]
    C: float


def _calibrates(svc: "TwoStageSVC") -> bool:
    if not svc.calibrate:
        raise AttributeError("Probabilities need a fit with calibrate=True.")
    return True


@with_parameters
class TwoStageSVC(PairwiseClassifier, TwoStageEstimator):
    """A support vector classifier for large data, and a drop-in for scikit-learn's `SVC`.

    A first SVM is trained on a few representatives, the rows near its support vectors are
    recovered for a second, and a last pass proves that the result is the SVM of all rows. It runs
    on the active Dask client, or else on local threads. Features are never rescaled.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, tol, class_weight, decision_function_shape, break_ties
        As in `SVC`. The kernels are "rbf", "linear", "poly" and "sigmoid"; for data in memory, also
        "precomputed" and a function of two sets of rows.
    selector : "auto", a name such as "meb", a Selector or a list of these, default="auto"
        Chooses the rows of stage 1. In a list, each reduces what the one before it kept. "auto"
        is a random sample, or all rows where selecting would not pay.
    recovery : "auto", a name such as "cluster", or a Recovery, default="auto"
        Chooses the rows of stage 2. "auto" is those near the margin, or all if that is most.
    finish : {"auto", "exact", "budget", "none"}, default="auto"
        "exact" checks every row and refits until nothing is missing. "budget" fits a model on
        `max_support` centres to every row, in linear time. "none" stops after stage 2. "auto" is
        exact where that is affordable. `report_` says which one ran.
    max_support : int, optional
        The centres of a budget model. By default 2,000, or fewer if `memory_limit` requires.
    memory_limit : int or str, optional
        The host memory that the fit may add, over all processes, such as "2GB". By default, half
        of the machine's, or of the workers'.
    max_time : float, optional
        Seconds after which the best model so far is returned, with a `ConvergenceWarning`.
    checkpoint : path, optional
        A folder from which a fit with the same data and parameters resumes.
    warm_start : bool, default=False
        Start from the last model's support vectors, wherever they now are among the rows.
    calibrate : bool, default=False
        Add `predict_proba`, from side fits' held-out rows. `predict` is then its argmax, and
        `decision_function` gives log-odds, or each class's log-probability.
    solver : {"smo", "isda"}, default="smo"
        The solver's inner step: two multipliers at a time, or one. The model is the same.
    device : {"auto", "cpu", "cuda"}, default="auto"
        "auto" takes a working GPU for large jobs. With "cuda", `fit` raises if it finds none; the
        fitted model still predicts anywhere.
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int or RandomState, optional
        Seeds the selection. The default is a fixed seed.
    verbose : bool, default=False
        Show the stages as they run: on standard error, or in the notebook.

    Attributes
    ----------
    classes_, class_weight_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in `SVC`, with its signs and order.
    support_ : int array of shape (n_support,)
        Source row numbers.
    recovered_ : int array
        The source rows that the recovery brought back. Empty in a model loaded from a file.
    gamma_ : float
    report_ : Report
        The stages, and whether the model is exact.
    """

    C: float = 1.0
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    calibrate: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = precomputed = self.kernel == "precomputed"
        tags.input_tags.sparse = not precomputed
        return tags

    def settings(self) -> Settings:
        """The parameters, checked."""
        settings = settings_of(self, Classification(), is_user_kernel(self.kernel))
        self._check_decision_parameters()
        return settings

    def fit_from(self, last: Solved | None, X: Any, y: Any, sample_weight: Any) -> Solved | None:
        """`fit`, which is faster given what this returned for the same data and a smaller C."""
        state = self._first_state(X, y, sample_weight)
        if last and not state.user_rows:
            state = replace(state, warm=last.pool().for_larger_C(last.C, state.settings.C))
        self._keep(trained := self._train(state))
        return Solved(trained.outcome.pool, state.settings.C) if trained.outcome.pool else None

    def _first_state(self, X: Any, y: Any, sample_weight: Any) -> State:
        if not is_user_kernel(self.kernel):
            return super()._first_state(X, y, sample_weight)
        settings, rows = self.settings(), UserKernelRows.of(self.kernel, X)
        data = self._labelled(rows.positions, y, sample_weight)
        return State(rows.settings(settings), data, rows)

    def _keep(self, trained: Trained) -> Self:
        self.classes_, self.class_weight_ = trained.classes.labels, trained.classes.weight
        self._calibration = trained.calibration
        return super()._keep(trained)

    def blocks_of(self, X: Any, y: Any = None, weight: Any = None) -> Dataset:
        if self._fitted.support.X.dtype == object:
            return with_objects(X, y, weight)
        return super().blocks_of(X, y, weight)

    @available_if(_calibrates)
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`. A Dask array for lazy input."""
        return self._apply_calibrated(X, Calibrated.probabilities)

    @available_if(_calibrates)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return self._apply_calibrated(X, Calibrated.log_probabilities)

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.svm.SVC` with this decision function. It needs no `reduce_svm`."""
        refuse_user_kernel(self._fitted, "The converted SVC")
        refuse_calibrated(self.calibrated(), "scikit-learn's SVC")
        return as_sklearn_svc(self, self._fitted)

    def block_predictor(self) -> BlockFunction:
        plain, calibrated = super().block_predictor(), self.calibrated()
        return self._on_model_device(calibrated.predict) if calibrated else plain

    def _decider(self, ovo: bool) -> BlockFunction:
        if calibrated := self.calibrated():
            return self._on_model_device(replace(calibrated, ovo=ovo).decide)
        return super()._decider(ovo)

    def calibrated(self) -> Calibrated | None:
        model = self._fitted
        if not self.calibrate or self._calibration is None:
            return None
        return Calibrated(model, self._calibration, self.classes_, self._ovo)

    def _apply_calibrated(self, X: Any, method: Callable[[Calibrated, Block], Array]) -> Any:
        if not (calibrated := self.calibrated()):
            raise NotFittedError("This model was fitted without calibrate=True. Fit it again.")
        function = self._on_model_device(partial(method, calibrated))
        return self._apply(X, function, np.empty((0, len(self.classes_))))

    def pack(self) -> dict[str, Any]:
        return {**super().pack(), "calibration": self._calibration and asdict(self._calibration)}

    def unpack(self, stored: Stored) -> None:
        super().unpack(stored)
        self._calibration = None
        if lines := Stored(stored.get("calibration") or {}):
            shape = self._model.bias.shape
            self._calibration = Calibration(*(lines.array(n, shape) for n in ("slope", "offset")))
