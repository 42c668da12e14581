"""The commands, called in this process."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, OneClassSVM

import reduce_svm as rs
from reduce_svm.cli.arguments import RECOVERIES, SELECTORS
from reduce_svm.cli.main import main
from reduce_svm.cli.spelling import with_flags

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(150, 3)), columns=["a", "b", "c"])
CODES = np.digitize(X.a + X.b + RANDOM.normal(0, 0.5, 150), [-0.6, 0.6])
Y = np.array(["low", "mid", "top"])[CODES]
TABLE = X.assign(label=Y, key=[f"{i:03}" for i in range(150)])
EXPECTED = SVC(tol=1e-6).fit(X, Y).predict(X)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds `data.csv` and a model `m` trained on it."""

    def run(line, status=0):
        try:
            found = main(line.split(" "))
        except SystemExit as stop:
            found = stop.code
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)
    run("train data.csv --target -2 --drop key --tol 1e-6 --no-encode -o m")
    return run


def predictions(run, line):
    return pd.read_csv(io.StringIO(run(f"predict {line}").out), dtype={"key": str})


def test_every_parameter_reaches_the_estimator(run):
    output = run(
        "train data.csv --target label --columns b,a -o m -C 2 --kernel poly --gamma 0.5 "
        "--degree 2 --coef0 1 --tol 0.01 --class-weight low=2,top=0.5 --break-ties --seed 3 "
        "--decision-function-shape ovr --selector meb:n_clusters=20 --recovery margin:margin=1.5 "
        "--finish exact --max-support 50 --memory-limit 1GB --max-time 500 --checkpoint saved "
        "--device cpu --n-jobs 1 --no-encode"
    )
    expected = rs.TwoStageSVC(
        C=2.0, kernel="poly", gamma=0.5, degree=2, coef0=1.0, tol=0.01, break_ties=True,
        class_weight={"low": 2, "top": 0.5}, random_state=3, selector=rs.MEBClustering(20),
        recovery=rs.MarginRecovery(1.5), finish="exact", max_support=50, memory_limit="1GB",
        max_time=500.0, checkpoint="saved", device="cpu", n_jobs=1,
    )  # fmt: skip
    model = rs.load("m")
    assert repr(model.get_params()) == repr(expected.get_params())
    assert model.feature_names_in_.tolist() == ["b", "a"]
    assert "Exact: the KKT gap over all 150 rows" in output.out
    assert "stage 1" in output.err


def test_every_selector_and_recovery_has_a_name():
    public = {name: getattr(rs, name) for name in rs.__all__}
    for base, table in [(rs.Selector, SELECTORS), (rs.Recovery, RECOVERIES)]:
        named = {name for name, kind in public.items() if base in getattr(kind, "__mro__", ())[1:]}
        assert named == set(table.values())


def test_predict_finds_the_features_by_name(run):
    TABLE.assign(label=None, extra="text").iloc[:, ::-1].to_parquet("new.parquet")
    found = predictions(run, "m new.parquet --ids key")
    assert found.to_dict("list") == {"key": list(TABLE.key), "prediction": list(EXPECTED)}
    assert run("predict m data.csv -o out.parquet -q") == (
        "Wrote 150 predictions to out.parquet.\n",
        "",
    )
    assert_array_equal(pd.read_parquet("out.parquet").prediction, EXPECTED)


def test_unnamed_columns_are_remembered_by_position(run):
    TABLE[["label", "a", "key", "b", "c"]].to_csv("full.csv", index=False, header=False)
    X.to_csv("bare.csv", index=False, header=False)
    run("train full.csv --target 0 --ids 2 --no-encode --tol 1e-6 -o m")
    for name in ("full.csv", "bare.csv"):
        assert_array_equal(predictions(run, f"m {name}").prediction, EXPECTED)
    assert json.loads(run("evaluate m full.csv --json").out)["accuracy"] == np.mean(EXPECTED == Y)
    assert "--target" in run("evaluate m bare.csv", 1).err


