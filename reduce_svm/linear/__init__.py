"""Linear machines on streams, and feature maps that make them non-linear."""

from reduce_svm.linear.hashed import Hashed
from reduce_svm.linear.polynomial import Degree2
from reduce_svm.linear.proximal import ProximalSVC
from reduce_svm.linear.strings import Spectrum, WeightedDegree, WeightedSpectrum
from reduce_svm.linear.svc import LinearSVC
from reduce_svm.linear.virtual import VirtualExamples, VirtualImages

__all__ = [
    "Degree2",
    "Hashed",
    "LinearSVC",
    "ProximalSVC",
    "Spectrum",
    "VirtualExamples",
    "VirtualImages",
    "WeightedDegree",
    "WeightedSpectrum",
]
