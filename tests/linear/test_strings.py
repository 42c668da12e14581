import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import reduce_svm as rs
from reduce_svm.linear import Hashed, LinearSVC, Spectrum, WeightedDegree, WeightedSpectrum
from tests.linear.explicit import dna

STRINGS, Y = dna()
TABLE = pd.DataFrame({"dna": STRINGS, "site": Y})
FORMS = {
    "unicode": lambda: np.array(STRINGS),
    "bytes": lambda: np.array(STRINGS, "S"),
    "column": lambda: np.array(STRINGS, object)[:, None],
    "series": lambda: TABLE["dna"],
    "categories": lambda: TABLE["dna"].astype("category"),
    "chunked": lambda: pd.concat([TABLE["dna"][:50], TABLE["dna"][50:]]),
    "table": lambda: TABLE[["dna"]],
    "dask array": lambda: da.from_array(np.array(STRINGS), chunks=50),
    "dask series": lambda: dd.from_pandas(TABLE, npartitions=3)["dna"],
}


def model(features=None):
    return LinearSVC(features=features or Hashed(WeightedDegree(4), bits=12))


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_model(form):
    expected, fitted = model().fit(STRINGS, Y), model().fit(FORMS[form](), Y)
    np.testing.assert_array_equal(fitted.coef_, expected.coef_)
    np.testing.assert_array_equal(fitted.predict(FORMS[form]()), expected.predict(STRINGS))
    assert fitted.n_features_in_ == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("features", [None, WeightedSpectrum(3)])
def test_files(tmp_path, suffix, features):
    path = tmp_path / f"sites.{suffix}"
    getattr(TABLE.assign(other=1), f"to_{suffix}")(path, index=False)
    fitted = model(features).fit(rs.read(path, target="site", columns=["dna"]))
    expected = model(features).fit(STRINGS, Y)
    np.testing.assert_allclose(fitted.coef_, expected.coef_, atol=1e-9)

    rs.save(fitted, tmp_path / "model.rsvm")
    loaded, wider = rs.load(tmp_path / "model.rsvm"), rs.read(path, target="site")
    assert rs.evaluate(loaded, wider)["accuracy"] == expected.score(STRINGS, Y)
    rs.write_predictions(loaded, wider, tmp_path / "out.csv", decision=True)
    written = pd.read_csv(tmp_path / "out.csv")["decision"]
    np.testing.assert_allclose(written, expected.decision_function(STRINGS), atol=1e-8)
    with pytest.raises(ValueError, match="reads one column, but the data has 2"):
        model().fit(wider)


def test_on_a_cluster(client):
    frame = dd.from_pandas(TABLE, npartitions=3)
    fitted = model().fit(frame["dna"], frame["site"])
    assert fitted.report_.exact and fitted.score(frame["dna"], frame["site"]) > 0.95


def test_cross_validation():
    assert cross_val_score(model(), STRINGS, Y, cv=3).mean() > 0.9


def test_spectra_take_any_lengths():
    strings = ["", "A", "GGGGGGGGGG", "AAAAA", "GGG", "CAAAC"]
    fitted = model(Spectrum(2)).fit(strings, [0, 0, 1, 0, 1, 0])
    assert fitted.predict(["G" * 500, "AAA", ""]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("ACGTNCGTACGT", "letter 'N' is not in the alphabet 'ACGT': position 4 of row 77"),
        ("ACGTéCGTACG", "letter 'é' .* row 77"),
        ("ACGT", "one length, 12, but there are 4 letters in row 77"),
        ("", "0 letters in row 77"),
        (None, "there is None in row 77"),
        (5, "there is 5 in row 77"),
    ],
)
def test_a_bad_string_is_named_by_its_row(bad, message):
    strings, fitted = [*STRINGS[:77], bad, *STRINGS[78:]], model().fit(STRINGS, Y)
    with pytest.raises(ValueError, match=message):
        fitted.fit(strings, Y)
    with pytest.raises(ValueError, match=message):
        fitted.predict(strings)


def test_a_later_partition_of_another_length_is_refused():
    strings = pd.Series(STRINGS[:60] + [string + "A" for string in STRINGS[60:]])
    with pytest.raises(ValueError, match="13 letters in row 60"):
        model().fit(dd.from_pandas(strings, npartitions=2), Y)


@pytest.mark.parametrize("X", ["ACGT", [], np.ones((4, 2)), np.ones(4), [["A", "C"]] * 4])
def test_what_is_no_list_of_strings(X):
    with pytest.raises(ValueError, match="must hold"):
        model().fit(X, [0, 1, 0, 1])


@pytest.mark.parametrize("wrong", [{"alphabet": "AAC"}, {"alphabet": "Aé"}, {"order": 0}])
def test_bad_parameters(wrong):
    with pytest.raises(ValueError, match=repr(*wrong)):
        model(Spectrum(**wrong)).fit(STRINGS, Y)


def test_too_many_features_ask_for_hashing():
    with pytest.raises(rs.MemoryLimitError, match="hash the features"):
        model(WeightedDegree(20)).fit(STRINGS, Y)
