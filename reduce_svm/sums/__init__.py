"""The weighted kernel sum, and the methods that rest on such sums alone."""

from reduce_svm.sums.density import KernelDensity
from reduce_svm.sums.process import GaussianProcessRegressor
from reduce_svm.sums.ranker import WMWRanker
from reduce_svm.sums.summation import kernel_sum

__all__ = ["GaussianProcessRegressor", "KernelDensity", "WMWRanker", "kernel_sum"]
