"""The built-in kernels. docs/extending.md says how to add one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix, squared_norms
from reduce_svm.kernels import loops

_LOG2_E = math.log2(math.e)


class Family(NamedTuple):
    """What the package knows of the kernels of one name."""

    form: int  # the formula in the compiled loops
    scale: Callable[[float], float]  # gamma -> the factor on the features that takes its place
    definite: bool = False  # whether the dual is convex, so that a KKT point is the optimum
    # bits -> the scaled squared distance beyond which values are below 2^-bits, if they decay
    reach: Callable[[float], float] | None = None
    # Whether it has a finite slope in the squared distance, which may then come from dot products.
    smooth: bool = False
    for_svms: bool = True


FAMILIES = {
    "rbf": Family(
        loops.GAUSSIAN,
        lambda gamma: math.sqrt(gamma * _LOG2_E),
        definite=True,
        reach=lambda bits: bits,
        smooth=True,
    ),
    "linear": Family(loops.POLYNOMIAL, lambda _: 1.0, definite=True),
    "poly": Family(loops.POLYNOMIAL, math.sqrt, definite=True),
    "sigmoid": Family(loops.SIGMOID, math.sqrt),
    "epanechnikov": Family(
        loops.EPANECHNIKOV, math.sqrt, reach=lambda _: 1.0, smooth=True, for_svms=False
    ),
    "closeness": Family(loops.CLOSENESS, math.sqrt, smooth=True, for_svms=False),
}
KERNEL_NAMES = tuple(name for name, family in FAMILIES.items() if family.for_svms)


@dataclass(frozen=True)
class Kernel:
    """One of the `FAMILIES`, with its parameters. "closeness" is minus the squared distance."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    built_in: ClassVar[bool] = True  # so that compiled code, on either device, can evaluate it

    def pack(self) -> list[Any]:
        return [self.name, self.gamma, self.degree, self.coef0]

    @classmethod
    def unpack(cls, name: str, gamma: float, degree: int, coef0: float) -> Self:
        numbers = 0 <= gamma < math.inf and 0 <= degree < 2**31 and math.isfinite(coef0)
        require(name in KERNEL_NAMES and numbers, "its kernel is unknown")
        return cls(name, float(gamma), int(degree), float(coef0))

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def uses_distance(self) -> bool:
        return self.family.form <= loops.CLOSENESS

    @property
    def decays(self) -> bool:
        return self.family.reach is not None

    @property
    def compact(self) -> bool:
        """Whether it is exactly zero beyond some distance."""
        return self.reach(math.inf) < math.inf

    @property
    def definite(self) -> bool:
        return self.family.definite and not (self.name == "poly" and self.coef0 < 0)

    @property
    def scale(self) -> float:
        return self.family.scale(self.gamma)

    @property
    def formula(self) -> loops.Formula:
        degree, coef0 = (1, 0) if self.name == "linear" else (self.degree, self.coef0)
        return loops.Formula(self.family.form, int(degree), float(coef0))

    def reach(self, bits: float) -> float:
        return self.family.reach(bits) if self.family.reach else math.inf

    def factor_of(self, further: Matrix) -> Array:
        """Shape (n,): how the values of rows change by `further` columns, which centres lack."""
        if not self.uses_distance:
            return np.ones(further.shape[0])
        if self.name != "rbf":
            raise ValueError(f"The {self.name} kernel takes no more features than it was fit on.")
        return np.exp(-self.gamma * squared_norms(further))

    def log10_ceiling(self, squared_norm: float) -> float:
        """log10 of the largest value on rows of at most this scaled squared norm."""
        form, degree, coef0 = self.formula
        if not math.isfinite(squared_norm):
            return math.inf
        if form != loops.POLYNOMIAL:
            return 0.0
        return degree * math.log10(max(squared_norm + abs(coef0), 1e-300))


def overflow_error(kernel: Kernel) -> ValueError:
    return ValueError(
        f"The {kernel.name} kernel's values overflow on this data. Scale the features, for "
        "example with StandardScaler, or lower gamma or the degree."
    )
