"""Small seeded data sets."""

import numpy as np
import scipy.sparse as sp


def blobs(n=400, d=4, classes=2, spread=1.0, seed=0):
    """Overlapping Gaussians, with every class present and the rows shuffled."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, d))
    centres *= 1.5 / np.linalg.norm(centres - centres.mean(axis=0), axis=1).mean()
    y = rng.permutation(np.arange(n) % classes)
    return centres[y] - centres.mean(axis=0) + spread * rng.normal(size=(n, d)), y


def checkerboard(n, noise=0.0, seed=0):
    """Three by three squares on the unit square; a share `noise` of the labels is flipped."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, ((3 * X).astype(int).sum(axis=1) + (rng.random(n) < noise)) % 2


def sparse_rows(n=400, d=300, classes=2, density=0.03, seed=0):
    """CSR rows labelled by a linear rule. The first row is empty."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) * (rng.random((n, d)) < density)
    X[0] = 0
    return sp.csr_array(X), (X @ rng.normal(size=(d, classes))).argmax(axis=1)


def with_int64_indices(X):
    X = sp.csr_array(X, copy=True)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def waves(n, noise=0.2, seed=0):
    """A regression on three features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 3 + noise * rng.uniform(-1.7, 1.7, n)
