"""Declaring an estimator's parameters, and checks that all refuse a value in the same words."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import attrs
import numpy as np

Checked = TypeVar("Checked")
Estimator = TypeVar("Estimator")


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(attrs.field,))
def with_parameters(cls: type[Estimator]) -> type[Estimator]:
    """Write the `__init__` that scikit-learn wants, with a keyword for each annotated attribute.

    Not by `dataclass`, since Dask would then hash and copy a model without its fitted state.
    """
    return attrs.define(cls, slots=False, eq=False, repr=False, kw_only=True)


def refuse(name: str, value: Any, wanted: str) -> ValueError:
    return ValueError(f"The {name!r} parameter must be {wanted}. Got {value!r} instead.")


def first_few(values: Sequence[Any], most: int = 20) -> str:
    """For a message: the first `most` values, and how many more there are."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + more


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        raise refuse(name, value, f"one of {', '.join(map(repr, choices))}")
    return value


def check_real(name: str, value: Any, wanted: str = "a positive number", above: float = 0) -> float:
    if not (isinstance(value, Real) and above < float(value) < math.inf):
        raise refuse(name, value, wanted)
    return float(value)


def check_whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise refuse(name, value, f"a whole number from {least}")
    if int(value) > most:
        raise refuse(name, value, f"at most {most}")
    return int(value)


def check_not_negative(name: str, value: Any, wanted: str = "a number from 0") -> float:
    return check_real(name, value, wanted, above=-math.ulp(0))


def check_share(name: str, value: Any, may_be_all: bool = True) -> float:
    wanted = f"a number above 0 and {'at most' if may_be_all else 'below'} 1"
    share = check_real(name, value, wanted)
    if share > 1 or (share == 1 and not may_be_all):
        raise refuse(name, value, wanted)
    return share


def check_optional(
    check: Callable[..., Checked], name: str, value: Any, *arguments: Any
) -> Checked | None:
    return None if value is None else check(name, value, *arguments)


def seed_of(random_state: Any) -> int:
    """A fixed seed by default, so that a fit repeats, as `SVC`'s does."""
    if random_state is None:
        return 0
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state) % 2**63
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    raise refuse("random_state", random_state, "None, a whole number from 0 or a RandomState")
