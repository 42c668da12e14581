"""Each strategy is logged when chosen, and only saves time."""

import logging

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import reduce_svm as rs
from reduce_svm.solver import strategies
from tests.oracles import assert_proved
from tests.samples import blobs

CASES = {
    "small_pairs": (lambda: blobs(400, classes=12), {}),
    "merged_copies": (lambda: [np.concatenate([part, part]) for part in blobs(100)], {}),
    "sample_start": (lambda: blobs(2000), {}),
    "growing_set": (lambda: blobs(700), {}),
    "one_tile": (lambda: blobs(1300), {"solver": "isda"}),
    "cached_rows": (lambda: blobs(1500, d=100), {"solver": "isda"}),
    "shrinking": (lambda: blobs(4000), {}),
    "dropping": (lambda: blobs(4000), {}),
    "neighbour_sets": (lambda: blobs(3100), {"gamma": 10, "C": 10}),
    "newton_steps": (lambda: load_breast_cancer(return_X_y=True), {"kernel": "linear", "C": 0.1}),
    "float64_polishing": (lambda: blobs(700), {"tol": 1e-6}),
}


@pytest.mark.parametrize("rule", strategies.RULES)
def test_a_fit_is_exact_with_and_without(rule, caplog, monkeypatch):
    make, parameters = CASES[rule]
    (X, y), said = make(), f"Solver: {rule.replace('_', ' ')}, on"
    if rule == "sample_start":
        monkeypatch.setattr(strategies, "_LARGEST_COLD", 1000)
    caplog.set_level(logging.DEBUG, "reduce_svm")
    for allowed in (True, False):
        assert_proved(rs.TwoStageSVC(**parameters, device="cpu").fit(X, y), X, y)
        assert (said in caplog.text) == allowed
        monkeypatch.setattr(strategies, rule, lambda *_: False)
        caplog.clear()
