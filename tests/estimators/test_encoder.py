import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import reduce_svm as rs
from reduce_svm.execution.opening import open_engine
from reduce_svm.execution.passes import stream
from reduce_svm.readers.csv_piece import CsvPiece

RANDOM, N = np.random.default_rng(0), 240
TABLE = pd.DataFrame(
    {
        "size": pd.Series(RANDOM.normal(1e9, 50, N)).mask(np.arange(N) % 9 == 0),
        "town": pd.Series(np.sort(RANDOM.choice(["a", "b", "c"], N))).mask(np.arange(N) % 11 == 0),
        "paid": RANDOM.random(N) < 0.3,
        "day": pd.date_range("2024-01-01", periods=N).astype("datetime64[s]"),
        "same": 0.1,
    }
)
Y = np.where((TABLE["size"] > 1e9) ^ (TABLE.town == "b"), "yes", "no")


def by_hand(table):
    def scaled(column):
        return np.nan_to_num(StandardScaler().fit_transform(np.c_[column]))

    days = (table.day - pd.Timestamp(0)).dt.days
    week = 2 * np.pi * days / 7
    sizes = [scaled(table["size"]), table["size"].isna()]
    towns = [pd.get_dummies(table.town), table.town.isna()]
    dates = [scaled(days), np.sin(week), np.cos(week)]
    return np.column_stack([*sizes, *towns, table.paid, *dates, 0 * table.same]).astype(float)


def files(folder, suffix, table=TABLE, **options):
    for i, rows in enumerate(np.array_split(np.arange(N), 4)):
        part = table.assign(y=Y, key=np.arange(N) + 500).iloc[rows]
        getattr(part, f"to_{suffix}")(folder / f"{i}.{suffix}", index=False)
    return rs.read(folder / f"*.{suffix}", "y", ids="key", **options)


def blocks_of(data, block_bytes=1 << 20):
    with open_engine(1) as engine:
        engine.block_bytes = block_bytes
        return list(stream(engine, data, "blocks", lambda block: block))


@parametrize_with_checks([rs.TableEncoder()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", ["pandas", "objects", "categories", "dask", "csv", "parquet"])
def test_every_form_gives_the_same_features(tmp_path, form):
    X = {
        "pandas": lambda: TABLE,
        "objects": lambda: TABLE.to_numpy(),
        "categories": lambda: TABLE.astype({"town": "category", "paid": "boolean"}),
        "dask": lambda: dd.from_pandas(TABLE, npartitions=5),
    }.get(form, lambda: files(tmp_path, form))()
    encoder = rs.TableEncoder()
    found = encoder.fit_transform(X)
    if isinstance(found, rs.Dataset):
        blocks = blocks_of(found, 1_000)
        assert max(block.X.nbytes for block in blocks) <= 1_000
        assert_array_equal(np.concatenate([block.rows for block in blocks]), np.arange(N))
        found = np.concatenate([block.X for block in blocks])
    assert_allclose(np.asarray(found), by_hand(TABLE), atol=1e-5)
    assert " ".join(encoder.get_feature_names_out(TABLE.columns)) == (
        "size size_missing town=a town=b town=c town_missing paid "
        "day day_week_sin day_week_cos same"
    )


def test_columns_are_found_by_name_and_new_values_are_tolerated():
    encoder = rs.TableEncoder().fit(TABLE)
    new = TABLE[1:2].assign(town="unseen", paid=None, same=1e9, extra="x").iloc[:, ::-1]
    expected = by_hand(TABLE)[1]
    expected[2:7] = [0, 0, 0, 0, TABLE.paid.mean()]
    assert_allclose(encoder.transform(new)[0], expected, atol=1e-5)


def test_the_commonest_categories_do_not_depend_on_the_partitions(monkeypatch):
    table = pd.DataFrame({"word": list("zzzaaabb" + "qcqdqeqf"), "id": list("ABCDEFGHIJKLMNOP")})
    monkeypatch.setattr("reduce_svm.encoding.words.MOST_WORDS", 10)
    for X in (table, dd.from_pandas(table, npartitions=8)):
        with pytest.warns(UserWarning, match="'id' has over .* not used"):
            encoder = rs.TableEncoder(max_categories=2).fit(X)
        assert encoder.get_feature_names_out().tolist() == ["word=a", "word=q"]


def test_words_that_do_not_fit_are_counted_in_later_passes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"w{k}": rng.zipf(1.3, 3000) % k for k in (5, 200, 300, 400)})
    table = ("w" + table.astype(str)).mask(rng.random(table.shape) < 0.1)
    table.assign(id=[f"u{i}" for i in range(3000)]).to_parquet(tmp_path / "t.pq", row_group_size=99)
    monkeypatch.setattr("reduce_svm.readers.parquet.PIECE_BYTES", 50_000)
    monkeypatch.setattr("reduce_svm.encoding.words.MOST_WORDS", 500)
    monkeypatch.setattr("reduce_svm.estimators.encoder.LEAST_ROOM_A_THREAD", 30_000)
    with pytest.warns(UserWarning, match="'id' has over"):
        encoder = rs.TableEncoder(max_categories=20, n_jobs=2)
        encoder.fit(rs.read(tmp_path / "t.pq", format="parquet"))
    for name, code in zip(table, encoder.codes_[:-1], strict=True):
        counts = table[name].value_counts()
        commonest = sorted(counts.index, key=lambda word: (-counts[word], word))[:20]
        assert (code.categories, code.marks_gaps) == (sorted(commonest), True)


