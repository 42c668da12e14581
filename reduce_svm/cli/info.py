"""`reduce-svm info`"""

from argparse import Namespace
from typing import Any

from reduce_svm.cli.output import print_json
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.model_file import read_model_file
from reduce_svm.persistence.scaling import steps_of

_ITEMS_SHOWN = 25


def run(arguments: Namespace) -> None:
    saved = read_model_file(arguments.model)
    *earlier, last = steps = steps_of(saved.model)
    report = getattr(last, "report_", None)
    facts = {
        "model": " ".join(repr(last).split()),
        "preprocessing": [repr(step) for step in earlier],
        "gamma": getattr(last, "gamma_", None),
        "classes": _listed(last, "classes_"),
        "n_support": _listed(last, "n_support_"),
        "n_features": steps[0].n_features_in_,
        "feature_names": _listed(steps[0], "feature_names_in_"),
        "target": saved.columns.get("target"),
        "format_version": saved.version,
        "written_by": saved.written_by,
    }
    if arguments.json:
        print_json(
            facts | {"parameters": last.get_params(False), "report": report and report.to_dict()}
        )
        return
    for name, value in facts.items():
        if isinstance(value, list):
            more = ", ..." if len(value) > _ITEMS_SHOWN else ""
            value = ", ".join(map(str, value[:_ITEMS_SHOWN])) + more
        if value not in (None, ""):
            print(f"{name:<16}{printable(value)}")
    if report:
        print("", *map(printable, repr(report).splitlines()), sep="\n")


def _listed(step: Any, name: str) -> list[Any] | None:
    return getattr(step, name).tolist() if hasattr(step, name) else None
