"""The compiled loop that parses LIBSVM text.

Numbers are rounded correctly. Short ones take one exact operation (Clinger, 1990), long ones a
64-bit product with a power of ten (after Lemire, 2021). The few for which that is too close to
call, and anything that is no plain decimal, are left for Python's `float`.
"""

import math
from fractions import Fraction

import numpy as np

from reduce_svm.arrays import Array
from reduce_svm.runtime.jit import no_alloc

MAX_INDEX = 2**31 - 2  # so that the width fits 32 bits too
FINE, BROKEN_PAIR, INDEX_OUT_OF_RANGE = range(3)

_NEWLINE, _SPACE, _HASH, _COLON, _PLUS, _MINUS, _DOT, _ZERO, _NINE = b"\n #:+-.09"
_TAB, _RETURN, _LOWER_E, _UPPER_E, _Q, _I, _D = b"\t\reEqid"
_MAX_EXPONENT = 280  # keeps every step clear of overflow and of subnormal numbers
_ROOM_FOR_A_DIGIT = np.uint64(10**18)
_EXACT_MANTISSA = np.uint64(2**53)
_EXACT_POWERS = np.array([float(10**k) for k in range(23)])
_U = np.uint64


def _powers_of_ten() -> tuple[Array, Array]:
    """Each power as 64 leading bits, and the scale that turns a product's high half to a value."""
    bits, scales = [], []
    for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1):
        power = Fraction(10) ** exponent
        scale = Fraction(2) ** math.frexp(power)[1]
        bits.append(int(power / scale * 2**64))
        scales.append(float(scale))
    return np.array(bits, np.uint64), np.array(scales)


_POWER_BITS, _POWER_SCALES = _powers_of_ten()


@no_alloc
def _to_float(mantissa: np.uint64, exponent: int) -> float:
    """mantissa x 10^exponent, or NaN where the rounding is in doubt."""
    if mantissa <= _EXACT_MANTISSA and abs(exponent) < len(_EXACT_POWERS):
        power = _EXACT_POWERS[abs(exponent)]
        return float(mantissa) / power if exponent < 0 else float(mantissa) * power
    if abs(exponent) > _MAX_EXPONENT or mantissa == 0:
        return np.nan
    # The product falls short by under 4 units, and by up to 19 more if digits were cut off.
    slack = _U(4) if mantissa < _ROOM_FOR_A_DIGIT else _U(23)
    scale = _POWER_SCALES[exponent + _MAX_EXPONENT]
    for shift in (32, 16, 8, 4, 2, 1):
        if mantissa >> _U(64 - shift) == 0:
            mantissa <<= _U(shift)
            scale *= 1.0 / (1 << shift)
    bits, half, low = _POWER_BITS[exponent + _MAX_EXPONENT], _U(32), _U(0xFFFFFFFF)
    high = (mantissa >> half) * (bits >> half)
    high += (mantissa >> half) * (bits & low) >> half
    high += (mantissa & low) * (bits >> half) >> half
    return float(high) * scale if float(high) == float(high + slack + _U(1)) else np.nan


@no_alloc
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@no_alloc
def _is_blank(byte: int) -> bool:
    return byte in (_SPACE, _TAB, _RETURN)


@no_alloc
def _ends_token(byte: int) -> bool:
    return _is_blank(byte) or byte in (_NEWLINE, _HASH)


@no_alloc
def _integer(text: Array, at: int) -> tuple[int, int]:
    """The digits at `at`, capped just above MAX_INDEX, and where they end."""
    value = 0
    while _is_digit(text[_U(at)]):
        value = min(value * 10 + (text[_U(at)] - _ZERO), MAX_INDEX + 1)
        at += 1
    return value, at


@no_alloc
def _number(text: Array, at: int) -> tuple[float, int]:
    """The token at `at` as a number, or NaN if Python must decide, and where it ends."""
    negative = text[_U(at)] == _MINUS
    at += negative or text[_U(at)] == _PLUS
    mantissa, exponent, first, in_fraction = _U(0), 0, at, False
    while True:
        byte = text[_U(at)]  # an unsigned position spares the check for a negative one
        if _is_digit(byte):
            if mantissa < _ROOM_FOR_A_DIGIT:
                mantissa = mantissa * _U(10) + _U(byte - _ZERO)
                exponent -= in_fraction
            else:
                exponent += not in_fraction
        elif byte == _DOT and not in_fraction:
            in_fraction = True
        else:
            break
        at += 1
    plain = at - first > in_fraction
    if byte in (_LOWER_E, _UPPER_E):
        sign = text[at + 1]
        first = at + 1 + (sign in (_MINUS, _PLUS))
        power, at = _integer(text, first)
        plain &= at > first
        exponent += -power if sign == _MINUS else power
    while not _ends_token(text[_U(at)]):
        plain = False
        at += 1
    value = _to_float(mantissa, exponent) if plain else np.nan
    return -value if negative else value, at


@no_alloc
def capacity(text: Array) -> tuple[int, int]:
    """The most rows and pairs that `text` can hold."""
    rows = pairs = 0
    for at in range(len(text)):
        rows += text[at] == _NEWLINE
        pairs += text[at] == _COLON
    return rows, pairs


@no_alloc
def parse(
    text: Array,
    lowest_index: int,
    labels: Array,
    row_starts: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    doubts: Array,
) -> tuple[int, int, int, int]:
    """Fill the arrays from `text`, which must end in a newline.

    Each row of `doubts` is a number left for Python: its slot, and its start and end in `text`.
    The slot is a position in `values`, or the complement (~) of one in `labels`.
    Returns a status, the position of the token at fault, and the counts of rows and doubts.
    """
    at = n_rows = n_pairs = n_doubts = 0
    in_row = False
    indptr[0] = 0
    while at < len(text):
        byte = text[_U(at)]
        if _is_blank(byte):
            at += 1
        elif byte == _NEWLINE:
            indptr[n_rows] = n_pairs
            in_row = False
            at += 1
        elif byte == _HASH:
            while text[at] != _NEWLINE:
                at += 1
        elif in_row and byte == _Q and text[at + 1] == _I and text[at + 2] == _D:
            if text[at + 3] != _COLON:
                return BROKEN_PAIR, at, n_rows, n_doubts
            while not _ends_token(text[at]):
                at += 1
        else:
            start = at
            if in_row:
                index, colon = _integer(text, at)
                if colon == at or text[_U(colon)] != _COLON or _ends_token(text[_U(colon + 1)]):
                    return BROKEN_PAIR, at, n_rows, n_doubts
                if not lowest_index <= index <= MAX_INDEX:
                    return INDEX_OUT_OF_RANGE, at, n_rows, n_doubts
                indices[_U(n_pairs)] = index
                start = colon + 1
            value, at = _number(text, start)
            if np.isnan(value):
                doubts[n_doubts, 0] = n_pairs if in_row else ~n_rows
                doubts[n_doubts, 1] = start
                doubts[n_doubts, 2] = at
                n_doubts += 1
            if in_row:
                values[_U(n_pairs)] = value
                n_pairs += 1
            else:
                labels[n_rows], row_starts[n_rows] = value, start
                n_rows += 1
                in_row = True
    return FINE, at, n_rows, n_doubts
