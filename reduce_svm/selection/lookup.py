"""The selector or recovery that a parameter stands for."""

from typing import Any

from reduce_svm.checks import refuse
from reduce_svm.selection.cascade import CascadeSelection
from reduce_svm.selection.chain import Chain
from reduce_svm.selection.cluster_recovery import ClusterRecovery
from reduce_svm.selection.fisher import FisherTreeFilter
from reduce_svm.selection.hull import ConvexConcaveHull
from reduce_svm.selection.margin_recovery import MarginRecovery
from reduce_svm.selection.meb import MEBClustering
from reduce_svm.selection.names import RECOVERIES, SELECTORS
from reduce_svm.selection.neighbor_recovery import NeighborRecovery
from reduce_svm.selection.random import RandomSelection
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector
from reduce_svm.selection.tree_sampling import TreeDirectedSampling

_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(RandomSelection, MEBClustering, ConvexConcaveHull, FisherTreeFilter),
        *(TreeDirectedSampling, CascadeSelection),
        *(MarginRecovery, ClusterRecovery, NeighborRecovery),
    )
}


def is_auto(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def selector_of(value: Any, by_class: bool) -> Selector:
    """Without `by_class`, the problem has no classes whose border a selector could look for."""
    if by_class and isinstance(value, list | tuple) and value and not any(map(is_auto, value)):
        return Chain([selector_of(link, by_class) for link in value])
    selector = _part("selector", value, Selector, SELECTORS)
    if not (by_class or type(selector) is RandomSelection):
        raise refuse("selector", value, "a RandomSelection for this kind of model")
    return selector


def recovery_of(value: Any, by_class: bool) -> Recovery:
    recovery = _part("recovery", value, Recovery, RECOVERIES)
    if not by_class and isinstance(recovery, ClusterRecovery | NeighborRecovery):
        raise refuse("recovery", value, "a MarginRecovery, or your own, for this kind of model")
    return recovery


def _part(name: str, value: Any, kind: type[Selector | Recovery], names: dict[str, str]) -> Any:
    """The first of the `names` is the usual one."""
    usual = next(iter(names))
    part = usual if is_auto(value) else value
    part = _CLASSES[names[part]]() if isinstance(part, str) and part in names else part
    if not isinstance(part, kind):
        choices = ", ".join(map(repr, ["auto", *names]))
        raise refuse(name, value, f"one of {choices}, or an object such as {names[usual]}()")
    part.check_parameters()
    return part