@pytest.mark.parametrize("kind", ["", " --regress"])
@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_an_id_in_place_of_the_label_shifts_no_column(run, kind, suffix):
    def save(name, *columns):
        if suffix == "npy":
            return np.save(name, np.column_stack(columns))
        return np.savetxt(f"{name}.csv", np.column_stack(columns), "%.17g", ",")

    save("old", X, CODES)
    save("new", np.arange(150), X)
    save("bare", X)
    run(f"train old.{suffix} --target -1 -o m{kind}")
    expected = predictions(run, f"m bare.{suffix}").prediction
    lines = ["new.{} --ids 0", "new.{} --drop 0", "new.{} --columns 1,2,3", "old.{} --target -1"]
    for line in [*lines, "old.{} --drop 3", "old.{} --ids 3", *["old.{}"] * (not kind)]:
        assert_array_equal(predictions(run, f"m {line.format(suffix)}").prediction, expected)
    for name in ["new", *["old"] * bool(kind)]:
        assert "--drop 3" in run(f"predict m {name}.{suffix}", 1).err
    assert json.loads(run(f"evaluate m old.{suffix} --json").out)["rows"] == 150


def test_a_feature_that_looks_like_the_classes_is_not_taken_for_them(run):
    table = X.assign(flag=(X.c > 0) * 1, label=(X.a > 0) * 1)
    table.to_csv("old.csv", header=False, index=False)
    table.drop(columns="label").to_csv("new.csv", header=False)
    run("train old.csv --target -1 -o m")
    assert "Cannot tell which 4 of the 5" in run("predict m new.csv", 1).err
    assert (predictions(run, "m new.csv --ids 0").prediction == table.label).mean() > 0.9


def test_codes_stay_classes_from_training_to_evaluation(run):
    table = X.assign(label=np.array(["01", "1", "2"])[CODES])
    table.to_csv("old.csv", index=False)
    table[CODES > 0].to_csv("new.csv", index=False)
    run("train old.csv --target label --no-encode --tol 1e-6 -o m")
    scores = json.loads(run("evaluate m new.csv --missing-labels 2 --json").out)
    assert scores["classes"] == ["01", "1", "2"]
    assert scores["accuracy"] == np.mean(EXPECTED[CODES == 1] == "mid")
    run("train old.csv --target label --no-encode --class-weight 01=3,1=2 -o m")
    assert rs.load("m").class_weight_.tolist() == [3, 2, 1]


def test_ids_that_were_left_in_training_are_no_features(run):
    table = TABLE.assign(key="u" + TABLE.key).reset_index(names="Unnamed: 0")
    table.to_csv("old.csv", index=False)
    X.to_csv("bare.csv", index=False)
    assert "'key' repeats no value" in run("train old.csv --target label --tol 1e-6 -o m").err
    scaled = StandardScaler().fit_transform(X)
    for line in ("m old.csv", "m old.csv --ids key", "m bare.csv"):
        assert_array_equal(predictions(run, line).prediction, SVC().fit(scaled, Y).predict(scaled))


def test_libsvm_and_npy_files(run):
    dump_svmlight_file(X, CODES - 1, "data.svm")
    np.save("X.npy", X)
    np.save("y.npy", CODES - 1)
    oracle = SVC(tol=1e-6, class_weight={-1: 3}).fit(X, CODES - 1)
    for data, labels in [("data.svm", ""), ("X.npy", " --target y.npy")]:
        run(f"train {data}{labels} --class-weight=-1=3 --tol 1e-6 -o m")
        assert_array_equal(predictions(run, f"m {data}").prediction, oracle.predict(X))
        scores = json.loads(run(f"evaluate m {data}{labels} --json").out)
        assert scores["accuracy"] == oracle.score(X, CODES - 1)
    assert "one of the inputs" in run("train X.npy --target y.npy -o y.npy", 1).err


@pytest.mark.parametrize("weighted", [False, True])
def test_evaluate_agrees_with_scikit_learn(run, weighted):
    weight = np.arange(150) % 4 if weighted else np.ones(150)
    table = TABLE.assign(w=weight).iloc[:, ::-1]
    table[:70].to_parquet("0.parquet")
    table[70:].to_parquet("1.parquet")
    scores = json.loads(run("evaluate m *.parquet --json" + " --weight w" * weighted).out)
    found, pair = pd.DataFrame(scores["per_class"]), (Y, EXPECTED)
    assert_allclose(scores["accuracy"], metrics.accuracy_score(*pair, sample_weight=weight))
    assert_allclose(found.recall, metrics.recall_score(*pair, average=None, sample_weight=weight))
    assert_allclose(list(found.predicted), metrics.confusion_matrix(*pair, sample_weight=weight))
    assert_array_equal(found.rows, np.bincount(CODES))


