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


def run(arguments: Namespace) -> None:
    svc = _estimator(section(arguments, "parameters.") | {"n_jobs": arguments.n_jobs})
    settings_of(svc)  # refuses bad parameters before a cluster starts
    if arguments.output == "-":
        raise ValueError("A model cannot be written to standard output. Give -o a file's name.")
    check_output(arguments)
    data = require_labels(reduce_svm.read(arguments.data, **section(arguments, "read.")))
    columns = note_columns(arguments, data)
    model = _with_encoder(svc, data, section(arguments, "encoder."))
    with working(arguments):
        reduce_svm.save(model.fit(data), arguments.output, columns=columns)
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
