"""The package's version and its public names, by which model files also find their classes."""

from importlib import import_module
from typing import Any

VERSION = "0.1.0"

# Each name's module is imported on first use, so that `--help` does not load Numba.
HOMES = {
    "CascadeSelection": "selection.cascade",
    "ClusterRecovery": "selection.cluster_recovery",
    "ConvexConcaveHull": "selection.hull",
    "Dataset": "readers",
    "FisherTreeFilter": "selection.fisher",
    "MEBClustering": "selection.meb",
    "MarginRecovery": "selection.margin_recovery",
    "MemoryLimitError": "pipeline.memory",
    "NeighborRecovery": "selection.neighbor_recovery",
    "PathSearchCV": "estimators.search",
    "Plan": "pipeline.plan",
    "RandomSelection": "selection.random",
    "Recovery": "selection.recovery",
    "Selector": "selection.selector",
    "TableEncoder": "estimators.encoder",
    "TreeDirectedSampling": "selection.tree_sampling",
    "TwoStageOneClassSVM": "estimators.one_class",
    "TwoStageSVC": "estimators.svc",
    "TwoStageSVR": "estimators.svr",
    "compare_selectors": "estimators.comparison",
    "evaluate": "persistence.evaluation",
    "export_libsvm": "persistence.libsvm_model",
    "load": "persistence.model_file",
    "read": "readers",
    "save": "persistence.model_file",
    "write_predictions": "persistence.predictions",
}
FAMILIES = ("linear", "machines", "sums")  # modules of further estimators


def public_object(name: str) -> Any:
    """What `reduce_svm.<name>` stands for."""
    if name in ("plots", "synthetic", *FAMILIES):
        return import_module(f"reduce_svm.{name}")
    if name not in HOMES:
        raise AttributeError(f"module 'reduce_svm' has no attribute {name!r}")
    return getattr(import_module(f"reduce_svm.{HOMES[name]}"), name)
