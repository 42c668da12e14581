"""Virtual examples: each row also trains in variants that keep its label, made when needed."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from reduce_svm.arrays import Array, Matrix, stack_rows, take_rows, to_dense
from reduce_svm.checks import check_real, check_whole, refuse
from reduce_svm.linear.chunk import Chunk
from reduce_svm.linear.features import FeatureMap, inner_features
from reduce_svm.runtime.jit import no_alloc


class _Virtual(FeatureMap):
    """Variant 0 is the row itself. The variants share the row's weight equally."""

    features: FeatureMap | None

    @property
    def plain(self) -> FeatureMap:
        return self._inner if hasattr(self, "_inner") else inner_features(self.features)

    def _bind(self) -> int:
        inner = inner_features(self.features)
        if inner.reads_strings:
            raise refuse("features", inner, "a map of numbers, to have virtual examples")
        self.copies = self._count_variants()
        self._inner: FeatureMap = inner.bound(self.width)
        return self._inner.size

    def entries(self, lengths: Any) -> Any:
        return self._inner.entries(lengths)

    def chunk(self, X: Matrix, examples: Array) -> Chunk:
        rows, variants = np.divmod(examples, self.copies)
        return self._inner.chunk(self._vary(take_rows(X, rows), variants), np.arange(len(rows)))

    def _count_variants(self) -> int:
        raise NotImplementedError

    def _vary(self, X: Matrix, variants: Array) -> Matrix:
        raise NotImplementedError


class VirtualExamples(_Virtual):
    """Trains on each row and on what each of your functions makes of it.

    Parameters
    ----------
    transforms : list of functions
        Each takes a matrix of some rows, and returns one of the same shape. It must give the same
        result for a row every time.
    features : feature map, default=None
        Applied after the transform.
    """

    def __init__(
        self, transforms: Sequence[Callable[[Any], Any]], features: FeatureMap | None = None
    ) -> None:
        self.transforms = transforms
        self.features = features

    def _count_variants(self) -> int:
        if not (isinstance(self.transforms, list | tuple) and all(map(callable, self.transforms))):
            raise refuse("transforms", self.transforms, "a list of functions")
        return 1 + len(self.transforms)

    def _vary(self, X: Matrix, variants: Array) -> Matrix:
        parts = [self._apply(v, X[np.flatnonzero(variants == v)]) for v in np.unique(variants)]
        return take_rows(stack_rows(parts), np.argsort(np.argsort(variants, kind="stable")))

    def _apply(self, variant: int, X: Matrix) -> Matrix:
        if not variant:
            return X
        made: Any = self.transforms[variant - 1](X)
        made = (sp.csr_array if sp.issparse(made) else np.asarray)(made, dtype=float)
        if made.shape != X.shape:
            raise ValueError(
                f"transforms[{variant - 1}] turns the shape {X.shape} to {made.shape}."
            )
        if sp.issparse(made):
            made.check_format()
            made.sum_duplicates()
        if not np.isfinite(made.data if sp.issparse(made) else made).all():
            raise ValueError(f"transforms[{variant - 1}] gives NaN or infinity.")
        return made


class VirtualImages(_Virtual):
    """Trains on each image, and on shifted, rotated and scaled versions of it.

    Pixels are interpolated bilinearly, and those beyond the edge repeat the edge.

    Parameters
    ----------
    shape : (height, width) or (height, width, channels)
        Of the image that each row holds, in C order.
    shift : int, default=1
        Adds the moves of 1 to this many pixels up, down, left and right.
    rotations : list of float, default=()
        In degrees, anticlockwise about the centre.
    scalings : list of float, default=()
        Factors; above 1 enlarges.
    features : feature map, default=None
        Applied after the transform.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        shift: int = 1,
        rotations: Sequence[float] = (),
        scalings: Sequence[float] = (),
        features: FeatureMap | None = None,
    ) -> None:
        self.shape = shape
        self.shift = shift
        self.rotations = rotations
        self.scalings = scalings
        self.features = features

    def entries(self, lengths: Any) -> Any:
        return super().entries(0 * lengths + self.width)  # a variant of a sparse row is dense

    def _count_variants(self) -> int:
        shape = self.shape if isinstance(self.shape, list | tuple) else ()
        whole = all(isinstance(side, Integral) and int(side) > 0 for side in shape)
        if not (len(shape) in (2, 3) and whole and math.prod(shape) == self.width):
            raise refuse("shape", self.shape, f"two or three sides of {self.width} values in all")
        self._limits = np.array(shape[:2]) - 1
        pixels = np.indices(shape[:2]).reshape(2, -1).T
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        sources = np.clip(self._sources(pixels), 0, self._limits)[:, :, None]
        nearest = np.floor(sources) + corners
        shares = (1 - np.abs(sources - nearest)).prod(axis=-1)
        places = np.minimum(nearest, self._limits) @ [shape[1], 1]
        channels = np.arange(self.width // len(pixels))[:, None]
        places = (places[:, :, None] * len(channels) + channels).astype(np.uint32)
        self._places = places.reshape(len(sources), self.width, 4)
        self._shares = np.repeat(shares, len(channels), axis=1)
        return len(sources)

    def _sources(self, pixels: Array) -> Array:
        """Shape (variants, pixels, 2): where each of the `pixels` (pixels, 2) comes from."""
        centre, sources = self._limits / 2, [pixels]
        if check_whole("shift", self.shift, 0) > max(self.shape):
            raise refuse("shift", self.shift, "within the image")
        for step in range(1, self.shift + 1):
            sources += [pixels + step * np.array(way) for way in ((1, 0), (-1, 0), (0, 1), (0, -1))]
        for angle in np.radians(_numbers("rotations", self.rotations, "finite", -math.inf)):
            cos, sin = np.cos(angle), np.sin(angle)
            sources.append(centre + (pixels - centre) @ [[cos, -sin], [sin, cos]])
        factors = _numbers("scalings", self.scalings, "positive", 0)
        return np.array(sources + [centre + (pixels - centre) / factor for factor in factors])

    def _vary(self, X: Matrix, variants: Array) -> Matrix:
        images, out = np.array(to_dense(X), float, order="C"), np.empty(X.shape)
        _resample(images, variants, self._places, self._shares, out)
        return out


def _numbers(name: str, values: Any, kind: str, above: float) -> list[float]:
    wanted = f"a list of {kind} numbers"
    if not isinstance(values, list | tuple):
        raise refuse(name, values, wanted)
    return [check_real(name, value, wanted, above) for value in values]


@no_alloc
def _resample(X: Array, variants: Array, places: Array, shares: Array, out: Array) -> None:
    for i in range(len(X)):
        image, where, share = X[i], places[variants[i]], shares[variants[i]]
        for pixel in range(X.shape[1]):
            total = 0.0
            for corner in range(4):
                total += share[pixel, corner] * image[where[pixel, corner]]
            out[i, pixel] = total
