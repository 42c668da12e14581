"""Exact kernel SVMs on large data: select, train, recover, prove."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that the command line can answer `--help` without loading Numba.
_HOMES = {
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
__all__ = [*_HOMES, *FAMILIES, "synthetic"]  # without `plots`, which needs matplotlib

if TYPE_CHECKING:
    from reduce_svm import linear as linear
    from reduce_svm import machines as machines
    from reduce_svm import plots as plots
    from reduce_svm import sums as sums
    from reduce_svm import synthetic as synthetic
    from reduce_svm.estimators.comparison import compare_selectors as compare_selectors
    from reduce_svm.estimators.encoder import TableEncoder as TableEncoder
    from reduce_svm.estimators.one_class import TwoStageOneClassSVM as TwoStageOneClassSVM
    from reduce_svm.estimators.search import PathSearchCV as PathSearchCV
    from reduce_svm.estimators.svc import TwoStageSVC as TwoStageSVC
    from reduce_svm.estimators.svr import TwoStageSVR as TwoStageSVR
    from reduce_svm.persistence.evaluation import evaluate as evaluate
    from reduce_svm.persistence.libsvm_model import export_libsvm as export_libsvm
    from reduce_svm.persistence.model_file import load as load
    from reduce_svm.persistence.model_file import save as save
    from reduce_svm.persistence.predictions import write_predictions as write_predictions
    from reduce_svm.pipeline.memory import MemoryLimitError as MemoryLimitError
    from reduce_svm.pipeline.plan import Plan as Plan
    from reduce_svm.readers import Dataset as Dataset
    from reduce_svm.readers import read as read
    from reduce_svm.selection.cascade import CascadeSelection as CascadeSelection
    from reduce_svm.selection.cluster_recovery import ClusterRecovery as ClusterRecovery
    from reduce_svm.selection.fisher import FisherTreeFilter as FisherTreeFilter
    from reduce_svm.selection.hull import ConvexConcaveHull as ConvexConcaveHull
    from reduce_svm.selection.margin_recovery import MarginRecovery as MarginRecovery
    from reduce_svm.selection.meb import MEBClustering as MEBClustering
    from reduce_svm.selection.neighbor_recovery import NeighborRecovery as NeighborRecovery
    from reduce_svm.selection.random import RandomSelection as RandomSelection
    from reduce_svm.selection.recovery import Recovery as Recovery
    from reduce_svm.selection.selector import Selector as Selector
    from reduce_svm.selection.tree_sampling import TreeDirectedSampling as TreeDirectedSampling


def __getattr__(name: str) -> Any:
    if name in ("plots", "synthetic", *FAMILIES):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
