"""Find splice sites in DNA with the weighted-degree map, whose features are never stored."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score

from reduce_svm.arrays import Array
from reduce_svm.linear import Hashed, LinearSVC, WeightedDegree, WeightedSpectrum

_CONSENSUS = np.frombuffer(b"TTTTTTTTCCTTTTNCAGGT", np.uint8)  # of an acceptor site; N is any
_FIDELITY = np.array([*[0.45] * 14, 0, 0.7, 1, 1, 0.4, 0.2])


def generated_windows(n_rows: int, length: int = 141, seed: int = 0) -> tuple[Array, Array]:
    """Random DNA with AG in the middle. In a tenth, its neighbours follow an acceptor site's."""
    rng = np.random.default_rng(seed)
    letters = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(n_rows, length), dtype="u1")]
    is_site = rng.random(n_rows) < 0.1
    chance = np.where(is_site[:, None], _FIDELITY, _FIDELITY == 1)
    middle = letters[:, length // 2 - 17 : length // 2 + 3]
    np.copyto(middle, _CONSENSUS, where=rng.random(middle.shape) < chance)
    return letters.view(f"S{length}").ravel(), is_site


def accuracies(strings: Array, labels: Array, order: int, bits: int) -> dict[str, float]:
    """In five-fold cross-validation. The spectrum ignores position, and shows what that costs."""
    alphabet = "".join(sorted(set().union(*strings.astype(str))))
    maps = {
        "weighted spectrum": WeightedSpectrum(order, alphabet),
        "weighted degree": WeightedDegree(order, alphabet),
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    models = {name: LinearSVC(features=Hashed(kmers, bits)) for name, kmers in maps.items()}
    return {
        name: cross_val_score(m, strings, labels, cv=folds).mean() for name, m in models.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="an .npz of strings X and labels y")
    parser.add_argument("--rows", type=int, default=5000, help="to generate, without a file")
    parser.add_argument("--order", type=int, default=8)
    parser.add_argument("--bits", type=int, default=20)
    options = parser.parse_args()
    if options.file:
        with np.load(options.file) as file:
            strings, labels = file["X"], file["y"]
    else:
        strings, labels = generated_windows(options.rows)
    for name, accuracy in accuracies(strings, labels, options.order, options.bits).items():
        print(f"{name}: {accuracy:.2%}")


if __name__ == "__main__":
    main()
