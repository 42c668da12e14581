import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics.pairwise import polynomial_kernel

from reduce_svm.linear import (
    Degree2,
    Hashed,
    LinearSVC,
    Spectrum,
    VirtualExamples,
    VirtualImages,
    WeightedDegree,
    WeightedSpectrum,
)
from tests.linear import explicit
from tests.linear.explicit import written_out


def agrees(features, X, expected, copies=1):
    np.testing.assert_allclose(written_out(features, X, copies), expected, atol=1e-12)
    w = np.random.default_rng(0).normal(size=expected.shape[1])
    np.testing.assert_allclose(features.dot(X, w), expected @ w, atol=1e-11)


def with_zeros(density, shape=(6, 7)):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    X[2] = 0
    return X


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("density", "coef0"), [(1, 2.0), (0.3, 0.5), (0.5, 0)])
def test_degree2_gives_the_polynomial_kernel(layout, density, coef0):
    X = with_zeros(density)
    expected = explicit.degree2(X, 0.7, coef0)
    np.testing.assert_allclose(expected @ expected.T, polynomial_kernel(X, X, 2, 0.7, coef0))
    agrees(Degree2(0.7, coef0), layout(X), expected)


@pytest.mark.parametrize(
    ("kind", "between", "itself"), [(WeightedDegree, 11 / 3, 16 / 3), (WeightedSpectrum, 22 / 3, 8)]
)
def test_worked_values(kind, between, itself):
    first, second = written_out(kind(3, normalize=False), ["ACGTAC", "ACGAAC"])
    assert (first @ second, first @ first) == pytest.approx((between, itself))


@settings(max_examples=25)
@given(
    st.lists(st.text("ABC", max_size=9), min_size=1, max_size=4), st.integers(1, 4), st.booleans()
)
def test_string_maps(strings, order, normalize):
    weights, choice = explicit.order_weights(order), {"normalize": normalize, "alphabet": "CAB"}
    agrees(Spectrum(order, **choice), strings, explicit.kmers(strings, {order: 1}, **choice))
    agrees(WeightedSpectrum(order, **choice), strings, explicit.kmers(strings, weights, **choice))
    equal = [(string + "ABC")[:3] for string in strings]
    agrees(WeightedDegree(order, **choice), equal, explicit.kmers(equal, weights, True, **choice))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_hashing_is_a_signed_matrix(layout):
    X = with_zeros(0.9)
    agrees(Hashed(bits=2), layout(X), X @ explicit.hashing_matrix(7, 2, 0))
    expected = explicit.degree2(X) @ explicit.hashing_matrix(36, 4, 5)
    agrees(Hashed(Degree2(), bits=4, seed=5), layout(X), expected)


def test_hashed_kmers_beyond_64_bits_keep_their_kernel():
    first = "ACGT" * 10
    strings, order = [first, first[:-1] + "A", "T" + first[1:]], 40
    rows = written_out(Hashed(WeightedDegree(order, normalize=False), bits=21), strings)
    weights = explicit.order_weights(order)
    whole = sum(weight * (41 - k) for k, weight in weights.items())
    np.testing.assert_allclose(rows @ rows[0], [whole, whole - 1, whole - 1], atol=0.1)


def test_degree2_of_a_million_columns_can_be_hashed():
    X = sp.csr_array(([1.0, 2, 3, 1], [0, 999_999, 500, 999_999], [0, 2, 4]), (2, 1_000_000))
    rows = written_out(Hashed(Degree2()), X)
    np.testing.assert_allclose(rows @ rows.T, ((X @ X.T).toarray() + 1) ** 2)


@pytest.mark.parametrize("shape", [(5, 7), (4, 3, 2)])
def test_images_move_as_scipy_moves_them(shape):
    X, rest = np.random.default_rng(0).random((2, np.prod(shape))), [0] * (len(shape) - 2)
    edge, centre = {"order": 1, "mode": "nearest"}, (np.array(shape) - 1) / 2
    zoom = np.array([1 / 1.2, 1 / 1.2, *[1] * len(rest)])
    expected = []
    for image in X.reshape(-1, *shape):
        moves = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]
        expected += [ndimage.shift(image, [*move, *rest], **edge) for move in moves]
        expected.append(ndimage.rotate(image, 20, reshape=False, **edge))
        expected.append(ndimage.affine_transform(image, np.diag(zoom), centre * (1 - zoom), **edge))
    features = VirtualImages(shape, shift=1, rotations=[20], scalings=[1.2])
    agrees(features, X, np.reshape(expected, (14, -1)), copies=7)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_users_transforms(layout):
    X = with_zeros(0.6)
    features = VirtualExamples([lambda X: X[:, ::-1], lambda X: 2 * X], Degree2())
    copies = np.stack([X, X[:, ::-1], 2 * X], axis=1).reshape(-1, 7)
    agrees(features, layout(X), explicit.degree2(copies), copies=3)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("degree2", "'features'"),
        (Degree2(gamma=0), "'gamma'"),
        (Degree2(coef0=-1), "'coef0'"),
        (Hashed(bits=33), "'bits'"),
        (Hashed(VirtualImages((2, 3))), "outermost"),
        (VirtualImages((2, 2)), "'shape'"),
        (VirtualImages((2, 3), scalings=[0]), "'scalings'"),
        (VirtualImages((2, 3), rotations=5), "'rotations'"),
        (VirtualExamples(np.negative), "list of functions"),
        (VirtualExamples([np.negative], Spectrum()), "map of numbers"),
        (VirtualExamples([lambda X: X[:, 1:]]), r"transforms\[0\] turns the shape"),
        (VirtualExamples([np.negative, lambda X: X * np.nan]), r"transforms\[1\] gives NaN"),
    ],
)
def test_bad_maps_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(features=features).fit(*explicit.blobs())


def test_vectors_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match=r"w must have the shape \(6,\)"):
        Degree2().dot(np.ones((3, 2)), np.ones(5))
    with pytest.raises(ValueError, match=r"amounts must have the shape \(3,\)"):
        Degree2().add(np.ones((3, 2)), np.ones(4), np.ones(6))
