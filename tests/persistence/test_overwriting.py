"""Nothing that the package writes replaces an input, or lands among one."""

import zipfile
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from sklearn.pipeline import make_pipeline

import reduce_svm as rs
from reduce_svm.dataset.sources import named_sources, refuse_overwriting
from tests.samples import blobs

pytestmark = pytest.mark.filterwarnings("ignore:.*names")

X, y = blobs(40, d=2)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})
MODEL = rs.TwoStageSVC().fit(X, y)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    Path("p[1]").mkdir()
    Path("parts").mkdir()
    for name in ("parts/0", "parts/1", "parts/2", "p[1]/0", "outside"):
        TABLE.to_parquet(f"{name}.parquet")
    Path("parts/3.parquet").symlink_to("../outside.parquet")
    Path("soft.csv").symlink_to("t.csv")
    Path("hard.csv").hardlink_to("t.csv")
    Path("door").symlink_to("parts")
    for name, array in {"X": X, "y": y}.items():
        np.save(f"{name}.npy", array)
        zarr.open_group("set.zarr").create_array(name, data=array)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(write, *arguments):
    before = contents()
    with pytest.raises(ValueError, match=r"one of the inputs|a part of the input"):
        write(*arguments)
    assert contents() == before


@pytest.mark.parametrize(
    ("path", "target", "output"),
    [
        *(("t.csv", "y", name) for name in ("t.csv", "parts/../t.csv", "soft.csv", "hard.csv")),
        ("soft.csv", "y", "t.csv"),
        ("parts", "y", "parts/1.parquet"),
        ("parts", "y", "outside.parquet"),
        ("parts", "y", "door/new.parquet"),
        ("door", "y", "parts/new.csv"),
        ("par*", "y", "parts/new.csv"),
        ("parts/*.parquet", "y", "parts/new.parquet"),
        ("p[1]/*.parquet", "y", "p[1]/0.parquet"),
        ("X.npy", "y*.npy", "y.npy"),
        ("set.zarr/X", "set.zarr/y", "set.zarr/zarr.json"),
        ("set.zarr/X", "set.zarr/y", "set.zarr/X/new.csv"),
    ],
)
def test_every_writer_spares_the_files_that_were_read(path, target, output):
    data = rs.read(path, target)
    model = rs.TwoStageSVC().fit(data)
    assert_refused(rs.write_predictions, MODEL, data, output)
    assert_refused(rs.write_predictions, model, X, output)
    assert_refused(rs.save, model, output)
    assert_refused(rs.export_libsvm, model, output)


def test_derived_data_and_models_remember_their_files(monkeypatch):
    train, test = rs.read("t.csv", "y").split()
    monkeypatch.chdir("parts")
    model = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC())
    search = rs.PathSearchCV(model, C=[1], gamma=[1], cv=2).fit(train)
    assert_refused(rs.save, search, "../t.csv")
    assert_refused(rs.write_predictions, MODEL, model[0].fit_transform(test), "../t.csv")
    assert len(pd.read_csv("../t.csv")) == 40


@pytest.mark.parametrize(
    ("opened", "name"),
    [
        (lambda: np.asarray(np.load("X.npy", mmap_mode="r"))[::-1], "X.npy"),
        (lambda: dd.read_csv("t.csv")[["a", "b"]] * 2, "t.csv"),
        (lambda: dd.read_parquet("parts")[["a", "b"]], "parts/1.parquet"),
        (
            lambda: dd.read_parquet(str(Path("parts").resolve()), ["a", "b"], filesystem="arrow"),
            "parts/1.parquet",
        ),
        (lambda: da.from_zarr("set.zarr", "X") + 1, "set.zarr/X/zarr.json"),
        (lambda: da.from_delayed(dask.delayed(np.load)("X.npy"), X.shape, float), "X.npy"),
        (lambda: pl.scan_csv("t.csv").drop("y"), "t.csv"),
        (lambda: pl.scan_parquet("parts").drop("y"), "parts/2.parquet"),
    ],
)
def test_other_libraries_files_are_spared(opened, name):
    rows = opened()
    labels = np.resize(y, len(np.asarray(MODEL.predict(rows))))
    assert_refused(rs.write_predictions, MODEL, rows, name)
    for model in (rs.TwoStageSVC(), make_pipeline(rs.TableEncoder(), rs.TwoStageSVC())):
        assert_refused(rs.save, model.fit(rows, labels), name)


def test_an_archive_behind_a_url_is_an_input():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.write("t.csv")
    for url in ("zip://t.csv::t.zip", f"file://{Path('t.zip').resolve()}"):
        assert_refused(refuse_overwriting, "t.zip", named_sources([url]))


def test_an_open_file_is_checked_too():
    with Path("t.csv").open("ab") as file:
        assert_refused(rs.write_predictions, MODEL, rs.read("t.csv", "y"), file)


def test_a_model_file_is_replaced_only_by_a_model():
    rs.save(MODEL, "model.csv")
    model = rs.load("model.csv")
    assert_refused(rs.write_predictions, model, X, "model.csv")
    assert_refused(rs.export_libsvm, model, "model.csv")
    rs.save(model.set_params(C=2), "model.csv")
    assert rs.load("model.csv").C == 2


@pytest.mark.parametrize("path", ["parts", "parts/*"])
def test_models_and_checkpoints_may_be_kept_among_the_data(path):
    for _ in range(2):
        model = rs.TwoStageSVC(checkpoint="parts/saved").fit(rs.read(path, "y"))
        rs.save(model, "parts/model.rsvm")
        assert model.report_.n_rows == 160
    assert list(Path("parts/saved").glob("*.rsvmc"))
    assert_refused(rs.save, model, "parts/model")


def test_data_under_a_models_name_is_spared():
    Path("t.rsvm").write_bytes(Path("t.csv").read_bytes())
    Path("parts/link.rsvm").symlink_to("0.parquet")
    for path, format, output in [("t.rsvm", "csv", "t.rsvm"), ("parts", None, "parts/link.rsvm")]:
        assert_refused(rs.save, rs.TwoStageSVC().fit(rs.read(path, "y", format=format)), output)


def test_other_files_beside_the_input_are_written_and_replaced():
    data = rs.read("parts/*.parquet", "y")
    for _ in range(2):
        assert rs.write_predictions(MODEL, data, "parts/out.csv") == 160
    assert len(pd.read_csv("parts/out.csv")) == 160
