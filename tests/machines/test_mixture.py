from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import reduce_svm as rs
from reduce_svm.dataset.block import Block
from reduce_svm.dataset.hashing import random_keys
from reduce_svm.machines import MixtureSVC
from reduce_svm.machines.mixture import experts
from reduce_svm.machines.mixture.gate import Gate
from reduce_svm.machines.mixture.parts import Dealt, Gated
from tests.samples import blobs, checkerboard, sparse_rows

RULES = ["gate", "vote", "mean", "least_squares", "likelihood"]


@pytest.fixture
def parts(monkeypatch):
    """The source rows of each expert that is trained, in order if n_jobs is 1."""
    seen, train = [], experts._train
    monkeypatch.setattr(experts, "_train", lambda *a: seen.append(a[-1].rows) or train(*a))
    return seen


def random_gate(X, n_experts):
    gate = Gate.untrained(X, 5, n_experts, 0)
    return replace(gate, output=np.random.default_rng(0).normal(size=gate.output.shape) / 3)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_the_gates_gradient_is_the_finite_difference(layout):
    rng = np.random.default_rng(0)
    X, margins, weight = layout(3 + blobs(20)[0]), rng.normal(size=(20, 3, 2)), rng.random(20)
    gate = random_gate(X, 3)

    def loss():
        return weight @ ((np.tanh((gate(X)[:, :, None] * margins).sum(axis=1)) - 1) ** 2).sum(1)

    slopes = gate.gradient(X, margins, weight)
    for layer, slope in zip((gate.hidden, gate.output), slopes, strict=True):
        for at in np.ndindex(layer.shape):
            layer[at] += 1e-6
            above = loss()
            layer[at] -= 2e-6
            assert (above - loss()) / 2e-6 == pytest.approx(slope[at], abs=1e-6)
            layer[at] += 1e-6


