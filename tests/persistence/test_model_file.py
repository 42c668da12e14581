from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC

import reduce_svm as rs
from reduce_svm.archive import read_archive, write_archive

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KIND = "reduce-svm model"
STEPS = np.arange(60)
X = np.c_[np.sin(STEPS), np.cos(0.7 * STEPS), STEPS % 5]
CODES = np.digitize(X[:, 0] + X[:, 1], [-0.5, 0.5])
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
NAMES = np.array(["low", "mid", "top"], object)[CODES]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rsvm"


@pytest.fixture
def reload(path):
    def reload(model):
        rs.save(model, path)
        return rs.load(path)

    return reload


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_a_loaded_model_is_the_saved_one(reload, kernel, form):
    rows = form(X)
    model = rs.TwoStageSVC(kernel=kernel, degree=2, coef0=0.5).fit(rows, CODES)
    loaded = reload(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert (loaded.report_, loaded.gamma_) == (model.report_, model.gamma_)
    assert_array_equal(loaded.decision_function(rows), model.decision_function(rows))
    for name in ("support_", "n_support_", "intercept_", "class_weight_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    for name in ("support_vectors_", "dual_coef_"):
        ours, theirs = getattr(loaded, name), getattr(model, name)
        assert (type(ours), abs(ours - theirs).max()) == (type(theirs), 0)


@pytest.mark.parametrize(
    "y",
    [CODES == 1, CODES.astype(np.uint8), CODES - 1.0, NAMES, NAMES.astype("U")],
    ids=lambda y: str(y.dtype),
)
def test_labels_and_their_weights_keep_their_type(reload, y):
    model = rs.TwoStageSVC(class_weight={y[0]: 2.5}).fit(X, y)
    loaded = reload(model)
    assert loaded.class_weight == {y[0]: 2.5}
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def test_parameters_come_back(reload):
    model = rs.TwoStageSVC().fit(X, CODES)
    model.set_params(
        selector=[rs.RandomSelection(9), rs.MEBClustering(n_clusters=4)],
        recovery=rs.MarginRecovery(1.5),
        checkpoint=Path("some/folder"),
        class_weight={"path": 2, -1: 0.5},
        memory_limit="2GB",
        random_state=np.random.RandomState(5),
    )
    loaded = reload(model)
    assert loaded.random_state.rand() == np.random.RandomState(5).rand()
    ours, theirs = (m.set_params(random_state=0).get_params() for m in (loaded, model))
    assert repr(ours) == repr(theirs)


def test_feature_names_and_the_index_base_still_guide_reading(reload, tmp_path):
    with pytest.raises(ValueError, match="feature names"):
        reload(rs.TwoStageSVC().fit(TABLE, CODES)).predict(TABLE[["c", "b", "a"]])
    train, test, blanked = tmp_path / "train.svm", tmp_path / "test.svm", X * [0, 1, 1]
    dump_svmlight_file(X, CODES, str(train), zero_based=True)
    dump_svmlight_file(blanked, CODES, str(test), zero_based=True)
    model = rs.TwoStageSVC().fit(rs.read(train))
    assert_array_equal(reload(model).predict(rs.read(test)).compute(), model.predict(blanked))


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    "scalers",
    [
        [],
        [StandardScaler()],
        [StandardScaler(with_mean=False, with_std=False), "passthrough"],
        [RobustScaler(quantile_range=(10, 90)), MaxAbsScaler(), MinMaxScaler((-1, 1), clip=True)],
    ],
)
def test_pipelines_of_scalers(reload, scalers, output):
    model = make_pipeline(*scalers, rs.TwoStageSVC()).set_output(transform=output)
    loaded = reload(model.fit(TABLE, NAMES))
    assert repr(loaded.steps) == repr(model.steps)
    assert_array_equal(loaded.decision_function(2 * TABLE), model.decision_function(2 * TABLE))


def test_other_objects_are_refused_at_saving(path):
    class RandomSelection(rs.RandomSelection):
        pass

    fitted = rs.TwoStageSVC().fit(X, CODES)
    refused = {
        "SVC": SVC().fit(X, CODES),
        "PCA": Pipeline([("pca", PCA().fit(X)), ("svc", fitted)]),
        "RandomSelection": rs.TwoStageSVC(selector=RandomSelection()).fit(X, CODES),
    }
    for name, model in refused.items():
        with pytest.raises(TypeError, match=f"A {name} cannot be saved"):
            rs.save(model, path)
    with pytest.raises(NotFittedError):
        rs.save(rs.TwoStageSVC(), path)
    assert not path.exists()


@pytest.mark.parametrize("write", [rs.save, rs.export_libsvm])
def test_a_search_without_a_best_model_says_what_it_needs(write, path):
    with pytest.raises(NotFittedError, match=r"PathSearchCV has no best model yet\. Call fit"):
        write(rs.PathSearchCV(rs.TwoStageSVC()), path)
    search = GridSearchCV(rs.TwoStageSVC(), {"C": [1]}, cv=2, refit=False).fit(X, CODES)
    with pytest.raises(NotFittedError, match="Set refit=True"):
        write(search, path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("support_classes", lambda codes: codes + 1),
        ("support_classes", lambda codes: codes - 1),
        ("support_classes", lambda codes: codes.astype(float)),
        ("support_vectors", lambda vectors: vectors[1:]),
        ("support_vectors", lambda vectors: vectors.astype(np.float16)),
        ("support_vectors", lambda vectors: vectors * np.nan),
        ("coefficients", lambda coef: coef[:, :1]),
        ("coefficients", sp.csr_array),
        ("biases", lambda bias: bias[:2]),
        ("classes", lambda classes: classes[:2]),
        ("n_features", lambda width: width + 1),
        ("feature_names", lambda _: np.array(["a"], object)),
        ("index_base", lambda _: -4),
        ("kernel", lambda kernel: ["closeness", *kernel[1:]]),
        ("class", lambda _: "read"),
        ("parameters", lambda _: {"selector": {"class": "save", "parameters": {}}}),
        ("parameters", lambda _: {"random_state": {"random_state": ["MT19937", [1] * 624, -9]}}),
        ("report", lambda report: {**report, "seconds": "long"}),
    ],
)
def test_inconsistent_contents_are_refused(path, name, change):
    rs.save(rs.TwoStageSVC().fit(X, CODES), path)
    _, tree = read_archive(path, KIND, 1)
    packed = tree["model"][1]
    packed[name] = change(packed[name])
    write_archive(path, KIND, 1, tree)
    with pytest.raises(ValueError, match=r"model\.rsvm is damaged"):
        rs.load(path)


def test_a_version_1_file_still_predicts():
    """The file must never be written again: it stands for those that users keep."""
    model = rs.load(Path(__file__).with_name("version-1.rsvm"))
    svc = SVC(C=10, class_weight={"mid": 2}, tol=1e-6, decision_function_shape="ovo")
    oracle = make_pipeline(StandardScaler(), svc).fit(TABLE, NAMES)
    new = TABLE + 0.25
    assert_array_equal(model.predict(new), oracle.predict(new))
    assert_allclose(model.decision_function(new), oracle.decision_function(new), atol=1e-4)
    assert (model[-1].report_.exact, model[-1].selector.n_samples) == (True, 20)
