"""Other kernel classifiers: nu, the sphere machines and the mixture of experts."""

from reduce_svm.machines.mixture.estimator import MixtureSVC
from reduce_svm.machines.nu import NuSVC
from reduce_svm.machines.sphere.estimator import SphereSVC

__all__ = ["MixtureSVC", "NuSVC", "SphereSVC"]
