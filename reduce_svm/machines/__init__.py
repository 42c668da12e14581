"""Other kernel classifiers: nu, the sphere machines and the mixture of experts."""

from reduce_svm.machines.nu import NuSVC

__all__ = ["NuSVC"]
