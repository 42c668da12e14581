"""`reduce-svm train`"""

from argparse import Namespace
from operator import attrgetter
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils import get_tags

import reduce_svm
from reduce_svm.archive import check_writable
from reduce_svm.cli.arguments import flags, section
from reduce_svm.cli.columns import note_columns, require_labels
from reduce_svm.cli.place import working
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.dataset.sources import refuse_overwriting
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.scaling import steps_of


def run(arguments: Namespace) -> None:
    parameters = section(arguments, "parameters.") | {"n_jobs": arguments.n_jobs}
    tune = parameters.pop("tune", False)
    estimator = _estimator(arguments.kind, parameters, tune)
    if arguments.output == "-":
        raise ValueError("A model cannot be written to standard output. Give -o a file's name.")
    check_writable(arguments.output)
    data = reduce_svm.read(arguments.data, **section(arguments, "read."))
    refuse_overwriting(arguments.output, data.sources)  # now, rather than after the fit
    if get_tags(estimator).target_tags.required:
        require_labels(data)
    columns = note_columns(arguments, data, is_classifier(estimator))
    model = _with_encoder(estimator, data, section(arguments, "encoder."))
    if tune:
        fixed: dict[str, Any] = {
            name: [parameters[name]] for name in ("C", "gamma") if name in parameters
        }
        model = reduce_svm.PathSearchCV(model, **fixed, n_jobs=estimator.n_jobs)
    with working(arguments):
        reduce_svm.save(model.fit(data), arguments.output, columns=columns)
    estimator = steps_of(model)[-1]
    if tune:
        best = f"C={estimator.C:g} and gamma={estimator.gamma_:g}"
        best += f", with an accuracy of {model.best_score_:.2%}"
        print(f"Of {len(model.cv_results_['params'])} candidates, cross-validation chose {best}.")
    print(f"{estimator.report_}\nSaved the model as {printable(arguments.output)}.")


def _with_encoder(estimator: Any, data: Dataset, options: dict[str, Any]) -> Any:
    if options.pop("encode", data.table):
        from sklearn.pipeline import make_pipeline

        shared = {"memory_limit": estimator.memory_limit, "n_jobs": estimator.n_jobs}
        return make_pipeline(reduce_svm.TableEncoder(**options, **shared), estimator)
    if options:
        raise ValueError("--max-categories has no effect without --encode.")
    return estimator


def _estimator(name: str, parameters: dict[str, Any], tune: bool) -> Any:
    estimator = attrgetter(name)(reduce_svm)()
    unknown = [flags()[option] for option in parameters if option not in estimator.get_params()]
    if tune and name != "TwoStageSVC":
        unknown.append("--tune")
    if unknown:
        raise ValueError(f"A {type(estimator).__name__} takes no {' and no '.join(unknown)}.")
    if "selector" in parameters:
        chain = [_part(*selector) for selector in parameters["selector"]]
        parameters["selector"] = chain if len(chain) > 1 else chain[0]
    if "recovery" in parameters:
        parameters["recovery"] = _part(*parameters["recovery"])
    estimator.set_params(**parameters).settings()  # refuses bad ones before a cluster starts
    return estimator


def _part(name: str, parameters: dict[str, Any]) -> Any:
    return getattr(reduce_svm, name)().set_params(**{str(k): v for k, v in parameters.items()})
