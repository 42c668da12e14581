import pickle
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reduce_svm as rs
from reduce_svm.kernels.kernel import Kernel
from tests.samples import blobs

CASES = pytest.mark.parametrize(
    ("classes", "parameters"),
    [
        (2, {}),
        (5, {"C": 10}),
        (3, {"kernel": "poly", "degree": 2, "coef0": 1.5}),
        (3, {"kernel": "linear"}),
        (2, {"kernel": "sigmoid", "gamma": 0.05, "coef0": -0.2}),
        (3, {"finish": "budget", "max_support": 30}),
    ],
)


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's svm-predict")
@CASES
@pytest.mark.parametrize("base", [None, 0, 1])
def test_svm_predict_agrees(tmp_path, classes, parameters, base):
    X, y = blobs(300, 4, classes)
    X, y = X * (X > -0.5), 3 * y - 1
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"), zero_based=base == 0)
    data = (X, y) if base is None else (rs.read(tmp_path / "a.svm"),)
    model = rs.TwoStageSVC(**parameters).fit(*data)
    rs.export_libsvm(model, tmp_path / "model")
    subprocess.run(["svm-predict", "-q", "a.svm", "model", "out"], cwd=tmp_path, check=True)
    assert_array_equal(np.loadtxt(tmp_path / "out"), model.predict(X))


@CASES
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
def test_to_sklearn(classes, parameters, layout):
    X, y = blobs(200, 4, classes)
    model = rs.TwoStageSVC(**parameters).fit(X := layout(X), np.array(list("edcba"))[y])
    pickled = pickle.dumps(model.to_sklearn())
    assert b"reduce_svm" not in pickled
    svc = pickle.loads(pickled)
    assert_allclose(svc.decision_function(X), model.decision_function(X), atol=1e-4)
    assert_array_equal(svc.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(StandardScaler(), rs.TwoStageSVC()), r"StandardScaler.*model\[-1\]"),
        (rs.TwoStageSVC(break_ties=True), "break_ties"),
    ],
)
def test_an_export_that_would_lose_something_is_refused(tmp_path, model, message):
    with pytest.raises(ValueError, match=message):
        rs.export_libsvm(model.fit(*blobs(60, 2, 3)), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_kernel_that_libsvm_lacks_is_refused(tmp_path):
    model = rs.TwoStageSVC().fit(*blobs(60, 2, 3))
    model._model = replace(model._model, kernel=Kernel("epanechnikov"))
    with pytest.raises(ValueError, match="no epanechnikov kernel"):
        rs.export_libsvm(model, tmp_path / "model")
