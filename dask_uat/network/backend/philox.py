"""The random stream on the CPU.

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
#: Counters in one pass. A tile holds their first outputs, then their second, third and fourth.
LANES = 256
TILE = 4 * LANES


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
def to_normals(bits: np.ndarray, tile: np.ndarray) -> None:
    """A pass of its own: fused with Philox, it runs out of registers and takes twice as long."""
    for lane in range(LANES):
        a, b, c, d = bits[lane], bits[LANES + lane], bits[2 * LANES + lane], bits[3 * LANES + lane]
        tile[lane], tile[LANES + lane] = box_muller(a, b)
        tile[2 * LANES + lane], tile[3 * LANES + lane] = box_muller(c, d)


@kernel
def bits_of_rows(words: Words, rows: np.ndarray, group: int, bits: np.ndarray) -> None:
    """A tile of words: one group of four columns, for ``LANES`` rows."""
    k0, k1, matrix = uint64(words[0]), uint64(words[1]), uint64(words[2])
    for lane in range(LANES):
        row = uint64(rows[lane])
        a, b, c, d = philox(row, row >> _HALF, uint64(group), matrix, k0, k1)
        bits[lane], bits[LANES + lane], bits[2 * LANES + lane], bits[3 * LANES + lane] = a, b, c, d


@kernel
def bits_of_groups(words: Words, row: int, first_group: int, bits: np.ndarray) -> None:
    """A tile of words: ``LANES`` groups of four columns, for one row."""
    k0, k1, matrix = uint64(words[0]), uint64(words[1]), uint64(words[2])
    low, high = uint64(row), uint64(row) >> _HALF
    for lane in range(LANES):
        a, b, c, d = philox(low, high, uint64(first_group + lane), matrix, k0, k1)
        bits[lane], bits[LANES + lane], bits[2 * LANES + lane], bits[3 * LANES + lane] = a, b, c, d
