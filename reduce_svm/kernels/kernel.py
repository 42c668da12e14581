"""The kernel functions: LIBSVM's, as it defines them, and Epanechnikov's."""

import math
from dataclasses import dataclass
from typing import Any, Self

from reduce_svm.archive import require
from reduce_svm.kernels import loops
from reduce_svm.kernels.user import UserKernel, columns_at

KERNEL_NAMES = ("rbf", "linear", "poly", "sigmoid")
_FORMS = {
    "rbf": loops.GAUSSIAN,
    "linear": loops.POLYNOMIAL,
    "poly": loops.POLYNOMIAL,
    "sigmoid": loops.SIGMOID,
    "epanechnikov": loops.EPANECHNIKOV,
    "closeness": loops.CLOSENESS,
    "given": -1,  # which never reaches the loops
}


@dataclass(frozen=True)
class Kernel:
    """A kernel with numeric parameters. "closeness" is minus the squared distance."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    user: UserKernel | None = None

    @classmethod
    def of(cls, given: UserKernel) -> Self:
        return cls("given", 0.0, user=given)

    def pack(self) -> list[Any]:
        if self.user:
            raise TypeError("A callable kernel cannot be saved: a model file holds no code.")
        return [self.name, self.gamma, self.degree, self.coef0]

    @classmethod
    def unpack(cls, name: str, gamma: float, degree: int, coef0: float) -> Self:
        numbers = 0 <= gamma < math.inf and 0 <= degree < 2**31 and math.isfinite(coef0)
        require(name in KERNEL_NAMES and numbers, "its kernel is unknown")
        return cls(name, float(gamma), int(degree), float(coef0))

    @property
    def uses_distance(self) -> bool:
        return self.decays or self.name == "closeness"

    @property
    def decays(self) -> bool:
        return self.name == "rbf" or self.compact

    @property
    def compact(self) -> bool:
        """Whether it is zero from a scaled distance of 1."""
        return self.name == "epanechnikov"

    @property
    def definite(self) -> bool:
        """Whether the dual is convex, so that a KKT point is the optimum."""
        if self.user:
            return self.user.definite
        return self.name != "sigmoid" and not (self.name == "poly" and self.coef0 < 0)

    @property
    def scale(self) -> float:
        """The factor on the features that takes gamma out of the inner loops."""
        if self.name in ("linear", "given"):
            return 1.0
        return math.sqrt(self.gamma * (math.log2(math.e) if self.name == "rbf" else 1))

    @property
    def formula(self) -> tuple[int, int, float]:
        """(form, degree, coef0) for the compiled loops."""
        degree, coef0 = (1, 0) if self.name == "linear" else (self.degree, self.coef0)
        return _FORMS[self.name], int(degree), float(coef0)

    def log10_ceiling(self, squared_norm: float) -> float:
        """The magnitude that a value can reach on rows of at most this scaled squared norm."""
        form, degree, coef0 = self.formula
        if not math.isfinite(squared_norm):
            return math.inf
        if form != loops.POLYNOMIAL:
            return 0.0
        return degree * math.log10(max(squared_norm + abs(coef0), 1e-300))


PRECOMPUTED = Kernel("precomputed", 0.0, user=UserKernel(columns_at))  # of a fitted model


def overflow_error(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The {kernel.name} kernel's values overflow on this data. Scale the features, for "
        "example with StandardScaler, or lower gamma or the degree."
    )
