"""What a device supplies. Points belong to the device that their task was allowed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from reduce_svm.arrays import Array
from reduce_svm.kernels import cpu
from reduce_svm.kernels.cuda import primitives as cuda
from reduce_svm.kernels.space import Points
from reduce_svm.kernels.weights import SharedWeights


class Device(Protocol):
    """All arrays are the device's own. NumPy's functions pass those on to CuPy by themselves."""

    TILE_VALUES: int  # a good size for a tile that is reduced at once

    def put(self, array: Array) -> Array:
        """The array on this device; itself if it is there."""

    def fetch(self, array: Array) -> Array:
        """The array on the host; itself if it is there."""

    def arange(self, count: int) -> Array: ...

    def own_stream(self) -> AbstractContextManager[Any]:
        """A context in which this thread's work does not queue behind that of other threads."""

    def in_parts(self, count: int, step: int, work: Callable[[slice], None]) -> None:
        """Call `work` on slices of `step` items, or of fewer if the device runs out of memory."""

    def tile(self, targets: Points, sources: Points, picks: Array | None = None) -> Array: ...

    def kernel_sum(
        self, targets: Points, sources: Points, picks: Array, weights: Array
    ) -> Array: ...

    def kernel_sums(self, targets: Points, sources: Points, weights: SharedWeights) -> Array: ...


def device_of(points: Points) -> Device:
    if points.space.on_gpu:
        return cuda
    return cpu
