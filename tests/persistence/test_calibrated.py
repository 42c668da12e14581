"""A calibrated model in files and commands."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import reduce_svm as rs
from reduce_svm.cli.main import main
from reduce_svm.kernels.expansion import Expansion
from reduce_svm.solver.calibration import Calibration
from tests.samples import blobs

X, Y = blobs(150, classes=3)


@pytest.fixture
def model():
    return rs.TwoStageSVC(calibrate=True).fit(X, Y)


def test_the_model_file_keeps_the_calibration(model, tmp_path):
    rs.save(model, tmp_path / "m")
    assert_array_equal(rs.load(tmp_path / "m").predict_proba(X), model.predict_proba(X))
    model._calibration = Calibration(np.ones(2), np.ones(2))
    rs.save(model, tmp_path / "m")
    with pytest.raises(ValueError, match="slope has the wrong shape"):
        rs.load(tmp_path / "m")


def test_exports_are_refused_with_a_way_forward_that_works(model, tmp_path):
    for export in (model.to_sklearn, lambda: rs.export_libsvm(model, tmp_path / "m")):
        with pytest.raises(ValueError, match=r"set_params\(calibrate=False\)"):
            export()
    assert not list(tmp_path.iterdir())
    assert_array_equal(model.set_params(calibrate=False).to_sklearn().predict(X), model.predict(X))


def test_predictions_compute_the_kernel_once(model, tmp_path, monkeypatch):
    rows, sums = [], Expansion.__call__
    monkeypatch.setattr(
        Expansion, "__call__", lambda self, X, *rest: rows.append(len(X)) or sums(self, X, *rest)
    )
    rs.write_predictions(model, X, tmp_path / "out.csv", decision=True)
    assert sum(rows) == len(X)


def test_from_a_raw_table_to_probabilities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.array(["a", "b", "c"])
    table = pd.DataFrame(X, columns=list("wxyz")).assign(label=labels[Y])
    table.to_csv("data.csv", index=False)
    assert not main(["train", "data.csv", "--target", "label", "--calibrate", "-o", "m"])
    assert not main(["predict", "m", "data.csv", "--decision", "-o", "out.parquet"])
    model, written = rs.load("m"), pd.read_parquet("out.parquet")
    p = written[[f"probability_{label}" for label in labels]].to_numpy()
    assert_allclose(p, model.predict_proba(table.drop(columns="label")), atol=1e-5)
    assert_allclose(written.filter(like="decision_"), np.log(p), atol=1e-12)
    assert_array_equal(written.prediction, labels[p.argmax(axis=1)])
    scores = rs.evaluate(model, rs.read("data.csv", target="label"))
    assert scores["accuracy"] == pytest.approx(np.mean(p.argmax(axis=1) == Y))
    assert scores["auc"] == pytest.approx(roc_auc_score(Y, p, multi_class="ovr"), abs=1e-3)
