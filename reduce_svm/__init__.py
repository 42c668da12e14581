"""Exact kernel SVMs on large data: select, train, recover, prove."""

from typing import TYPE_CHECKING, Any

from reduce_svm.public import FAMILIES, HOMES, VERSION, public_object

__version__ = VERSION
__all__ = [*HOMES, *FAMILIES, "synthetic"]  # without `plots`, which needs matplotlib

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
    return public_object(name)


def __dir__() -> list[str]:
    return __all__
