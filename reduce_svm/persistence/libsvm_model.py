"""A model in LIBSVM's text format, for `svm-predict` and the libraries that read it."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.archive import FilePath, replacing
from reduce_svm.arrays import Array
from reduce_svm.dataset.sources import refuse_overwriting
from reduce_svm.estimators.probabilities import refuse_calibrated
from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.estimators.user_kernel import refuse_user_kernel
from reduce_svm.persistence.scaling import inputs_of, steps_of

_KERNEL_TYPES = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}
_LABELS_SHOWN = 25


def export_libsvm(model: Any, path: FilePath) -> None:
    """Write a fitted `TwoStageSVC` so that `svm-predict` gives its predictions.

    Features are numbered from 1, or as in the LIBSVM text that it was trained on. LIBSVM's labels
    are 32-bit integers, so any others become their positions in `classes_`, with a warning.

    Raises
    ------
    ValueError
        If the format would lose a part of the model, or `path` is a file that it came from.
    """
    *earlier, svc = steps_of(model)
    if not isinstance(svc, TwoStageSVC):
        raise TypeError(f"Only a TwoStageSVC can be exported, and this is a {type(svc).__name__}.")
    refuse_user_kernel(svc._model, "A LIBSVM model")
    if svc._model.kernel.name not in _KERNEL_TYPES:
        raise ValueError(f"LIBSVM has no {svc._model.kernel.name} kernel. Use save() instead.")
    refuse_calibrated(svc.calibrated(), "A LIBSVM model")
    if earlier:
        names = " and ".join(type(step).__name__ for step in earlier)
        raise ValueError(
            f"A LIBSVM model cannot hold this model's {names}, and would predict wrongly without. "
            "Train on numbers that are already scaled (with --no-encode on the command line), or "
            "in Python export model[-1] and give svm-predict the rows of model[:-1].transform(X)."
        )
    if svc.break_ties and len(svc.classes_) > 2:
        raise ValueError(
            "LIBSVM gives a tied vote to the first class, and this model does not. Train without "
            "break_ties, or use to_sklearn() in Python."
        )
    refuse_overwriting(path, inputs_of(model))
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in _lines(svc))


def _lines(svc: TwoStageSVC) -> Iterator[str]:
    model, kernel = svc._model, svc._model.kernel
    yield "svm_type c_svc"
    yield f"kernel_type {_KERNEL_TYPES[kernel.name]}"
    yield from (f"degree {kernel.degree}", f"gamma {kernel.gamma}", f"coef0 {kernel.coef0}")
    yield from (f"nr_class {model.n_classes}", f"total_sv {len(model.coef)}")
    yield f"rho {_spaced(-model.bias)}"
    yield f"label {_spaced(_labels(svc.classes_))}"
    yield from (f"nr_sv {_spaced(svc.n_support_)}", "SV")
    X, base = sp.csr_array(model.support.X), 1 if svc._index_base is None else svc._index_base
    for coef, start, stop in zip(model.coef, X.indptr, X.indptr[1:], strict=False):
        entries = zip(X.indices[start:stop].tolist(), X.data[start:stop].tolist(), strict=True)
        yield " ".join([_spaced(coef), *(f"{index + base}:{value}" for index, value in entries)])


def _labels(classes: Array) -> Array:
    if classes.dtype.kind in "biuf" and np.abs(classes.astype(float)).max() < 2**31:
        return classes.astype(np.int32)
    pairs = ", ".join(f"{i} is {c!r}" for i, c in enumerate(classes[:_LABELS_SHOWN].tolist()))
    warnings.warn(
        f"LIBSVM's labels are integers, so the classes are numbered: {pairs}.", stacklevel=2
    )
    return np.arange(len(classes))


def _spaced(numbers: Array) -> str:
    return " ".join(map(str, numbers.tolist()))
