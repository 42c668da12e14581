import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler

from pipelines import nested_cv
from reduce_svm.machines import SphereSVC
from tests.samples import blobs


def test_the_full_grid_is_kecmans():
    points = nested_cv.grid(8)
    assert [p["C"] for p in points[::8]] == [2.0**e for e in range(-4, 11, 2)]
    assert [p["gamma"] for p in points[:8]] == [2.0**e for e in range(-10, 5, 2)]


def test_equals_a_grid_search_inside_cross_validation():
    X, y = blobs(90)
    trial = nested_cv.Trial(SphereSVC)
    trial.run(X, y, nested_cv.grid(2), 3, 2)
    model = Pipeline([("scale", MinMaxScaler()), ("svc", SphereSVC())])
    axes = {"svc__C": [2**-4, 2**10], "svc__gamma": [2**-10, 2**4]}
    search = GridSearchCV(model, axes, cv=nested_cv.folds(2))
    assert trial.scores == cross_val_score(search, X, y, cv=nested_cv.folds(3)).tolist()
    assert trial.n_fits == 3 * (2 * 4 + 1)


def test_shuffled_labels_stay_at_chance(capsys, tmp_path):
    X, y = blobs(400)
    y = np.random.default_rng(0).permutation(y)
    np.savez(tmp_path / "ijcnn1.npz", X=X[:300], y=y[:300], X_test=X[300:], y_test=y[300:])
    small = ["--rows", "320", "--grid", "2", "--outer", "2", "--inner", "2"]
    nested_cv.main([str(tmp_path), "--sets", "ijcnn1", *small])
    rows = [line.replace(" ", "").split("|")[1:-1] for line in capsys.readouterr().out.split("\n")]
    assert [row[1:4] for row in rows[3:5]] == [["320", "smo", "18"], ["320", "sphere", "18"]]
    assert all(40 < float(row[5]) < 60 for row in rows[3:5])
