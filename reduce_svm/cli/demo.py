"""`reduce-svm demo`"""

from argparse import Namespace
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from reduce_svm.estimators.svc import TwoStageSVC
from reduce_svm.monitor.terminal import show_progress
from reduce_svm.selection.random import RandomSelection

_PACKAGE = Path(__file__).parents[1]
_DATA = "data/shuttle.npz"  # inside the installed package, and beside it in a checkout


def run(arguments: Namespace) -> None:
    root = _PACKAGE if (_PACKAGE / _DATA).exists() else _PACKAGE.parent
    with np.load(root / _DATA) as data:
        X, y, X_test, y_test = (data[name] for name in ("X", "y", "X_test", "y_test"))
    print(f"Statlog (Shuttle): {len(X):,} rows, {X.shape[1]} features, {len(set(y))} classes.")
    print("The first run after installing also compiles the solver.\n", flush=True)
    # With a selector named, the stages run although this set is small enough for a single solve.
    model = make_pipeline(StandardScaler(), TwoStageSVC(C=10, selector=RandomSelection()))
    with show_progress(keep=False):
        accuracy = model.fit(X, y).score(X_test, y_test)
    print(f"{model[-1].report_}\nTest accuracy: {accuracy:.2%} on {len(X_test):,} rows.")
