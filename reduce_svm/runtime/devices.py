"""When a GPU is worth taking, and caches that belong to one device."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from reduce_svm.runtime.gpu import missing_gpu
from reduce_svm.runtime.threads import allow_device, allowed_device

Result = TypeVar("Result")

# In multiply-adds, as rows x other rows x (8 + stored values a row). Loading CuPy takes about a
# second, which smaller jobs would not win back.
FIT_WORTH_A_GPU = 5e11  # against all rows, of which a fit computes a small share
BLOCK_WORTH_A_GPU = 2e10  # against the support vectors


def where_it_pays(
    wanted: str, work: float, function: Callable[..., Result], *arguments: Any
) -> Result:
    """Evaluate a fitted model. Without a GPU even "cuda" takes the CPU, so that models travel."""
    worthwhile = wanted == "cuda" or (wanted == "auto" and work >= BLOCK_WORTH_A_GPU)
    device = "cuda" if worthwhile and not missing_gpu() else "cpu"
    if device == allowed_device():
        return function(*arguments)
    with allow_device(device):
        return function(*arguments)


class cached_per_device(Generic[Result]):
    """Like `cached_property`, with one value for each device that a task is allowed."""

    def __init__(self, make: Callable[[Any], Result]) -> None:
        self._make = make

    def __get__(self, instance: Any, _: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        key, values = f"{self._make.__name__} on {allowed_device()}", vars(instance)
        if key not in values:
            values[key] = self._make(instance)
        return values[key]