@pytest.mark.parametrize("combine", ["gate", "vote"])
def test_one_expert_is_svc(combine):
    X, y = blobs(200, classes=3)
    shared = {"C": 3, "tol": 1e-6, "class_weight": {1: 2}, "decision_function_shape": "ovo"}
    weight = 1 + np.arange(200) % 3
    ours = MixtureSVC(n_experts=1, combine=combine, **shared).fit(X, y, weight)
    svc = SVC(**shared).fit(X, y, weight)
    assert_allclose(ours.decision_function(X), svc.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("combine", RULES[1:])
def test_a_consensus_is_its_formula_on_svcs_of_the_parts(combine, parts):
    (X, y), new = blobs(450, classes=3), blobs(50, seed=1)[0]
    weight = 1 + np.arange(450) % 2
    shared = {"gamma": 0.3, "tol": 1e-7, "decision_function_shape": "ovo"}
    model = MixtureSVC(n_experts=3, combine=combine, n_jobs=1, **shared).fit(X, y, weight)
    assert_array_equal(np.sort(np.concatenate(parts)), np.arange(450))
    assert all(np.bincount(y[rows]).tolist() == [50] * 3 for rows in parts)
    assert all(np.isin(model.support_[model.support_expert_ == m], parts[m]).all() for m in (0, 2))
    svcs = [SVC(**shared).fit(X[rows], y[rows], weight[rows]) for rows in parts]
    known, values = (np.stack([svc.decision_function(Z) for svc in svcs], 1) for Z in (X, new))
    own = np.stack([np.isin(np.arange(450), rows) for rows in parts], 1)
    for pair, (a, b) in enumerate(combinations(range(3), 2)):
        rows, s = np.isin(y, (a, b)), values[:, :, pair]
        S, sign, w = known[rows, :, pair], np.where(y[rows] == a, 1, -1), weight[rows]
        w = w / w.mean()
        if combine == "least_squares":
            S = np.where(own[rows], (S * ~own[rows]).sum(1, keepdims=True) / 2, S)
            ridge = 1e-6 * len(S) * np.eye(3)
            expected = s @ np.linalg.solve(S.T * w @ S + ridge, S.T * w @ sign)
        elif combine == "likelihood":
            p = (w @ (~own[rows] & (S * sign[:, None] > 0)) + 1) / (w @ ~own[rows] + 2)
            expected = np.sign(s) @ np.log(p / (1 - p))
        else:
            expected = (np.sign(s) if combine == "vote" else s).mean(axis=1)
        assert_allclose(model.decision_function(new)[:, pair], expected, atol=1e-3)


def test_a_tied_vote_goes_to_the_mean():
    X, y = blobs()
    vote, mean = (MixtureSVC(n_experts=2, combine=c).fit(X, y) for c in ("vote", "mean"))
    assert (np.abs(vote.decision_function(X)) < 0.1).any()
    assert_array_equal(vote.predict(X), mean.predict(X))


def test_closing_keys_replay_the_capped_reassignment():
    X, y = blobs(500)
    block, gate = Block(X, y, rows=np.arange(500)), random_gate(X, 7)
    expected, room = np.empty(500, int), np.full(7, 72)
    for row in np.argsort(random_keys(3, block.rows)):
        expected[row] = np.where(room > 0, gate(X[[row]])[0], -np.inf).argmax()
        room[expected[row]] -= 1
    assert_array_equal(Gated.of(gate, block, np.ones(500), 72, 3)(block), expected)


def test_parts_made_from_a_sample_are_nearly_even():
    X, y = blobs(40_000)
    block = Block(X, y, rows=np.arange(40_000))
    sample = block.take(slice(None, None, 8))
    gated = Gated.of(random_gate(X, 4), sample, np.full(5000, 8), 10_000, 3)
    for assign in (gated, Dealt.of(sample, 4, 3)):
        assert_allclose(np.bincount(assign(block)), 10_000, rtol=0.1)


def test_the_gate_makes_weak_experts_specialise(parts):
    (X, y), test = checkerboard(3000), checkerboard(3000, seed=1)
    shared = {"gamma": 2, "n_experts": 8, "n_jobs": 1}
    model = MixtureSVC(**shared).fit(X, y)
    rounds = model.report_.held_out
    assert list(rounds)[:3] == ["rows", "round 1", "round 2"] and not model.report_.exact
    for first in range(0, len(parts), 8):
        rows = np.concatenate(parts[first : first + 8])
        assert len(rows) == len(set(rows)) == 3000 - rounds["rows"]
        assert max(map(len, parts[first : first + 8])) <= np.ceil(len(rows) / 8) + 1
    held = np.setdiff1d(np.arange(3000), rows)
    best = max(list(rounds.values())[1:])
    assert model.score(X[held], y[held]) == pytest.approx(best, abs=0.005)
    assert model.score(*test) > MixtureSVC(combine="mean", **shared).fit(X, y).score(*test) + 0.15


@pytest.mark.parametrize("combine", RULES[1:])
def test_experts_that_lack_a_class_do_not_outvote_it(combine):
    X, y = blobs(600, spread=0.3)
    X[:2], X[2:4], y[:4] = X[:2] / 9 + 5, X[2:4] / 9 - 5, [2, 2, 3, 3]
    model = MixtureSVC(C=100, n_experts=7, combine=combine).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_a_part_with_one_class_is_a_constant_expert():
    X, y = blobs(40, spread=0.2)
    y = np.where(np.arange(40) == y.argmax(), 1, 0)
    model = MixtureSVC(n_experts=3, max_rounds=1).fit(X, y)
    assert_array_equal(model.intercept_[1:], [[-1], [-1]])
    assert not model.support_expert_.any()


def test_a_million_sparse_columns_stay_sparse():
    X, y = sparse_rows(600, d=30, density=0.3)
    wide = sp.csr_array((X.data, X.indices * 30_000, X.indptr), (600, 10**6))
    model = MixtureSVC(C=10, gamma=0.2, n_experts=2, max_rounds=1, memory_limit="300MB", n_jobs=1)
    assert model.fit(wide, y).score(wide, y) > 0.9


def test_a_low_limit_means_more_passes_and_the_same_model():
    data, X = rs.synthetic.line(200_000), rs.synthetic.arrays(rs.synthetic.line(500, 1))[0]
    model = MixtureSVC(C=10, gamma=0.004, n_experts=16, combine="mean", n_jobs=1)
    expected = model.fit(data).decision_function(X)
    assert model.report_.n_passes == 2
    model.set_params(memory_limit="175MB").fit(data)
    assert model.report_.n_passes > 2
    assert_allclose(model.decision_function(X), expected, atol=1e-2)
    with pytest.raises(rs.MemoryLimitError, match=r"100,000 rows.*raise n_experts"):
        model.set_params(n_experts=2).fit(data)


@pytest.mark.parametrize(
    "parameters",
    [{"n_experts": 0}, {"n_experts": 401}, {"combine": "max"}, {"n_hidden": 0}, {"max_rounds": 0}],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        MixtureSVC(**parameters).fit(*blobs())


def test_a_stall_is_a_warning_and_ends_the_rounds(monkeypatch):
    train = experts._train
    monkeypatch.setattr(experts, "_train", lambda *arguments: (train(*arguments)[0], True))
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = MixtureSVC(n_experts=2).fit(*blobs(200))
    assert list(model.report_.held_out) == ["rows", "round 1"]
