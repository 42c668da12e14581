"""The feature maps and the objective, written out slowly and plainly."""

import itertools

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import PolynomialFeatures


def degree2(X, gamma=1.0, coef0=1.0):
    X = X.toarray() if sp.issparse(X) else X
    products = PolynomialFeatures(2).fit(X)
    degree, square = products.powers_.sum(axis=1), products.powers_.max(axis=1) != 1
    scale = np.sqrt(gamma**degree * coef0 ** (2 - degree) * np.where(square, 1, 2))
    return products.transform(X.astype(float)) * scale


def order_weights(order):
    return {k: 2 * (order - k + 1) / (order * (order + 1)) for k in range(1, order + 1)}


def kmers(strings, weights, by_position=False, normalize=True, alphabet="ACGT"):
    positions = range(len(strings[0]) if by_position else 1)
    names = [
        (p, "".join(reversed(word)))
        for k in weights
        for p in positions
        for word in itertools.product(alphabet, repeat=k)
    ]
    column = {name: number for number, name in enumerate(names)}
    out = np.zeros((len(strings), len(names)))
    for row, string in enumerate(strings):
        for k, weight in weights.items():
            for p in range(len(string) - k + 1):
                out[row, column[p * by_position, string[p : p + k]]] += weight**0.5
    norms = np.linalg.norm(out, axis=1, keepdims=True)
    return out / np.where(norms > 0, norms, 1) if normalize else out


def _splitmix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def hashing_matrix(n_features, bits, seed):
    """Saved models depend on this very hash."""
    out, salt = np.zeros((n_features, 2**bits)), _splitmix(2**64 - 1 - seed)
    for feature in range(n_features):
        code = _splitmix((feature + salt) % 2**64)
        out[feature, code % 2**bits] = -1 if code >> 63 else 1
    return out


def written_out(features, X, copies=1):
    """A map's features, by adding each example to a vector of zeros."""
    count = (X.shape[0] if sp.issparse(X) else len(X)) * copies
    out = np.zeros((count, features.dimension(X)))
    for amounts, row in zip(np.eye(count), out, strict=True):
        features.add(X, amounts, row)
    return out


def objective(model, X, y, weight=1.0):
    """Summed over the classes' problems, for a model without class weights."""
    signs = np.where(y[:, None] == model.classes_, 1, -1)[:, -len(model.coef_) :]
    shortfall = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    loss = (weight * (shortfall ** (1 if model.loss == "hinge" else 2)).sum(axis=1)).sum()
    bias = np.sum((model.intercept_ / model.intercept_scaling) ** 2)
    return model.C * loss + (np.sum(model.coef_**2) + bias) / 2


def blobs(n=300, d=6, k=2, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    return rng.normal(size=(n, d)) + 1.5 * rng.normal(size=(k, d))[y] / d**0.5, y


def dna(n=120, length=12, seed=0):
    """Class 1 has GT in the middle."""
    letters = np.random.default_rng(seed).choice(list("ACGT"), (n, length))
    y = np.arange(n) % 2
    letters[y == 1, length // 2 : length // 2 + 2] = list("GT")
    return ["".join(row) for row in letters], y
