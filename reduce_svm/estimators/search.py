"""Choosing C and gamma by cross-validation, with each solution as the start of the next."""

import inspect
import time
import warnings
from collections.abc import Callable
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from attrs import field
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from reduce_svm.checks import check_choice, with_parameters
from reduce_svm.dataset.inputs import as_dataset, is_lazy
from reduce_svm.dataset.tables import as_array, as_pandas, collected
from reduce_svm.estimators.parameters import check_jobs
from reduce_svm.estimators.paths import (
    Result,
    Scoring,
    SearchFold,
    SearchRows,
    candidate_name,
    walk_paths,
)
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.estimators.user_kernel import is_user_kernel
from reduce_svm.events import Planned, SearchProgress, emit, muted, start_stage
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.settling import copied
from reduce_svm.monitor.watch import watched
from reduce_svm.pipeline.survey import scale_gamma
from reduce_svm.sampling.splitting import splittable

_DEFAULT_C = (0.1, 1.0, 10.0, 100.0)
_DEFAULT_GAMMA_FACTORS = (0.25, 1.0, 4.0, 16.0)  # times the value of "scale"


def _best_has(name: str) -> Callable[["PathSearchCV"], bool]:
    return lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), name)


@with_parameters
class PathSearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A grid search over C and gamma, with `GridSearchCV`'s results in less time.

    For each fold and gamma, C rises and each fit starts from the last. These paths run side by
    side, on the active Dask client or on local threads.

    Parameters
    ----------
    estimator : TwoStageSVC, or a Pipeline that ends in one
        The earlier steps are fitted inside each fold.
    C : sequence of float, optional
        By default 0.1, 1, 10 and 100.
    gamma : sequence of float or str, optional
        By default the value of "scale" times 1/4, 1, 4 and 16. A linear kernel has none.
    cv : int or splitter, default=5
        As in `GridSearchCV`. Lazy input takes only a number, of random folds by class.
    scoring : str or callable, optional
        By default accuracy. With lazy input, a callable gets (model, dataset, None).
    refit : bool or callable, default=True
        Fit the best candidate to all rows. A callable picks its index from `cv_results_`.
    n_jobs : int, optional
        Local threads; all cores by default.

    Attributes
    ----------
    cv_results_, best_index_, best_params_, best_score_, best_estimator_, n_splits_, refit_time_
        As in `GridSearchCV`.
    """

    estimator: Any = field(kw_only=False)
    C: Any = None
    gamma: Any = None
    cv: Any = 5
    scoring: Any = None
    refit: bool | Callable[[dict[str, Any]], int] = True
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        steps, prefix, svc = _parts_of(self.estimator)
        scorer = self._scorer(svc, is_lazy(X))
        if not callable(self.refit):
            check_choice("refit", self.refit, (True, False))
        Cs = _values(svc, "C", _DEFAULT_C if self.C is None else self.C)
        gammas = [svc.gamma] if self.gamma is None else _values(svc, "gamma", self.gamma)
        last_step = prefix.removesuffix("__") if callable(self.scoring) else ""
        with watched(self, svc.verbose, X):
            emit(Planned(("folds", "search")))
            finished = start_stage("folds")
            rows, folds = self._folds(X, y, sample_weight, groups)
            if self.gamma is None and svc.kernel != "linear":
                with muted():
                    gammas = _default_gammas(steps, rows)
            finished(n_rows := rows.X.n_rows if is_lazy(rows.X) else len(rows.y))

            weighted = rows.weight is not None and _takes_weights(scorer)
            scoring, finished = Scoring(scorer, weighted, last_step), start_stage("search", n_rows)
            with open_engine(check_jobs(self.n_jobs)) as engine:
                table = walk_paths(engine, steps, svc, scoring, rows, folds, Cs, gammas)

            for name in ("best_estimator_", "best_score_", "refit_time_"):  # of an earlier fit
                self.__dict__.pop(name, None)
            self.scorer_ = scorer
            candidates = [{f"{prefix}C": C, f"{prefix}gamma": g} for C, g in product(Cs, gammas)]
            self._record(candidates, table)
            # Ties, and a callable `refit`, may have decided otherwise than the running tally.
            chosen = candidate_name(*self.best_params_.values())
            score, n_fits = table[0, self.best_index_].mean(), table[0].size
            emit(SearchProgress(n_fits, n_fits, chosen, float(score), len(folds)))
            finished(n_rows)

        if self.refit:
            start, best = time.monotonic(), clone(self.estimator).set_params(**self.best_params_)
            weights = {} if rows.weight is None else {f"{prefix}sample_weight": rows.weight}
            self.best_estimator_ = best.fit(rows.X, rows.y, **weights)
            self.refit_time_ = time.monotonic() - start
        return self

    def _scorer(self, svc: TwoStageSVC, lazy: bool) -> Callable[..., float]:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one metric. For several, use GridSearchCV.")
        if lazy and not (self.scoring in (None, "accuracy") or callable(self.scoring)):
            raise ValueError("With lazy input, scoring must be 'accuracy' or a callable.")
        return check_scoring(svc, None if self.scoring == "accuracy" else self.scoring)

    def _folds(
        self, X: Any, y: Any, weight: Any, groups: Any
    ) -> tuple[SearchRows, list[SearchFold]]:
        if not is_lazy(X):
            if y is None:
                raise ValueError("PathSearchCV requires y to be passed, but the target y is None.")
            # X keeps its library, which the pipeline's steps may count on.
            y, weight = y if hasattr(y, "iloc") else as_array(y), as_pandas(weight)
            X, y, weight = indexable(collected(X), y, weight)
            splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
            if not splits:
                raise ValueError("cv gave no folds. A generator of them serves only one fit.")
            return SearchRows(X, y, weight), [
                SearchFold(i, *split) for i, split in enumerate(splits)
            ]
        k = 5 if self.cv is None else self.cv
        if not isinstance(k, Integral) or int(k) < 2 or groups is not None:
            raise ValueError("With lazy input, cv must be a number of folds from 2, and no groups.")
        data = copied(as_dataset(X, y, weight))
        if not data.labelled:
            raise ValueError("A search needs labels: pass y, or name them with read(target=).")
        return SearchRows(data), [
            SearchFold(i, *pair) for i, pair in enumerate(splittable(data).folds(int(k)))
        ]

    def _record(self, candidates: list[dict[str, Any]], table: Any) -> None:
        results: dict[str, Any] = {"params": candidates}
        for name in candidates[0]:
            values = [candidate[name] for candidate in candidates]
            kind = object if any(isinstance(value, str) for value in values) else None
            results[f"param_{name}"] = np.ma.array(values, kind, mask=False)
        for name, values in zip(Result._fields, table, strict=True):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(1), values.std(1)
        results |= {f"split{i}_test_score": scores for i, scores in enumerate(table[0].T)}
        means = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
        results["rank_test_score"] = rankdata(-means, "min").astype(np.int32)
        self.cv_results_, self.n_splits_, self.multimetric_ = results, table.shape[2], False
        if callable(self.refit):
            self.best_index_ = self.refit(results)
        else:
            self.best_index_ = int(means.argmax())
            self.best_score_ = float(results["mean_test_score"][self.best_index_])
        self.best_params_ = candidates[self.best_index_]

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError("This search has no model, which needs a fit with refit=True.")
        return self.best_estimator_

    @property
    def classes_(self) -> Any:
        return self._best.classes_

    @property
    def n_features_in_(self) -> int:
        return self._best.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self._best.feature_names_in_

    def predict(self, X: Any) -> Any:
        return self._best.predict(X)

    def decision_function(self, X: Any) -> Any:
        return self._best.decision_function(X)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        return self._best.predict_proba(X)

    @available_if(_best_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Any:
        return self._best.predict_log_proba(X)

    def score(self, X: Any, y: Any = None, **weights: Any) -> float:
        """By `scoring`."""
        best = self._best
        return self.scorer_(best, X, y, **weights)


def _parts_of(estimator: Any) -> tuple[Any, str, TwoStageSVC]:
    """The preprocessing if any, the prefix of the classifier's parameters, and the classifier."""
    name, svc = estimator.steps[-1] if isinstance(estimator, Pipeline) else ("", estimator)
    if not isinstance(svc, TwoStageSVC):
        raise TypeError("The estimator must be a TwoStageSVC, or a Pipeline that ends in one.")
    if is_user_kernel(svc.kernel):
        raise ValueError("For a callable or precomputed kernel, use GridSearchCV.")
    return estimator[:-1] if name and len(estimator) > 1 else None, name and f"{name}__", svc


def _default_gammas(steps: Any, rows: SearchRows) -> list[float]:
    features = rows.X if steps is None else clone(steps).fit_transform(rows.X, rows.y)
    scale = scale_gamma(as_dataset(features, rows.y))
    return [float(f"{scale * factor:.3g}") for factor in _DEFAULT_GAMMA_FACTORS]


def _takes_weights(scorer: Callable[..., float]) -> bool:
    """Warns if not, as `GridSearchCV` does."""
    metric = getattr(scorer, "_score_func", scorer)  # make_scorer's wrapper accepts anything
    parameters = inspect.signature(metric).parameters.values()
    if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        return True
    warnings.warn("scoring takes no sample_weight, so the scores are unweighted.", stacklevel=3)
    return False


def _values(svc: TwoStageSVC, name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{name} must be a list of the values to try. Got {values!r} instead.")
    for value in values:
        clone(svc).set_params(**{name: value}).settings()
    return list(values)
