"""`reduce-svm train`"""

from argparse import Namespace
from typing import Any

from sklearn.pipeline import make_pipeline

import reduce_svm
from reduce_svm.cli.arguments import section
from reduce_svm.cli.files import check_output, note_columns, require_labels
from reduce_svm.cli.place import working
from reduce_svm.dataset.dataset import Dataset
from reduce_svm.estimators.parameters import settings_of
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.scaling import steps_of


def run(arguments: Namespace) -> None:
    parameters = section(arguments, "parameters.") | {"n_jobs": arguments.n_jobs}
    tune = parameters.pop("tune", False)
    svc = _estimator(parameters)
    settings_of(svc)  # refuses bad parameters before a cluster starts
    if arguments.output == "-":
        raise ValueError("A model cannot be written to standard output. Give -o a file's name.")
    check_output(arguments)
    data = require_labels(reduce_svm.read(arguments.data, **section(arguments, "read.")))
    columns = note_columns(arguments, data)
    model = _with_encoder(svc, data, section(arguments, "encoder."))
    if tune:
        fixed: dict[str, Any] = {
            name: [parameters[name]] for name in ("C", "gamma") if name in parameters
        }
        model = reduce_svm.PathSearchCV(model, **fixed, n_jobs=svc.n_jobs)
    with working(arguments):
        reduce_svm.save(model.fit(data), arguments.output, columns=columns)
    svc = steps_of(model)[-1]
    if tune:
        best = f"C={svc.C:g} and gamma={svc.gamma_:g}, with an accuracy of {model.best_score_:.2%}"
        print(f"Of {len(model.cv_results_['params'])} candidates, cross-validation chose {best}.")
    print(f"{svc.report_}\nSaved the model as {printable(arguments.output)}.")


def _with_encoder(svc: Any, data: Dataset, options: dict[str, Any]) -> Any:
    if options.pop("encode", data.table):
        return make_pipeline(reduce_svm.TableEncoder(**options, n_jobs=svc.n_jobs), svc)
    if options:
        raise ValueError("--max-categories has no effect without --encode.")
    return svc


def _estimator(parameters: dict[str, Any]) -> Any:
    if "selector" in parameters:
        chain = [_part(*selector) for selector in parameters["selector"]]
        parameters["selector"] = chain if len(chain) > 1 else chain[0]
    if "recovery" in parameters:
        parameters["recovery"] = _part(*parameters["recovery"])
    return reduce_svm.TwoStageSVC(**parameters)


def _part(name: str, parameters: dict[str, Any]) -> Any:
    return getattr(reduce_svm, name)().set_params(**{str(k): v for k, v in parameters.items()})
