"""The C-support vector classifier (Cortes and Vapnik, 1995), one against one."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from reduce_svm.arrays import Array, value_cost
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.engine import DEFAULT_BLOCK_BYTES, open_engine
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.passes import lazy_array, stream
from reduce_svm.dataset.unlabelled import labelled_rows
from reduce_svm.estimators.conversion import as_sklearn_svc
from reduce_svm.estimators.features import matched, remember_features
from reduce_svm.estimators.parameters import check_choice, check_device, check_jobs, settings_of
from reduce_svm.estimators.probabilities import Calibrated, refuse_calibrated
from reduce_svm.estimators.scoring import accuracy
from reduce_svm.monitor.watch import watched
from reduce_svm.runtime.devices import where_it_pays
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector
from reduce_svm.solver.model import PairwiseModel
from reduce_svm.solver.pool import Pool
from reduce_svm.training.train import train

Solved = tuple[Pool, float]


def _calibrates(svc: "TwoStageSVC") -> bool:
    if not svc.calibrate:
        raise AttributeError("Probabilities need a fit with calibrate=True.")
    return True


class TwoStageSVC(ClassifierMixin, BaseEstimator):
    """A support vector classifier for large data, and a drop-in for scikit-learn's `SVC`.

    A first SVM is trained on a few representatives, the rows near its support vectors are
    recovered for a second, and a last pass proves that the result is the SVM of all rows. It runs
    on the active Dask client, or else on local threads. Features are never rescaled.

    Parameters
    ----------
    C, kernel, gamma, degree, coef0, tol, class_weight, decision_function_shape, break_ties
        As in `SVC`. The kernels are "rbf", "linear", "poly" and "sigmoid".
    selector : Selector or list of them, default=RandomSelection()
        Chooses the rows of stage 1. In a list, each reduces what the one before it kept.
    recovery : Recovery, default=MarginRecovery()
        Chooses the rows of stage 2.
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
    calibrate : bool, default=False
        Add `predict_proba`, from side fits' held-out rows. `predict` is then its argmax, and
        `decision_function` gives log-odds, or each class's log-probability.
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

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        selector: Selector | list[Selector] | None = None,
        recovery: Recovery | None = None,
        finish: str = "auto",
        max_support: int | None = None,
        memory_limit: int | str | None = None,
        max_time: float | None = None,
        checkpoint: Any = None,
        calibrate: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.selector = selector
        self.recovery = recovery
        self.finish = finish
        self.max_support = max_support
        self.memory_limit = memory_limit
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.calibrate = calibrate
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, sparse matrix, table, Dask collection or `Dataset`."""
        self.fit_from(None, X, y, sample_weight)
        return self

    def fit_from(self, last: Solved | None, X: Any, y: Any, sample_weight: Any) -> Solved | None:
        """`fit`, warm-started from what this returned for the same data and a smaller C."""
        settings = settings_of(self)
        self._check_decision_parameters()
        data = as_dataset(X, y, sample_weight)
        if not data.labelled:
            raise ValueError(
                "TwoStageSVC requires y to be passed, but the target y is None. For files, name "
                "the column of labels with read(..., target=)."
            )
        with watched(self, self.verbose) as conclude:
            trained = train(data, settings, last and last[0].for_larger_C(last[1], settings.C))
            conclude(trained.report)
        remember_features(self, trained.data)
        self.classes_, self.class_weight_ = trained.classes, trained.class_weight
        self._model, self.report_ = trained.outcome.model, trained.report
        self.recovered_ = trained.recovered
        self._calibration = trained.calibration
        if trained.outcome.trouble:
            warnings.warn(self.report_.verdict, ConvergenceWarning, stacklevel=3)
        return None if trained.outcome.pool is None else (trained.outcome.pool, settings.C)

    def _check_decision_parameters(self) -> None:
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        check_choice("break_ties", self.break_ties, (False, True))
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

    def decision_function(self, X: Any) -> Any:
        """As `SVC`'s, unless it is calibrated. A Dask array for lazy input."""
        check_is_fitted(self)
        k, ovo = len(self.classes_), self.decision_function_shape == "ovo"
        empty = np.empty(0 if k == 2 else (0, k * (k - 1) // 2 if ovo else k))
        return self._apply(X, self.block_decider(), empty)

    def predict(self, X: Any) -> Any:
        """Each row's class. A Dask array for lazy input."""
        return self._apply(X, self.block_predictor(), self.classes_[:0])

    @available_if(_calibrates)
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of `classes_`. A Dask array for lazy input."""
        return self._apply_calibrated(X, Calibrated.probabilities)

    @available_if(_calibrates)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return self._apply_calibrated(X, Calibrated.log_probabilities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, in one pass. A `Dataset` brings its own labels and weights."""
        predictor = self.block_predictor()
        X = labelled_rows(X) if isinstance(X, Dataset) else X
        with open_engine(check_jobs(self.n_jobs), local=not is_lazy(X)) as engine:
            return accuracy(engine, matched(self, X, y, sample_weight), predictor, self.classes_)

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.svm.SVC` with this decision function. It needs no `reduce_svm`."""
        refuse_calibrated(self.calibrated(), "scikit-learn's SVC")
        return as_sklearn_svc(self, self._fitted)

    def block_predictor(self) -> Callable[[Block], Array]:
        """`predict` for one matched block, as a function that can travel to workers."""
        check_is_fitted(self)
        self._check_decision_parameters()
        if calibrated := self.calibrated():
            return self._on_device(calibrated.predict)
        return self._on_device(partial(_predict, self._model, self.classes_, self.break_ties))

    def block_decider(self) -> Callable[[Block], Array]:
        """`decision_function` for one matched block, likewise."""
        if calibrated := self.calibrated():
            return self._on_device(calibrated.decide)
        return self._on_device(
            partial(_decide, self._fitted, self.decision_function_shape == "ovo")
        )

    def _on_device(self, function: Callable[[Block], Array]) -> Callable[[Block], Array]:
        support, linear = self._model.support, self._model.kernel.name == "linear"
        row_work = (len(self._model.bias) if linear else len(support)) * value_cost(support.X)
        return partial(_evaluate, check_device(self.device), row_work, function)

    def calibrated(self) -> Calibrated | None:
        """The block functions of a calibrated model, or None for a plain one."""
        check_is_fitted(self)
        if not self.calibrate or self._calibration is None:
            return None
        ovo = self.decision_function_shape == "ovo"
        return Calibrated(self._model, self._calibration, self.classes_, ovo)

    def _apply_calibrated(self, X: Any, method: Callable[[Calibrated, Block], Array]) -> Any:
        if not (calibrated := self.calibrated()):
            raise NotFittedError("This model was fitted without calibrate=True. Fit it again.")
        function = self._on_device(partial(method, calibrated))
        return self._apply(X, function, np.empty((0, len(self.classes_))))

    def _apply(self, X: Any, function: Callable[[Block], Array], empty: Array) -> Any:
        data, n_jobs = matched(self, X), check_jobs(self.n_jobs)
        if is_lazy(X):
            return lazy_array(data, "predict", function, empty, DEFAULT_BLOCK_BYTES, n_jobs)
        with open_engine(n_jobs, local=True) as engine:
            return np.concatenate(list(stream(engine, data, "predict", function)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _fitted(self) -> PairwiseModel:
        check_is_fitted(self)
        return self._model

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn calls the second positive, and LIBSVM the first."""
        return -1 if self._fitted.n_classes == 2 else 1

    def _like_input(self, matrix: Any) -> Any:
        return sp.csr_matrix(matrix) if sp.issparse(self._model.support.X) else matrix

    @property
    def gamma_(self) -> float:
        return self._fitted.kernel.gamma

    @property
    def support_(self) -> Array:
        return self._fitted.support.rows

    @property
    def support_vectors_(self) -> Any:
        return self._like_input(self._fitted.support.X.astype(np.float64, copy=False))

    @property
    def n_support_(self) -> Array:
        return np.bincount(self._fitted.support.y, minlength=len(self.classes_)).astype(np.int32)

    @property
    def dual_coef_(self) -> Any:
        return self._like_input(self._sign * self._model.coef.T)

    @property
    def intercept_(self) -> Array:
        return self._sign * self._model.bias

    @property
    def coef_(self) -> Any:
        if self._fitted.kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._like_input(self._sign * (self._model.weights.T @ self._model.support.X))


def _evaluate(
    device: str, row_work: float, function: Callable[[Block], Array], block: Block
) -> Array:
    return where_it_pays(device, row_work * len(block), function, block)


def _decide(model: PairwiseModel, ovo: bool, block: Block) -> Array:
    if model.n_classes == 2:
        return -model.decisions(block.X)[:, 0]
    if ovo:
        return model.decisions(block.X)
    votes, confidence = model.tally(block.X)
    return votes + confidence / (3 * (np.abs(confidence) + 1))  # too little to outweigh a vote


def _predict(model: PairwiseModel, classes: Array, break_ties: bool, block: Block) -> Array:
    if break_ties and model.n_classes > 2:
        return classes[_decide(model, False, block).argmax(axis=1)]
    return classes[model.predict(block.X)]
