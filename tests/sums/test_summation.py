import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

import reduce_svm as rs
from reduce_svm.kernels.kernel import Kernel
from reduce_svm.kernels.space import Space
from reduce_svm.sums import kernel_sum
from tests.oracles import kernel_matrix
from tests.samples import blobs, sparse_rows

SOURCES, TARGETS = blobs(333)[0], blobs(71, seed=1)[0]
WEIGHTS = np.random.default_rng(0).normal(size=(333, 3))
EXACT = kernel_matrix(TARGETS, SOURCES, "rbf")


@settings(max_examples=40)
@given(
    st.sampled_from(["rbf", "epanechnikov", "linear", "poly", "sigmoid"]),
    st.tuples(st.integers(1, 150), st.integers(1, 150), st.sampled_from([1, 5, 70])),
    st.sampled_from([(), (1,), (4,)]),
    st.booleans(),
)
def test_equals_the_dense_product(kernel, sizes, columns, precise):
    (n, m, d), rng = sizes, np.random.default_rng(sizes)
    A, B, weights = rng.normal(size=(n, d)), rng.normal(size=(m, d)), rng.normal(size=(m, *columns))
    sums = kernel_sum(A, B, weights, kernel=kernel, gamma=0.4 / d, coef0=0.5, precise=precise)
    exact = kernel_matrix(A, B, kernel, 0.4 / d, 3, 0.5) @ weights
    assert sums.shape == exact.shape
    error = (1e-12 if precise else 1e-5) * max(1, np.abs(exact).max())
    np.testing.assert_allclose(sums, exact, rtol=0, atol=error)


@pytest.mark.parametrize("kernel", ["rbf", "epanechnikov"])
def test_skipping_far_sources_loses_nothing(kernel):
    A, B = 1e6 + blobs(500, d=2)[0], 1e6 + blobs(1500, d=2, seed=1)[0]
    assert Space.suited_to(Kernel(kernel, 50), B).local
    exact = kernel_matrix(A, B, kernel, 50).sum(axis=1)
    np.testing.assert_allclose(kernel_sum(A, B, kernel=kernel, gamma=50), exact, atol=1e-11)


@pytest.mark.parametrize(
    ("kernel", "streamed"),
    [("rbf", "streamed"), ("rbf", "held"), ("epanechnikov", "held"), ("linear", "held")],
    indirect=["streamed"],
)
def test_sparse_rows_meet_either_kind(kernel, streamed):
    A, B = sparse_rows(20, 100, seed=1)[0], sparse_rows(333, 100)[0]
    exact = kernel_matrix(A, B, kernel, 0.2) @ WEIGHTS
    for pair in [(A, B), (A.toarray(), B), (A, B.toarray())]:
        sums = kernel_sum(*pair, sp.csr_array(WEIGHTS), kernel=kernel, gamma=0.2)
        np.testing.assert_allclose(sums, exact, atol=1e-11)


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS[:, 0]], ids=["several", "one"])
def test_lazy_input_in_unequal_chunks(weights, streamed):
    sources, targets = da.from_array(SOURCES, (100, 3)), da.from_array(TARGETS, (20, 4))
    for paired in (weights, da.from_array(weights, 77 if weights.ndim == 1 else (77, 2))):
        np.testing.assert_allclose(kernel_sum(TARGETS, sources, paired), EXACT @ weights)
    sums = kernel_sum(targets, SOURCES, weights)
    assert isinstance(sums, da.Array)
    np.testing.assert_allclose(sums.compute(), EXACT @ weights)


def test_on_workers(client, streamed):
    sources, targets = da.from_array(SOURCES, (100, 4)).persist(), da.from_array(TARGETS, (40, 4))
    np.testing.assert_allclose(kernel_sum(targets, sources, WEIGHTS).compute(), EXACT @ WEIGHTS)


def test_tables_are_matched_by_name(streamed, tmp_path):
    table, targets = (pd.DataFrame(X, columns=list("abcd")) for X in (SOURCES, TARGETS))
    table.assign(q=WEIGHTS[:, 0]).to_csv(tmp_path / "sources.csv", index=False)
    sums = kernel_sum(
        dd.from_pandas(targets[list("dcba")], 2), rs.read(tmp_path / "sources.csv", weight="q")
    )
    np.testing.assert_allclose(sums.compute(), EXACT @ WEIGHTS[:, 0], atol=1e-5)
    sums = kernel_sum(targets, dd.from_pandas(table, 3), dd.from_pandas(pd.DataFrame(WEIGHTS), 2))
    np.testing.assert_allclose(sums, EXACT @ WEIGHTS)


def test_libsvm_targets_may_be_narrower_but_not_wider(streamed, tmp_path):
    for name, X in {"sources": SOURCES[:, :3], "narrow": TARGETS[:, :2], "wide": TARGETS}.items():
        dump_svmlight_file(X, np.ones(len(X)), str(tmp_path / f"{name}.svm"), zero_based=False)
    sources, narrow, wide = (rs.read(tmp_path / f"{n}.svm") for n in ("sources", "narrow", "wide"))
    exact = kernel_matrix(TARGETS[:, :3] * [1, 1, 0], SOURCES[:, :3], "rbf").sum(axis=1)
    np.testing.assert_allclose(kernel_sum(narrow, sources).compute(), exact, rtol=1e-5)
    with pytest.raises(ValueError, match="has 4 features, and the sources have 3"):
        kernel_sum(wide, sources).compute()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": "closeness"}, "'kernel'"),
        ({"gamma": -1}, "'gamma'"),
        ({"precise": "yes"}, "'precise'"),
        ({"device": "tpu"}, "'device'"),
        ({"weights": WEIGHTS[1:]}, r"333 rows, and weights has the shape \(332,\)"),
        ({"weights": WEIGHTS[1:, 0]}, "333 rows"),
        ({"weights": WEIGHTS[:, :0]}, "one column or more"),
        ({"weights": WEIGHTS * 1j}, "real numbers"),
        ({"weights": ["a"] * 333}, "^weights must hold real numbers"),
        ({"weights": np.where(np.arange(333)[:, None] == 7, np.nan, WEIGHTS)}, "finite.*row 7"),
        ({"targets": TARGETS[:, :3]}, "3 features"),
        ({"targets": TARGETS * np.inf}, "infinity.*row 0"),
        ({"sources": SOURCES[:0]}, "0 sample"),
        ({"kernel": "poly", "degree": 400}, "overflow"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        kernel_sum(**{"targets": TARGETS, "sources": SOURCES, **change})


def test_an_svm_file_cannot_hold_the_epanechnikov_kernel():
    with pytest.raises(ValueError, match="unknown"):
        Kernel.unpack(*Kernel("epanechnikov").pack())
