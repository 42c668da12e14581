"""Checks of an estimator's parameters, made before any data is read."""

import math
import os
from numbers import Integral, Real
from typing import Any

import numpy as np
from dask.utils import parse_bytes

from reduce_svm.kernels.kernel import KERNEL_NAMES
from reduce_svm.selection.chain import Chain
from reduce_svm.selection.margin_recovery import MarginRecovery
from reduce_svm.selection.random import RandomSelection
from reduce_svm.selection.recovery import Recovery
from reduce_svm.selection.selector import Selector, seed_of
from reduce_svm.training.settings import Settings


def _refuse(name: str, value: Any, wanted: str) -> ValueError:
    return ValueError(f"The {name!r} parameter must be {wanted}. Got {value!r} instead.")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not (isinstance(value, str | bool | np.bool_) and value in choices):
        raise _refuse(name, value, f"one of {', '.join(map(repr, choices))}")
    return value


def _real(name: str, value: Any, wanted: str = "a positive number", above: float = 0) -> float:
    if not (isinstance(value, Real) and above < float(value) < math.inf):
        raise _refuse(name, value, wanted)
    return float(value)


def _whole(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise _refuse(name, value, f"a whole number from {least}")
    return int(value)


def _gamma(value: Any) -> float | str:
    if isinstance(value, str) and value in ("scale", "auto"):
        return value
    return _real("gamma", value, "'scale', 'auto' or a number from 0", above=-math.ulp(0))


def _bytes(value: Any) -> int:
    wanted = "a number of bytes, or text such as '2GB'"
    try:
        return int(_real("memory_limit", parse_bytes(value), wanted, above=1))
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise _refuse("memory_limit", value, wanted) from None


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _refuse(name, value, "a path")
    return os.fspath(value)


def _part(name: str, value: Any, kind: type, default: Any) -> Any:
    if not (value is None or isinstance(value, kind)):
        raise _refuse(name, value, f"an object such as {default!r}")
    return default if value is None else value


def _selector(value: Any) -> Selector:
    if isinstance(value, list | tuple) and value and None not in value:
        return Chain([_selector(link) for link in value])
    return _part("selector", value, Selector, RandomSelection())


def check_jobs(n_jobs: Any) -> int | None:
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
        raise _refuse("n_jobs", n_jobs, "None, or a whole number other than 0")
    return n_jobs if n_jobs is None else int(n_jobs)


def check_device(device: Any) -> str:
    return check_choice("device", device, ("auto", "cpu", "cuda"))


def settings_of(estimator: Any) -> Settings:
    e = estimator
    if not (e.class_weight is None or isinstance(e.class_weight, dict)):
        check_choice("class_weight", e.class_weight, ("balanced",))
    selector = _selector(e.selector)
    random_state = selector.random_state if e.random_state is None else e.random_state
    settings = Settings(
        C=_real("C", e.C, "a positive, finite number"),
        kernel=check_choice("kernel", e.kernel, KERNEL_NAMES),
        gamma=_gamma(e.gamma),
        degree=_whole("degree", e.degree, 0),
        coef0=_real("coef0", e.coef0, "a finite number", above=-math.inf),
        tol=_real("tol", e.tol),
        class_weight=e.class_weight,
        selector=selector,
        recovery=_part("recovery", e.recovery, Recovery, MarginRecovery()),
        finish=check_choice("finish", e.finish, ("auto", "exact", "budget", "none")),
        max_support=None if e.max_support is None else _whole("max_support", e.max_support, 2),
        memory_limit=None if e.memory_limit is None else _bytes(e.memory_limit),
        max_time=None if e.max_time is None else _real("max_time", e.max_time),
        checkpoint=None if e.checkpoint is None else _path("checkpoint", e.checkpoint),
        seed=seed_of(random_state),
        seed_was_drawn=not isinstance(random_state, Integral | None),
        n_jobs=check_jobs(e.n_jobs),
        device=check_device(e.device),
        calibrate=bool(check_choice("calibrate", e.calibrate, (False, True))),
    )
    settings.selector.sample_size(1)
    settings.recovery.check_parameters()
    return settings
