"""Train on digits with the degree-2 map, without and with shifted, rotated and scaled copies."""

import argparse
import math
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from reduce_svm.arrays import Array
from reduce_svm.linear import Degree2, LinearSVC, VirtualImages


def digits(path: Path | None) -> list[Array]:
    """X, X_test, y and y_test, with pixels from 0 to 1."""
    if path is None:
        parts = train_test_split(*load_digits(return_X_y=True), test_size=0.5, shuffle=False)
    else:
        with np.load(path) as file:
            parts = [file[name] for name in ("X", "X_test", "y", "y_test")]
    low, high = np.float32(parts[0].min()), np.float32(parts[0].max())
    return [(X - low) / (high - low) for X in parts[:2]] + parts[2:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    wanted = "an .npz of square images, with X, y, X_test and y_test; else scikit-learn's digits"
    parser.add_argument("file", type=Path, nargs="?", help=wanted)
    parser.add_argument("--rows", type=int, help="train on only the first so many")
    options = parser.parse_args()
    X, X_test, y, y_test = digits(options.file)
    X, y, side = X[: options.rows], y[: options.rows], math.isqrt(X.shape[1])

    products = Degree2(gamma=1 / float(np.square(X).sum(axis=1).mean()))
    shift = int(side >= 16)  # in a smaller image, a whole pixel is too far
    virtual = VirtualImages((side, side), shift, [-10, 10], [0.9, 1.1], features=products)
    for name, features in {"the rows alone": products, "with virtual examples": virtual}.items():
        model = LinearSVC(C=10, features=features, tol=1e-2).fit(X, y)
        print(f"{name}: {model.score(X_test, y_test):.2%} in {model.report_.seconds:.1f} s")


if __name__ == "__main__":
    main()
