import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import reduce_svm as rs
from reduce_svm.archive import read_archive, write_archive
from reduce_svm.linear import (
    Degree2,
    Hashed,
    LinearSVC,
    ProximalSVC,
    VirtualExamples,
    VirtualImages,
)
from tests.linear.explicit import blobs

X, Y = blobs(k=3)
MODELS = [
    LinearSVC(loss="hinge", class_weight={0: 2}),
    LinearSVC(features=Hashed(Degree2(0.5), bits=10, seed=3)),
    LinearSVC(features=VirtualImages((2, 3), rotations=[5], features=Degree2())),
    ProximalSVC(class_weight="balanced"),
    ProximalSVC(kernel="rbf", n_centres=20),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_round_trip(tmp_path, model):
    model = clone(model).fit(X, Y)
    rs.save(model, tmp_path / "model.rsvm")
    loaded = rs.load(tmp_path / "model.rsvm")
    assert repr(loaded) == repr(model) and loaded.report_ == model.report_
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    if isinstance(model, ProximalSVC):
        more = blobs(k=3, seed=1)
        np.testing.assert_allclose(loaded.partial_fit(*more).coef_, model.partial_fit(*more).coef_)


@pytest.mark.parametrize(
    ("number", "damage"),
    [
        (0, {"weights": np.zeros((3, 6))}),
        (0, {"weights": np.full((3, 7), np.nan)}),
        (0, {"width": 5, "weights": np.zeros((3, 6))}),
        (1, {"weights": np.zeros((3, 513))}),
        (1, {"report": {}}),
        (3, {"grams": np.zeros((1, 7, 7))}),
        (3, {"sums": np.zeros((2, 7))}),
        (4, {"centres": np.zeros((20, 5))}),
        (4, {"centres": np.zeros((19, 6))}),
    ],
)
def test_damaged_files_are_refused(tmp_path, number, damage):
    path = tmp_path / "model.rsvm"
    rs.save(clone(MODELS[number]).fit(X, Y), path)
    version, tree = read_archive(path, "reduce-svm model", 1)
    tree["model"][1].update(damage)
    write_archive(path, "reduce-svm model", version, tree)
    with pytest.raises(ValueError, match=r"model\.rsvm"):
        rs.load(path)


def test_a_users_transform_is_not_saved(tmp_path):
    model, path = LinearSVC(features=VirtualExamples([np.fliplr], Degree2())), tmp_path / "m.rsvm"
    with pytest.raises(TypeError, match="holds no code"):
        rs.save(model.fit(X, Y), path)
    with pytest.raises(ValueError, match="has changed since the fit"):
        rs.save(model.set_params(features=Degree2(gamma=2)), path)
    rs.save(model.set_params(features=Degree2()), path)
    np.testing.assert_array_equal(rs.load(path).decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("last", [MODELS[1], LinearSVC(), ProximalSVC()], ids=repr)
def test_behind_a_table_encoder(tmp_path, last):
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(Y == 1, "x", "y"), "label": Y})
    table.to_csv(tmp_path / "table.csv", index=False)
    data = rs.read(tmp_path / "table.csv", target="label")
    rs.save(make_pipeline(rs.TableEncoder(), clone(last)).fit(data), tmp_path / "model.rsvm")
    model = rs.load(tmp_path / "model.rsvm")
    assert rs.write_predictions(model, data, tmp_path / "out.csv", decision=True) == len(Y)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written)[2:] == ["decision_0", "decision_1", "decision_2"]
    accuracy = np.mean(written["prediction"] == Y)
    assert rs.evaluate(model, data)["accuracy"] == pytest.approx(accuracy) and accuracy > 0.6