def test_unseen_labels_get_a_one_line_warning_and_stay_text(run):
    TABLE.assign(label=["top.", "\x1b[2J", *Y[2:]]).to_csv("odd.csv", index=False)
    output = run("evaluate m odd.csv -q")
    assert output.err == (
        "reduce-svm: warning: 2 of 150 rows count as errors, since the model never saw their "
        "labels: '\\x1b[2J', 'top.'. It knows 'low', 'mid', 'top'. 'top.' differs from the "
        "model's 'top' only by a trailing '.'. Pass --trim-labels '.' to remove it as the files "
        "are read.\n"
    )
    assert f"Accuracy: {(EXPECTED == Y)[2:].sum() / 150:.2%} on 150 rows." in output.out
    assert "as mid" in output.out
    assert "\x1b" not in output.out


@pytest.mark.parametrize("header", [True, False])
def test_tables_are_encoded(run, header):
    # In the new file the text looks like numbers, and one label is blank.
    raw = pd.DataFrame({"a": X.a * 1e4, "zip": np.array(["007", "x", "y"])[CODES], "label": Y})
    new = raw[CODES == 0].assign(label=[None] + ["low."] * ((CODES == 0).sum() - 1))
    raw.to_csv("raw.csv", index=False, header=header)
    new.to_csv("new.csv", index=False, header=header)
    run("train raw.csv --target -1 --tol 1e-6 -o m")
    features = np.column_stack([StandardScaler().fit_transform(raw[["a"]]), np.eye(3)[CODES]])
    expected = SVC(tol=1e-6).fit(features, Y).decision_function(features[CODES == 0])
    assert_allclose(predictions(run, "m new.csv --decision").iloc[:, 2:], expected, atol=1e-4)
    scores = json.loads(run("evaluate m new.csv --trim-labels . --json").out)
    assert (scores["accuracy"], scores["unlabelled"]) == (1, 1)
    assert "--no-encode" in run("export m -o out", 1).err


def test_export(run):
    assert "0 is 'low', 1 is 'mid', 2 is 'top'" in run("export m -o out").err
    assert "\nlabel 0 1 2\n" in Path("out").read_text()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass header=True or header=False.", "Pass --header or --no-header."),
        ("Pass skip_rows= or decimal=','.", "Pass --skip-rows or --decimal ','."),
        ("It's text: pass as_text=['a b'].", "It's text: pass --as-text 'a b'."),
        (
            "max_time=2.5 ran out; raise memory_limit.",
            "--max-time 2.5 ran out; raise --memory-limit.",
        ),
        ("target=1/a.csv has 'x skip_rows= y'", "target=1/a.csv has 'x skip_rows= y'"),
    ],
)
def test_messages_name_flags_and_leave_users_text(message, expected):
    assert with_flags(message) == expected


def test_info(run):
    facts = json.loads(run("info m --json").out)
    assert (facts["classes"], facts["target"]) == (["low", "mid", "top"], "label")
    assert (facts["parameters"]["tol"], facts["report"]["exact"]) == (1e-6, True)
    assert_allclose(facts["gamma"], 1 / (3 * X.to_numpy().var()))
    assert "feature_names   a, b, c\n" in run("info m").out


def test_a_given_scheduler_does_the_work(run):
    addresses = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp://", **addresses
    ) as cluster:
        found = predictions(run, f"m data.csv --scheduler {cluster.scheduler_address}")
        assert "predict" in cluster.scheduler.task_prefixes
    assert_array_equal(found.prediction, EXPECTED)


