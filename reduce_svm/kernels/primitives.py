"""The tile and the weighted sum, on the points' device. Arguments and results are NumPy's."""

from reduce_svm.arrays import Array
from reduce_svm.kernels.device import device_of
from reduce_svm.kernels.space import Points
from reduce_svm.kernels.weights import SharedWeights

__all__ = ["SharedWeights", "kernel_sum", "kernel_sums", "tile"]


def tile(targets: Points, sources: Points, picks: Array | None = None) -> Array:
    """Kernel values of shape (picks, `targets.padded`). The padding holds finite numbers."""
    device = device_of(targets)
    return device.fetch(
        device.tile(targets, sources, picks if picks is None else device.put(picks))
    )


def kernel_sum(targets: Points, sources: Points, picks: Array, weights: Array) -> Array:
    """For each target, the sum over s of weights[s] * k(sources[picks[s]], target), in float64."""
    device = device_of(targets)
    return device.fetch(device.kernel_sum(targets, sources, device.put(picks), device.put(weights)))


def kernel_sums(targets: Points, sources: Points, weights: SharedWeights) -> Array:
    """Many weighted sums from one evaluation of each kernel value: shape (outputs, targets)."""
    device = device_of(targets)
    return device.fetch(device.kernel_sums(targets, sources, weights))
