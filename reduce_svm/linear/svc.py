"""The linear SVM, on the rows themselves or on features that are computed on demand."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from attrs import field
from sklearn.exceptions import ConvergenceWarning

from reduce_svm.archive import require
from reduce_svm.arrays import Array
from reduce_svm.checks import check_choice, check_real, check_whole, seed_of, with_parameters
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.numeric import with_columns
from reduce_svm.estimators.features import labelled_like, remember_features
from reduce_svm.estimators.parameters import check_class_weight
from reduce_svm.execution.passes import first_block
from reduce_svm.linear import dual, newton
from reduce_svm.linear.conditioning import DWARFS, Reflected, untangled
from reduce_svm.linear.features import FeatureMap, check_features
from reduce_svm.linear.gram import pass_bytes
from reduce_svm.linear.letters import ANY_LENGTH
from reduce_svm.linear.model import LinearClassifier, LinearModel
from reduce_svm.linear.problem import LOSSES, Bounds, HingeLoss, LinearProblem, cost_table
from reduce_svm.linear.report import LinearReport
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.job import Job
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.stored import Stored

# Newton's method is the faster for few features. For some more, it still needs the fewer passes,
# and minds no scale: sweeps grow with the hardness, an example's cost times its squared norm.
_FEW_FEATURES = {LOSSES["squared_hinge"]: 512, LOSSES["hinge"]: 128}
_MOST_FOR_NEWTON, _MOST_HARDNESS = 2048, 1e4
_NEWTON_BEARS = 1e4  # times a harmless size, beyond which sums of products lose small differences
_SAMPLE_SHARE, _MOST_SAMPLED, _CLASS_FLOOR = 1 / 12, 400_000, 256
_LETTER_COPIES = 2  # of a string's bytes, beyond those that any block is allowed
_PEEK_ROWS = 1024
_ENTRY_BYTES = 16  # a sparse value and its column, at most


class LinearSettings(NamedTuple):
    C: float
    class_weight: Any
    features: FeatureMap
    constant: float
    loss: HingeLoss
    tol: float
    max_iter: int
    seed: int


@with_parameters
class LinearSVC(LinearClassifier):
    """LIBLINEAR's SVM, one class against the rest, for data of any size.

    Parameters
    ----------
    C : float, default=1.0
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    features : feature map, default=None
        Train on these features of the rows, without storing them.
    dual : "auto" or bool, default="auto"
        True is coordinate descent, and False is Newton's method, which needs few features.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        The constant feature's value. Its weight is penalised like any other.
    class_weight : dict or "balanced", default=None
    tol : float, default=1e-4
        The duality gap to reach, as a share of the objective.
    max_iter : int, default=1000
        The most times that the gap is measured. A fit that ends above `tol` warns.
    memory_limit : int or str, default=None
        What the fit may add to the memory in use, such as "2GB". By default half of it all.
    n_jobs : int, default=None
        Local threads; all cores by default.
    random_state : int or RandomState, default=None
        None is a fixed seed.
    verbose : bool, default=False

    Attributes
    ----------
    coef_ : array of shape (1 or n_classes, n_mapped_features)
    intercept_ : array of shape (1 or n_classes,)
    classes_, class_weight_, n_features_in_, feature_names_in_, n_iter_
    report_ : LinearReport
    """

    C: float = field(default=1.0, kw_only=False)
    loss: str = "squared_hinge"
    features: FeatureMap | None = None
    dual: bool | str = "auto"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    class_weight: Any = None
    tol: float = 1e-4
    max_iter: int = 1000
    memory_limit: int | str | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def settings(self) -> LinearSettings:
        """The checked parameters. A map's own are checked once the rows' width is known."""
        check_choice("dual", self.dual, ("auto", False, True))
        intercept = check_choice("fit_intercept", self.fit_intercept, (False, True))
        return LinearSettings(
            C=check_real("C", self.C, "a positive, finite number"),
            class_weight=check_class_weight(self.class_weight),
            features=check_features(self.features),
            constant=check_real("intercept_scaling", self.intercept_scaling) * bool(intercept),
            loss=LOSSES[check_choice("loss", self.loss, tuple(LOSSES))],
            tol=check_real("tol", self.tol),
            max_iter=check_whole("max_iter", self.max_iter, 1),
            seed=seed_of(self.random_state),
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, sparse matrix, table, Dask collection or `Dataset`, or on strings."""
        C, class_weight, features, constant, loss, tol, max_iter, seed = self.settings()
        data = self._labelled(features.dataset(X, y, sample_weight), None, None)
        with watched(self, self.verbose, data) as conclude, self._job() as job:
            data = job.counted(data)
            features, rows, plan = _first_look(job, features, data, seed)
            classes = Classes.of(rows, job.survey(rows, plan), class_weight)
            costs = cost_table(C, classes.weight)
            problem = LinearProblem(features, constant, loss, costs, tol, max_iter, seed)
            in_dual = _suits_dual(job, problem, classes) if self.dual == "auto" else self.dual
            weights, bounds = _solve(job, problem, classes, bool(in_dual))
            report = LinearReport.of(job, data, "dual" if in_dual else "newton", tol, bounds)
            conclude(report)

        remember_features(self, data)
        self.classes_, self.class_weight_ = classes.labels, classes.weight
        self._model, self.report_ = LinearModel(features.plain, weights), report
        self.n_iter_ = max(b.n_iter for b in bounds)
        if not report.exact:
            warnings.warn(report.verdict, ConvergenceWarning, stacklevel=2)
        return self

    def blocks_of(self, X: Any, y: Any = None, weight: Any = None) -> Dataset:
        features = self._fitted.features
        if not features.reads_strings:
            return super().blocks_of(X, y, weight)
        data = labelled_like(self, features.dataset(X, y, weight))
        if hasattr(self, "feature_names_in_") and len(data.feature_names or ()) > 1:
            data = with_columns(data, tuple(self.feature_names_in_))
        return features.prepared(data, features.width)

    def pack(self) -> dict[str, Any]:
        features = self._model.features
        if _recipe(check_features(self.features).plain) != _recipe(features):
            raise ValueError("features= has changed since the fit. Set it back, or fit again.")
        own = {"class_weight": self.class_weight_, "n_iter": self.n_iter_, "width": features.width}
        return super().pack() | own

    def unpack(self, stored: Stored) -> None:
        features, width = check_features(self.features).plain, stored["width"]
        widths = range(1, ANY_LENGTH + 1) if features.reads_strings else [self.n_features_in_]
        require(type(width) is int and width in widths, "its rows' width is out of range")
        self._unpack_model(stored, features.bound(width))
        self.class_weight_ = stored.array("class_weight", self.classes_.shape)
        self.n_iter_ = int(stored.number("n_iter", 1))


