"""Checks of an estimator's parameters, made before any data is read."""

import math
import os
from numbers import Integral
from typing import Any

from dask.utils import parse_bytes

from reduce_svm.checks import (
    check_choice,
    check_not_negative,
    check_optional,
    check_real,
    check_whole,
    refuse,
    seed_of,
)
from reduce_svm.kernels.kernel import KERNEL_NAMES
from reduce_svm.pipeline.settings import KernelChoice, Settings
from reduce_svm.pipeline.tasks import Task
from reduce_svm.selection.lookup import is_auto, recovery_of, selector_of
from reduce_svm.urls import local_path


def check_gamma(value: Any) -> float | str:
    if isinstance(value, str) and value in ("scale", "auto"):
        return value
    return check_not_negative("gamma", value, "'scale', 'auto' or a number from 0")


def check_memory_limit(value: Any) -> int | None:
    if value is None:
        return None
    wanted = "a number of bytes, or text such as '2GB'"
    try:
        return int(check_real("memory_limit", parse_bytes(value), wanted, above=1))
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise refuse("memory_limit", value, wanted) from None


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise refuse(name, value, "a path")
    local_path(value)
    return os.fspath(value)


def check_jobs(n_jobs: Any) -> int | None:
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
        raise refuse("n_jobs", n_jobs, "None, or a whole number other than 0")
    return n_jobs if n_jobs is None else int(n_jobs)


def check_device(device: Any) -> str:
    return check_choice("device", device, ("auto", "cpu", "cuda"))


def check_class_weight(value: Any) -> Any:
    if value is None or isinstance(value, dict):
        return value
    return check_choice("class_weight", value, ("balanced",))


def kernel_of(estimator: Any, user: bool = False) -> KernelChoice:
    """A `user` kernel is checked with its data."""
    return KernelChoice(
        "user" if user else check_choice("kernel", estimator.kernel, KERNEL_NAMES),
        check_gamma(estimator.gamma),
        check_whole("degree", estimator.degree, 0),
        check_real("coef0", estimator.coef0, "a finite number", above=-math.inf),
    )


def settings_of(estimator: Any, task: Task, user: bool = False) -> Settings:
    """With `user`, the kernel is the user's function or matrix."""
    e = estimator
    check_choice("warm_start", e.warm_start, (False, True))
    by_class = task.has_classes and not user
    selector = selector_of(e.selector, by_class)
    random_state = selector.random_state if e.random_state is None else e.random_state
    names_stages = not (is_auto(e.selector) and is_auto(e.recovery) and e.max_time is None)
    return Settings(
        C=check_real("C", e.C, "a positive, finite number"),
        **kernel_of(e, user)._asdict(),
        tol=check_real("tol", e.tol),
        class_weight=check_class_weight(e.class_weight),
        selector=selector,
        recovery=recovery_of(e.recovery, by_class),
        finish=check_choice("finish", e.finish, ("auto", "exact", "budget", "none")),
        max_support=check_optional(check_whole, "max_support", e.max_support, 2),
        memory_limit=check_memory_limit(e.memory_limit),
        max_time=check_optional(check_real, "max_time", e.max_time),
        checkpoint=check_optional(_path, "checkpoint", e.checkpoint),
        seed=seed_of(random_state),
        seed_was_drawn=not isinstance(random_state, Integral | None),
        n_jobs=check_jobs(e.n_jobs),
        device=check_device(e.device),
        calibrate=bool(check_choice("calibrate", e.calibrate, (False, True))),
        solver=check_choice("solver", e.solver, ("smo", "isda")),
        staged=names_stages or e.finish in ("budget", "none"),
        task=task,
    )
