import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import reduce_svm as rs
from reduce_svm.dataset.histogram import Histogram
from reduce_svm.dataset.inputs import as_dataset
from tests.samples import blobs


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(("bins", "error"), [(1 << 18, 1e-6), (4096, 1e-3)])
def test_auc_agrees_with_scikit_learn(monkeypatch, classes, bins, error):
    monkeypatch.setattr("reduce_svm.persistence.evaluation._BINS", bins)
    X, y = blobs(21_000, 2, classes)
    X, weight = X.round(2), np.arange(len(y)) % 3
    model = rs.TwoStageSVC().fit(X[:200], y[:200])
    truth = y if classes == 2 else np.eye(classes)[y]
    expected = roc_auc_score(truth, model.decision_function(X), sample_weight=weight)
    assert_allclose(rs.evaluate(model, as_dataset(X, y, weight))["auc"], expected, atol=error)


def test_a_histogram_is_bounded_and_the_same_however_it_is_merged():
    keys = np.random.default_rng(0).integers(-(2**40), 2**40, 5_000)
    whole = Histogram.of(keys, np.ones((5_000, 1)), 100)
    parts = [Histogram.of(part, np.ones((50, 1)), 100) for part in np.sort(keys).reshape(-1, 50)]
    merged = Histogram.merge([Histogram.merge(parts[:7]), *parts[7:]])
    assert 50 <= len(whole.keys) <= 100
    assert_array_equal(merged.keys, whole.keys)
    assert_array_equal(merged.totals[:, 0], np.histogram(keys, [*whole.keys, 2**41])[0])


def test_a_trailing_dot_is_pointed_out():
    X, y = blobs(60)
    model = rs.TwoStageSVC().fit(X, np.array(["<=50K", ">50K"])[y])
    dotted = as_dataset(X, np.array(["<=50K.", ">50K."])[y])
    hint = r"'<=50K\.' differs from the model's '<=50K' only by a trailing '\.'.*trim_labels='\.'"
    with pytest.warns(UserWarning, match=hint):
        scores = rs.evaluate(model, dotted)
    assert (scores["accuracy"], scores["known_accuracy"], scores["auc"]) == (0, None, None)
    with pytest.warns(UserWarning, match=hint):
        assert model.score(dotted) == 0