def _solve(
    job: Job, problem: LinearProblem, classes: Classes, in_dual: bool
) -> tuple[Array, list[Bounds]]:
    """Each problem's weights, which end in the intercept."""
    problem = untangled(problem, classes.sample, DWARFS if in_dual else _NEWTON_BEARS)
    weights, bounds = (dual.maximise if in_dual else newton.minimise)(job, problem, classes)
    if isinstance(problem.features, Reflected):
        problem.features.restore(weights)
    weights[:, -1] *= problem.constant
    return weights, bounds


def _suits_dual(job: Job, problem: LinearProblem, classes: Classes) -> bool:
    features = problem.features
    fits = pass_bytes(problem.size, job.engine.slots) <= job.memory.solver_bytes
    if features.size > _MOST_FOR_NEWTON or not fits:
        return True
    if features.size <= _FEW_FEATURES[problem.loss]:
        return False
    examples, chunk = next(features.chunks(classes.sample.X, problem.spread(classes.sample)))
    cost = problem.mean_cost(classes.sample, examples)
    hardness = cost * np.square(chunk.values).sum() / len(examples)
    return hardness < _MOST_HARDNESS and dual.Room(job, problem, classes).holds_all


def _recipe(value: Any) -> Any:
    """A map's type and parameters, in a form that compares by value."""
    if not isinstance(value, FeatureMap):
        return value
    return type(value), {name: _recipe(v) for name, v in value.get_params(deep=False).items()}


def _first_look(
    job: Job, features: FeatureMap, data: Dataset, seed: int
) -> tuple[FeatureMap, Dataset, SamplePlan]:
    """The bound map, its rows, and a sample that fits however much fuller later rows are."""
    few = features.prepared(data.map(_first_rows), None)
    width, row_bytes, fullest = first_block(job.engine, few, _sizes)
    features, rows = features.bound(width), features.prepared(data, width)
    if features.reads_strings:
        rows = replace(rows, row_bytes=int(_LETTER_COPIES * row_bytes))
    most = min(_MOST_SAMPLED, job.memory.sample_bytes / fullest)
    share = min(_SAMPLE_SHARE, most / (data.n_rows or 1))
    return features, rows, SamplePlan(seed, share, _CLASS_FLOOR, job.memory.sample_bytes)


def _first_rows(block: Block) -> Block:
    return block.take(slice(_PEEK_ROWS))


def _sizes(block: Block) -> tuple[int, float, float]:
    """The width, a row's bytes, and those of a row without zeros."""
    width, row_bytes = block.X.shape[1], block.nbytes / len(block)
    return width, row_bytes, row_bytes + _ENTRY_BYTES * width * sp.issparse(block.X)
