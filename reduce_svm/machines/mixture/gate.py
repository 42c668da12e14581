"""The gate: a network with one hidden layer that weighs the experts, row by row."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from reduce_svm.archive import require
from reduce_svm.arrays import Array, Matrix, has_idle_columns, take_columns, take_rows
from reduce_svm.runtime.blas import serial_blas
from reduce_svm.runtime.threads import check_stop
from reduce_svm.stored import Stored

MOST_INPUTS = 2048
_BATCH, _EPOCHS, _MOST_STEPS = 256, 30, 1000
_RATE, _BETA1, _BETA2 = 0.01, 0.9, 0.999  # Adam's


@dataclass(frozen=True)
class Gate:
    """w(x) = [tanh([z, 1] @ hidden), 1] @ output, where z = (x[columns] - centre) * scale.

    One scale serves all columns, so that the gate sees the distances that the kernel sees.
    """

    columns: Array
    centre: Array
    scale: float
    hidden: Array
    output: Array

    @classmethod
    def untrained(cls, X: Matrix, n_units: int, n_experts: int, seed: int) -> Self:
        """A gate that takes the experts' mean. It reads the columns that are most often filled."""
        used = np.union1d(X.indices, 0) if has_idle_columns(X) else np.arange(X.shape[1])
        filled = ((X if len(used) == X.shape[1] else take_columns(X, used)) != 0).sum(axis=0)
        columns = np.sort(used[np.argsort(-filled, kind="stable")[:MOST_INPUTS]])
        X = take_columns(X, columns).astype(np.float64)
        centre = X.mean(axis=0)
        variance = (X * X).mean(axis=0) - centre**2 if sp.issparse(X) else X.var(axis=0)
        spread = math.sqrt(max(0, variance.mean()))
        hidden = np.random.default_rng(seed).normal(size=(len(columns) + 1, n_units))
        hidden[:-1] /= math.sqrt(len(columns))
        output = np.zeros((n_units + 1, n_experts))
        output[-1] = 1 / n_experts
        return cls(columns, centre, 1 / spread if 0 < spread < np.inf else 1.0, hidden, output)

    @serial_blas()
    def __call__(self, X: Matrix) -> Array:
        """Each expert's weight for each row of `X` (n, d): shape (n, experts)."""
        return self._units(self._inputs(X)) @ self.output[:-1] + self.output[-1]

    def combine(self, X: Matrix, values: Array) -> Array:
        """From the experts' values of shape (experts, pairs, n) to (pairs, n)."""
        return np.tanh(np.einsum("nm,mpn->pn", self(X), values))

    def _inputs(self, X: Matrix) -> Matrix:
        return X if X.shape[1] == len(self.columns) else take_columns(X, self.columns)

    def _units(self, inputs: Matrix) -> Array:
        # The centre goes into the bias, which leaves sparse rows sparse.
        weights = self.scale * self.hidden[:-1]
        sums = inputs @ weights
        sums += self.hidden[-1] - self.centre @ weights
        return np.tanh(sums, out=sums)

    def gradient(self, inputs: Matrix, margins: Array, weight: Array) -> tuple[Array, Array]:
        """The gradient of the weighted sum of (y f - 1)^2, by `hidden` and by `output`.

        `margins` holds each expert's y s(x) in each of the row's pairs: shape (n, experts, k - 1).
        """
        units = self._units(inputs)
        shares = units @ self.output[:-1] + self.output[-1]
        f = np.tanh(np.einsum("nm,nmp->np", shares, margins))
        by_share = np.einsum("np,nmp->nm", 2 * weight[:, None] * (f - 1) * (1 - f * f), margins)
        by_unit = (by_share @ self.output[:-1].T) * (1 - units * units)
        by_bias = by_unit.sum(axis=0)
        by_input = self.scale * (inputs.T @ by_unit - np.outer(self.centre, by_bias))
        return np.vstack([by_input, by_bias]), np.vstack([units.T @ by_share, by_share.sum(axis=0)])

    @serial_blas()
    def trained(self, X: Matrix, margins: Array, weight: Array, seed: int) -> Self:
        """Adam from this gate, on batches that are drawn by weight."""
        gate = replace(self, hidden=self.hidden.copy(), output=self.output.copy())
        inputs, layers = self._inputs(X), (gate.hidden, gate.output)
        n_steps = min(_MOST_STEPS, _EPOCHS * math.ceil(len(weight) / _BATCH))
        rng, even = np.random.default_rng(seed), np.full(_BATCH, 1 / _BATCH)
        batches = rng.choice(len(weight), (n_steps, _BATCH), p=weight / weight.sum())
        moments = [np.zeros((2, *layer.shape)) for layer in layers]
        # The experts mostly agree, so a step in every share moves their sum by as many steps.
        rates = _RATE, _RATE / math.sqrt(margins.shape[1])
        for step, rows in enumerate(batches, 1):
            check_stop()
            slopes = gate.gradient(take_rows(inputs, rows), margins[rows], even)
            unbiased = math.sqrt(1 - _BETA2**step) / (1 - _BETA1**step)
            pace = unbiased * (1 - (step - 1) / n_steps)
            for layer, slope, (mean, square), rate in zip(
                layers, slopes, moments, rates, strict=True
            ):
                mean += (1 - _BETA1) * (slope - mean)
                square += (1 - _BETA2) * (slope * slope - square)
                layer -= rate * pace * mean / (np.sqrt(square) + 1e-8)
        return gate

    def pack(self) -> dict[str, Any]:
        return {"gate": vars(self)}

    @classmethod
    def unpack(cls, stored: Stored, n_experts: int, width: int) -> Self:
        d, n_units = len(stored["columns"]), len(stored["output"]) - 1
        columns = stored.array("columns", (d,), "i")
        require(((columns >= 0) & (columns < width)).all(), "its gate reads a missing column")
        return cls(
            columns,
            stored.array("centre", (d,)),
            stored.number("scale", 0),
            stored.array("hidden", (d + 1, n_units)),
            stored.array("output", (n_units + 1, n_experts)),
        )
