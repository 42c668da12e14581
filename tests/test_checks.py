import dask
import pytest
from dask.base import tokenize

import reduce_svm as rs
from tests.samples import blobs


@pytest.mark.parametrize("kind", [rs.TwoStageSVC, rs.linear.LinearSVC, rs.machines.NuSVC])
def test_dask_sees_a_model_with_its_fitted_state(kind):
    """As it would not if the parameters were the fields of a dataclass."""
    X, y = blobs(60)
    first, second = kind().fit(X, y), kind().fit(-X, y)
    assert tokenize(first) != tokenize(second)
    (computed,) = dask.compute([first, dask.delayed(int)()])
    assert (computed[0].predict(X) == first.predict(X)).all()
