"""The random stream on the CPU, and the kernels that consume it while it is in the cache.

Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) turns the counter (row's low word, row's high
word, column // 4, matrix) into four words, and Box–Muller turns each two into two normals. Only
correctly rounded float32 operations are used, in a fixed order, which ``kernels.cu`` repeats.
"""

import numpy as np
from numpy import float32, int32, uint32, uint64

from dask_uat.runtime.jit import inlined, kernel

Words = tuple[int, int, int]

_LOW = uint64(0xFFFFFFFF)
_HALF = uint64(32)
_ROOT_HALF_BITS = 0x3F3504F3
#: Counters in one pass; their words stay in the first-level cache.
_LANES = 256


@inlined
def philox(
    c0: uint64, c1: uint64, c2: uint64, c3: uint64, k0: uint64, k1: uint64
) -> tuple[uint32, uint32, uint32, uint32]:
    """Words ride in the low halves of 64-bit lanes, which is what vector multipliers read."""
    for _ in range(10):
        first = (c0 & _LOW) * uint64(0xD2511F53)
        second = (c2 & _LOW) * uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (second >> _HALF) ^ c1 ^ k0, second, (first >> _HALF) ^ c3 ^ k1, first
        k0 += uint64(0x9E3779B9)
        k1 += uint64(0xBB67AE85)
    return uint32(c0), uint32(c1), uint32(c2), uint32(c3)


@inlined
def box_muller(radial: uint32, angular: uint32) -> tuple[float32, float32]:
    """Two normals from two words, with no branch and no call."""
    # radial + 1/2 = mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)).
    bits = int32(float32(float32(radial) + float32(0.5)).view(int32) - _ROOT_HALF_BITS)
    mantissa = int32((bits & 0x7FFFFF) + _ROOT_HALF_BITS).view(float32)
    octaves = float32(int32(32 - (bits >> 23)))
    # -2 ln(mantissa) = -4 atanh(s)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    t = s * s
    series = float32(4 / 5) + t * (float32(4 / 7) + t * float32(4 / 9))
    series = float32(4) + t * (float32(4 / 3) + t * series)
    radius = np.sqrt(octaves * float32(1.3862943611198906) - s * series)

    # The top 24 bits give an angle within 45 degrees of an axis, and the lowest two the axis.
    angle = (float32(int32(int32(angular) >> 8)) + float32(0.5)) * float32(np.pi / 2**25)
    t = angle * angle
    series = float32(1 / 120) + t * (float32(-1 / 5040) + t * float32(1 / 362880))
    sine = angle * (float32(1) + t * (float32(-1 / 6) + t * series))
    series = float32(1 / 24) + t * (float32(-1 / 720) + t * float32(1 / 40320))
    cosine = float32(1) + t * (float32(-1 / 2) + t * series)
    radius = -radius if angular & uint32(2) else radius
    swap = angular & uint32(1)
    return radius * (sine if swap else cosine), radius * (cosine if swap else sine)


@kernel
def _to_normals(radial: np.ndarray, angular: np.ndarray) -> None:
    """Overwrite two float32 arrays that hold the bits of words."""
    for lane in range(len(radial)):
        radial[lane], angular[lane] = box_muller(
            float32(radial[lane]).view(uint32), float32(angular[lane]).view(uint32)
        )


@kernel
def _group_of_rows(
    words: Words,
    rows: np.ndarray,
    group: int,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    d: np.ndarray,
) -> None:
    k0, k1, matrix = uint64(words[0]), uint64(words[1]), uint64(words[2])
    for lane in range(len(rows)):
        row = uint64(rows[lane])
        w0, w1, w2, w3 = philox(row, row >> _HALF, uint64(group), matrix, k0, k1)
        a[lane], b[lane] = uint32(w0).view(float32), uint32(w1).view(float32)
        c[lane], d[lane] = uint32(w2).view(float32), uint32(w3).view(float32)
    _to_normals(a, b)
    _to_normals(c, d)


@kernel
def fill_normals(words: Words, rows: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[column, i]`` to the entry of ``rows[i]``, for a multiple of four columns."""
    for group in range(len(out) // 4):
        a, b, c, d = out[4 * group], out[4 * group + 1], out[4 * group + 2], out[4 * group + 3]
        _group_of_rows(words, rows, group, a, b, c, d)


@kernel
def screen_rows(
    words: Words, start: int, stop: int, weights: np.ndarray, threshold: float, out: np.ndarray
) -> int:
    """List the rows whose product with some row of ``weights`` passes the threshold."""
    rows = np.empty(_LANES, np.int64)
    normals = np.empty((weights.shape[1], _LANES), float32)
    products = np.empty((len(weights), _LANES), float32)
    highest = np.empty(_LANES, float32)
    found = 0
    for first in range(start, stop, _LANES):
        for lane in range(_LANES):
            rows[lane] = first + lane
            highest[lane] = -np.inf
        fill_normals(words, rows, normals)
        np.dot(weights, normals, products)
        for code in range(len(weights)):
            for lane in range(_LANES):
                product = products[code, lane]
                highest[lane] = product if product > highest[lane] else highest[lane]
        for lane in range(min(_LANES, stop - first)):
            out[found] = first + lane
            found += highest[lane] > threshold
    return found


@kernel
def _row_of_groups(words: Words, row: int, first_group: int, out: np.ndarray) -> None:
    """Entries of one row, with column 4 * (first_group + i) + j at ``j * _LANES + i``."""
    k0, k1, matrix = uint64(words[0]), uint64(words[1]), uint64(words[2])
    low, high = uint64(row), uint64(row) >> _HALF
    for lane in range(_LANES):
        w0, w1, w2, w3 = philox(low, high, uint64(first_group + lane), matrix, k0, k1)
        out[lane] = uint32(w0).view(float32)
        out[_LANES + lane] = uint32(w1).view(float32)
        out[2 * _LANES + lane] = uint32(w2).view(float32)
        out[3 * _LANES + lane] = uint32(w3).view(float32)
    _to_normals(out[:_LANES], out[_LANES : 2 * _LANES])
    _to_normals(out[2 * _LANES : 3 * _LANES], out[3 * _LANES :])


@kernel
def add_sparse_product(
    words: Words,
    rows: np.ndarray,
    starts: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    first_column: int,
    out: np.ndarray,
) -> None:
    """Add to ``out[code, i]`` the stream's column ``first_column + i`` times a CSR matrix."""
    tile = 4 * _LANES
    normals = np.empty(tile, float32)
    sums = np.empty((len(out), tile))
    stop = first_column + out.shape[1]
    for first in range(first_column - first_column % 4, stop, tile):
        sums[:] = 0.0
        for number in range(len(rows)):
            _row_of_groups(words, rows[number], first // 4, normals)
            for entry in range(starts[number], starts[number + 1]):
                total, value = sums[codes[entry]], values[entry]
                for lane in range(tile):
                    total[lane] += value * normals[lane]
        for code in range(len(out)):
            for column in range(max(first, first_column), min(first + tile, stop)):
                place = column - first
                out[code, column - first_column] += sums[code, place % 4 * _LANES + place // 4]
