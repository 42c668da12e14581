"""The fit that nu, the sphere machines and the mixture share."""

import warnings
from typing import Any, Protocol, Self

from sklearn.exceptions import ConvergenceWarning

from reduce_svm.checks import check_real, with_parameters
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.features import remember_features
from reduce_svm.estimators.pairwise import PairwiseClassifier
from reduce_svm.estimators.parameters import check_class_weight, kernel_of
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.job import Job
from reduce_svm.pipeline.route.device import choose_device
from reduce_svm.pipeline.run import Outcome
from reduce_svm.sampling.classes import Classes
from reduce_svm.sampling.survey import SamplePlan
from reduce_svm.solver.pool import Problem


class Trainer(Protocol):
    """A machine's own parameters, checked."""

    @property
    def tol(self) -> float: ...

    def sample_plan(self, job: Job, data: Dataset) -> SamplePlan: ...

    def train(self, job: Job, classes: Classes, problem: Problem) -> Outcome: ...


@with_parameters
class Machine(PairwiseClassifier):
    """The parameters that all machines have. A subclass checks its own into a `Trainer`."""

    C = 1.0  # for a machine without that parameter
    kernel: str = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    memory_limit: int | str | None = None
    device: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False

    def _trainer(self) -> Trainer:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on an array, sparse matrix, table, Dask collection or `Dataset`."""
        C, kernel = check_real("C", self.C, "a positive, finite number"), kernel_of(self)
        class_weight, trainer = check_class_weight(self.class_weight), self._trainer()
        self._check_decision_parameters()
        data = self._labelled(X, y, sample_weight)
        with watched(self, self.verbose, data) as conclude, self._job() as job:
            data = job.numeric(data)
            found = job.survey(data, trainer.sample_plan(job, data))
            classes = Classes.of(data, found, class_weight)
            choose_device(job.engine, self.device, int(classes.counts.sum()), classes.sample.X)
            problem = Problem(kernel.resolved(found), C, trainer.tol, len(classes.labels))
            outcome = trainer.train(job, classes, problem)
            report = outcome.report(job, data, trainer.tol)
            conclude(report)
        remember_features(self, data)
        self.classes_, self.class_weight_ = classes.labels, classes.weight
        self._model, self.report_ = outcome.model, report
        if outcome.trouble:
            warnings.warn(report.verdict, ConvergenceWarning, stacklevel=2)
        return self