def test_demo(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert "Exact: the KKT gap over all 43,500 rows" in output
    assert "Test accuracy: 99.86% on 14,500 rows." in output


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train data.csv -o new", 1, "--target"),
        ("train data.csv -o new --target lable", 1, "Did you mean 'label'?"),
        ("train data.csv -o new --target label -C -1", 1, "-C must be"),
        ("train data.csv -o new --target label --selector meb:size=3", 1, "'size'"),
        ("train data.csv -o new --target key --no-encode", 1, "Column 'label'"),
        ("train data.csv -o new --selector best", 2, "not one of random, meb"),
        ("train data.csv -o new --class-weight heavy", 2, "KEY=VALUE"),
        ("train data.csv -o new --workers 0", 2, "from 1"),
        ("train absent.csv -o new", 1, "absent.csv"),
        ("train data.csv -o absent/new", 1, "absent/new: No such file"),
        ("train data.csv -o .", 1, "Not a regular file"),
        ("train data.csv -o -", 1, "standard output"),
        ("train *.csv -o ./data.csv", 1, "one of the inputs"),
        ("predict m data.csv -o m", 1, "one of the inputs"),
        ("predict m data.csv -o new.xlsx", 1, "must end in"),
        ("predict m data.csv -o new.csv --drop b", 1, "lacks columns"),
        ("evaluate m data.csv --n-jobs 0", 1, "--n-jobs must"),
        ("train data.csv -o new --no-encode --max-categories 3 --target a", 1, "no effect"),
        ("export m -o m", 1, "one of the inputs"),
        ("info data.csv", 1, "data.csv is damaged, cut short or not a reduce-svm model"),
        ("info new\x1b[2J", 1, r"new\x1b[2J: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, line, status, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output = run(line + " -q" * (not line.startswith(("info", "export"))), status)
    assert output.err.startswith("reduce-svm: error: ")
    assert message in output.err
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_regression(run):
    table = X.assign(price=np.where(X.index == 3, np.nan, 2 * X.a - X.b))
    table.to_csv("prices.csv", index=False)
    run("train prices.csv --target price --regress --epsilon 0.2 -C 3 --no-encode --tol 1e-6 -o r")
    known = table.dropna()
    svr = SVR(C=3, epsilon=0.2, tol=1e-7).fit(known[X.columns], known.price)
    assert_allclose(predictions(run, "r prices.csv").prediction, svr.predict(X), atol=1e-4)
    scores, errors = (
        json.loads(run("evaluate r prices.csv --json").out),
        svr.predict(X) - table.price,
    )
    expected = (149, svr.score(known[X.columns], known.price), errors.abs().mean())
    assert (scores["rows"], scores["r2"], scores["mae"]) == pytest.approx(expected, abs=1e-4)
    assert "R squared: 0.9" in run("evaluate r prices.csv").out
    assert "TwoStageSVR" in run("info r").out


def test_one_class(run):
    run("train data.csv --drop label,key --one-class --nu 0.2 --tol 1e-6 -o o")
    scaled = StandardScaler().fit_transform(X)
    expected = OneClassSVM(nu=0.2, tol=1e-7).fit(scaled).decision_function(scaled)
    assert_allclose(predictions(run, "o data.csv --decision").decision, expected, atol=1e-3)
    assert "not a TwoStageOneClassSVM" in run("evaluate o data.csv --target label", 1).err


def test_an_option_of_another_kind_of_model_is_refused(run):
    error = run("train data.csv --target a --regress --nu 0.1 --tune -o r", 1).err
    assert "takes no --nu and no --tune" in error


@pytest.mark.parametrize("file", ["data.csv", "data.svm"])
def test_linear(run, file):
    dump_svmlight_file(X, CODES, "data.svm", zero_based=False)
    table = file == "data.csv"
    columns = "--target label --drop key " * table
    output = run(f"train {file} {columns}--linear -C 2 --tol 1e-9 -o l")
    assert "Converged: the duality gap over all 150 rows" in output.out
    rows, y = (StandardScaler().fit_transform(X), Y) if table else (X, CODES)
    peer = LinearSVC(C=2, tol=1e-9).fit(rows, y)
    written = predictions(run, f"l {file} --decision")
    assert_array_equal(written.prediction, peer.predict(rows))
    assert_allclose(written.filter(like="decision_"), peer.decision_function(rows), atol=1e-3)
    scores = json.loads(run(f"evaluate l {file} --json").out)
    assert scores["accuracy"] == pytest.approx(peer.score(rows, y))
    assert "LinearSVC(C=2.0" in run("info l").out
    assert json.loads(run("info l --json").out)["report"]["duality_gap"] <= 1e-9
    run(f"train {file} {columns}--linear --loss hinge -o l")
    assert json.loads(run("info l --json").out)["parameters"]["loss"] == "hinge"


def test_the_memory_limit_covers_the_encoder(run):
    run("train data.csv --target label -o m --memory-limit 1GB")
    assert [step.memory_limit for step in rs.load("m")] == ["1GB", "1GB"]