def test_an_array_of_numbers_is_encoded_as_their_table_is():
    X = np.random.default_rng(0).normal(1e6, 3, (50, 6))
    X[::7, 1], X[:, 2], X[:, 3], X[:, 4] = np.nan, X[:, 2] > 1e6, np.nan, 0.1
    for rows in (X, X[:, [0, 2]]):
        expected = rs.TableEncoder().fit_transform(pd.DataFrame(rows))
        assert_allclose(rs.TableEncoder().fit_transform(rows), expected, atol=1e-6)


def test_a_result_beyond_the_limit_is_refused_before_it_is_made():
    words = np.char.add("w", (np.arange(20_000) % 1000).astype(str))
    encoder = rs.TableEncoder(max_categories=1000, memory_limit="200MB", n_jobs=1)
    with pytest.raises(rs.MemoryLimitError, match=r"20,000 rows and 1,000 .* about 2\d\d"):
        encoder.fit_transform(pd.DataFrame({"word": words}))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d.%m.%y %H:%M", "%d %b %Y", "%B %d, %Y"])
def test_other_dates_are_not_taken_for_text_in_silence(form):
    with pytest.warns(UserWarning, match="'day' seems to hold dates"):
        rs.TableEncoder().fit(TABLE.assign(day=TABLE.day.dt.strftime(form)))


def test_times_with_offsets_are_the_same_instants():
    times = pd.DataFrame({"t": pd.date_range("2020", periods=999, freq="11h", tz="Asia/Tokyo")})
    encoder = rs.TableEncoder().fit(times)
    assert encoder.codes_[0].cycles == ["year", "week", "day"]
    assert_array_equal(encoder.transform(times.astype(str)), encoder.transform(times))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"day": "01/02/2024"}, "'day' has '01/02/2024' in row 0.*2024-01-31"),
        ({"size": "big"}, "'size' has 'big' in row 0.*numbers"),
        ({"size": np.inf}, "'size' has inf in row 0"),
        ({"town": 7}, r"'town' has 7.0 .*as_text=\['town'\]"),
        ({"town": ["a", 1] * (N // 2)}, "'town' cannot be encoded"),
    ],
)
def test_values_of_another_kind_are_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rs.TableEncoder().fit(TABLE).transform(TABLE.assign(**change))


def test_a_pipeline_parses_once_cleans_up_and_is_saved(tmp_path, monkeypatch):
    parsed, parse = [], CsvPiece.blocks
    monkeypatch.setattr(CsvPiece, "blocks", lambda *a: parsed.append(1) or parse(*a))
    weight = 1 + np.arange(N) % 3
    data = files(tmp_path, "csv", TABLE.assign(w=weight), weight="w")
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set(temporary_directory=str(scratch)):
        model = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC(tol=1e-6)).fit(data)
    assert (len(parsed), list(scratch.iterdir())) == (4, [])
    features = by_hand(TABLE)
    oracle = SVC(tol=1e-6).fit(features, Y, weight)
    rs.save(model, tmp_path / "m")
    model = rs.load(tmp_path / "m")
    assert_allclose(model.decision_function(TABLE), oracle.decision_function(features), atol=1e-4)
    assert_array_equal(model.predict(data).compute(), oracle.predict(features))
    assert model.score(data) == oracle.score(features, Y, weight)
    rs.write_predictions(model, data, tmp_path / "out.tsv")
    assert_array_equal(pd.read_csv(tmp_path / "out.tsv", sep="\t").key, np.arange(N) + 500)


def test_a_pipeline_on_a_cluster(tmp_path, client):
    features = by_hand(TABLE)
    expected = SVC(tol=1e-6).fit(features, Y).decision_function(features)
    frame = dd.from_pandas(TABLE.assign(y=Y), npartitions=3)
    for inputs in [(files(tmp_path, "csv"),), (frame.drop(columns="y"), frame.y)]:
        model = make_pipeline(rs.TableEncoder(), rs.TwoStageSVC(tol=1e-6)).fit(*inputs)
        assert_allclose(model.decision_function(inputs[0]).compute(), expected, atol=1e-4)


def test_ids_and_a_saved_index_give_no_features():
    table = pd.DataFrame({"Unnamed: 0": range(40), "id": [f"u{i}" for i in range(40)]})
    with pytest.warns(UserWarning, match="'id' repeats no value"):
        encoder = rs.TableEncoder().fit(table.assign(a=[0, 1] * 20))
        with pytest.raises(ValueError, match="No column is left"):
            rs.TableEncoder().fit(table)
    assert encoder.get_feature_names_out().tolist() == ["a"]
    assert encoder.transform(pd.DataFrame({"a": [1, 0]})).tolist() == [[1], [0]]
