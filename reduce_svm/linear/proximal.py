"""The incremental proximal SVM (Fung and Mangasarian, 2002), summed in a tree (Tveit and Engum).

Minimise C / 2 * sum_i weight_i (y_i - <w, x_i> - b)^2 + (|w|^2 + b^2) / 2, with y_i = +1 or -1.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from attrs import field
from sklearn.utils.validation import check_is_fitted

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix
from reduce_svm.checks import check_real, check_share, check_whole, seed_of, with_parameters
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.sources import InputPath
from reduce_svm.estimators.features import remember_features
from reduce_svm.estimators.parameters import check_class_weight, kernel_of
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.linear.centres import KernelValues, drawn_centres
from reduce_svm.linear.features import Columns, FeatureMap
from reduce_svm.linear.model import LinearClassifier, LinearModel
from reduce_svm.linear.moments import ProximalSums, require_room, summed
from reduce_svm.linear.report import LinearReport
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.settings import KernelChoice
from reduce_svm.sampling.classes import class_weights
from reduce_svm.stored import Stored


@with_parameters
class ProximalSVC(LinearClassifier):
    """A least-squares classifier that learns in one pass, and can add and forget rows.

    Parameters
    ----------
    C : float, default=1.0
    kernel : {"linear", "rbf", "poly", "sigmoid"}, default="linear"
        Any other than "linear" replaces a row by its kernel values against the centres.
    gamma, degree, coef0 : as in `SVC`
    n_centres : int, default=500
        Distinct random rows of the first data that the model sees.
    class_weight : dict or "balanced", default=None
        "balanced" gives each class the same total weight, over all rows that the model holds.
    decay : float, default=1.0
        Each `partial_fit` first multiplies the weight of all earlier rows by this.
    memory_limit, n_jobs, random_state, verbose : as in `LinearSVC`

    Attributes
    ----------
    coef_ : array of shape (1 or n_classes, n_features or n_centres)
    intercept_ : array of shape (1 or n_classes,)
    centres_ : matrix of shape (n_centres, n_features), with a kernel
    classes_, n_features_in_, feature_names_in_
    report_ : LinearReport
        Of the last call that read data.
    """

    C: float = field(default=1.0, kw_only=False)
    kernel: str = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    n_centres: int = 500
    class_weight: Any = None
    decay: float = 1.0
    memory_limit: int | str | None = None
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start afresh, on an array, sparse matrix, table, Dask collection or `Dataset`."""
        check_share("decay", self.decay)

        def checked(new: ProximalSums) -> ProximalSums:
            class_weights(self.class_weight, new.labels, new.sums[:, -1])  # no class is to come
            return new

        return self._learn(self._labelled(X, y, sample_weight), checked, fresh=True)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add rows. New classes may come at any time; name `classes` if the first rows have one."""
        fresh, decay = not self.__sklearn_is_fitted__(), check_share("decay", self.decay)

        def combine(new: ProximalSums) -> ProximalSums:
            new = new if classes is None else new.with_labels(np.unique(classes))
            return new if fresh else ProximalSums.merge([self._moments.times(decay), new])

        read = self._labelled if fresh else self._matched
        return self._learn(read(X, y, sample_weight), combine, fresh)

    def forget(self, X: Any, y: Any = None, sample_weight: Any = None, age: int = 0) -> Self:
        """Take out rows, after which `partial_fit` has been called `age` times."""
        factor = check_share("decay", self.decay) ** check_whole("age", age, 0)
        data = self._matched(X, y, sample_weight)
        return self._learn(data, lambda old: self._moments.without(old.times(factor)), fresh=False)

    def regularize(self, C: float) -> Self:
        """Set `C` and solve again, without any data."""
        features = self._fitted.features
        self._model = LinearModel(features, self._moments.solve(_checked_C(C), self.class_weight))
        self.C = C
        return self

    @property
    def centres_(self) -> Matrix:
        if not isinstance(features := self._fitted.features, KernelValues):
            raise AttributeError("centres_ is only available with a non-linear kernel")
        return features.centres

    def _matched(self, X: Any, y: Any, weight: Any) -> Dataset:
        check_is_fitted(self)
        return self._labelled(self.blocks_of(X, y, weight), None, None)

    def _learn(
        self, data: Dataset, combine: Callable[[ProximalSums], ProximalSums], fresh: bool
    ) -> Self:
        C, class_weight = _checked_C(self.C), check_class_weight(self.class_weight)
        choice, n_centres = kernel_of(self), check_whole("n_centres", self.n_centres, 1)
        seed = seed_of(self.random_state)
        with watched(self, self.verbose, data) as conclude, self._job() as job:
            if fresh:
                data, by_class = job.numeric(data), class_weight is not None
                features = _first_features(job, data, choice, n_centres, seed)
            else:
                data, by_class = job.counted(data), self._moments.by_class
                features = self._model.features
            moments = combine(summed(job, data, features, by_class))
            weights = moments.solve(C, class_weight)
            report = LinearReport.of(job, data, "proximal")
            conclude(report)
        if fresh:
            remember_features(self, data)
        self._sources: tuple[InputPath, ...] = tuple({*self._sources, *data.sources})
        self._moments: ProximalSums = moments
        self._model = LinearModel(features, weights)
        self.classes_, self.report_ = moments.labels, report
        return self

    def _decisions(self) -> Callable[[Matrix], Array]:
        if not isinstance(features := self._fitted.features, KernelValues):
            return super()._decisions()
        return partial(features.decisions, self._model.weights)

    def pack(self) -> dict[str, Any]:
        features, moments = self._model.features, self._moments
        own = {"sums": moments.sums, "grams": moments.grams, "by_class": moments.by_class}
        if isinstance(features, KernelValues):
            own |= {"kernel": features.kernel.pack(), "centres": features.centres}
        return super().pack() | own

    def unpack(self, stored: Stored) -> None:
        features: FeatureMap = Columns()
        if "kernel" in stored:
            shape = stored["centres"].shape[0], self.n_features_in_
            require(shape[0], "it has no centres")
            kernel = Kernel.unpack(*stored["kernel"])
            features = KernelValues(kernel, stored.matrix("centres", shape))
        self._unpack_model(stored, features.bound(self.n_features_in_))
        k, size, by_class = len(self.classes_), self.coef_.shape[1] + 1, bool(stored["by_class"])
        sums = stored.array("sums", (k, size))
        grams = stored.array("grams", (k if by_class else 1, size, size))
        self._moments = ProximalSums(self.classes_, sums, grams, by_class)


def _checked_C(C: Any) -> float:
    return check_real("C", C, "a positive, finite number")


def _first_features(
    job: Job, data: Dataset, choice: KernelChoice, n_centres: int, seed: int
) -> FeatureMap:
    if choice.kernel == "linear":
        return Columns().bound(data.n_features or 0)
    require_room(job.memory, min(n_centres, data.n_rows or 0), 1)
    return drawn_centres(job, data, choice, n_centres, seed)
