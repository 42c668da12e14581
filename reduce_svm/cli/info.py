"""`reduce-svm info`"""

from argparse import Namespace

from reduce_svm.cli.output import print_json
from reduce_svm.monitor.text import printable
from reduce_svm.persistence.model_file import read_model_file
from reduce_svm.persistence.scaling import steps_of

_ITEMS_SHOWN = 25


def run(arguments: Namespace) -> None:
    saved = read_model_file(arguments.model)
    *earlier, svc = steps = steps_of(saved.model)
    names = getattr(steps[0], "feature_names_in_", None)
    facts = {
        "model": " ".join(repr(svc).split()),
        "preprocessing": [repr(step) for step in earlier],
        "gamma": svc.gamma_,
        "classes": svc.classes_.tolist(),
        "n_support": svc.n_support_.tolist(),
        "n_features": steps[0].n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "target": saved.columns.get("target"),
        "format_version": saved.version,
        "written_by": saved.written_by,
    }
    if arguments.json:
        print_json(facts | {"parameters": svc.get_params(False), "report": svc.report_.to_dict()})
        return
    for name, value in facts.items():
        if isinstance(value, list):
            value = ", ".join(
                map(str, value[:_ITEMS_SHOWN] + ["..."] * (len(value) > _ITEMS_SHOWN))
            )
        if value not in (None, ""):
            print(f"{name:<16}{printable(value)}")
    print("", *map(printable, repr(svc.report_).splitlines()), sep="\n")
