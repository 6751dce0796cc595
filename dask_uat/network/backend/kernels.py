"""CPU kernels that use the random stream a tile at a time, while it is in the cache."""

import numpy as np

from dask_uat.network.backend.philox import (
    LANES,
    TILE,
    Words,
    bits_of_groups,
    bits_of_rows,
    to_normals,
)
from dask_uat.network.backend.simd import CODES, COLUMNS, raise_highest
from dask_uat.runtime.jit import inlined, kernel


@kernel
def _scratch(size: int) -> np.ndarray:
    """Float32 memory that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(size + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + size]


@kernel
def fill_normals(words: Words, rows: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[column, i]`` to that column's entry in ``rows[i]``."""
    lanes = np.empty(LANES, np.int64)
    bits, tile = _scratch(TILE).view(np.uint32), _scratch(TILE)
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(LANES):
            lanes[lane] = rows[first + min(lane, count - 1)]
        for column in range(len(out)):
            if column % 4 == 0:
                bits_of_rows(words, lanes, column // 4, bits)
                to_normals(bits, tile)
            source, target = tile[column % 4 * LANES :], out[column, first:]
            for lane in range(count):
                target[lane] = source[lane]


@kernel
def screen_rows(
    words: Words,
    start: int,
    weights: np.ndarray,
    lengths: np.ndarray,
    threshold: float,
    out: np.ndarray,
) -> int:
    """Of ``len(out)`` rows, list those whose product with a row of weights passes the threshold.

    Both sides of ``weights`` are multiples of four, and its rows ``CODES * i`` onwards, for
    ``CODES`` rows, are zero beyond ``lengths[i]``.
    """
    lanes = np.empty(LANES, np.int64)
    bits, highest = _scratch(TILE).view(np.uint32), _scratch(LANES)
    tiles = _scratch(weights.shape[1] * LANES)
    normals = tiles.reshape(-1, LANES)
    found = 0
    for first in range(0, len(out), LANES):
        for lane in range(LANES):
            lanes[lane] = start + first + lane
            highest[lane] = -np.inf
        for group in range(len(normals) // 4):
            bits_of_rows(words, lanes, group, bits)
            to_normals(bits, tiles[group * TILE :])
        for lane in range(0, LANES, COLUMNS):
            for number in range(len(lengths)):
                raise_highest(weights, CODES * number, lengths[number], normals, lane, highest)
        for lane in range(min(LANES, len(out) - first)):
            out[found] = lanes[lane]
            found += highest[lane] > threshold
    return found


@kernel
def add_sparse_product(
    words: Words, rows: np.ndarray, weights: np.ndarray, first_column: int, out: np.ndarray
) -> None:
    """``out += weights @ stream[rows, first_column:...]``, skipping the zero weights."""
    starts, codes = np.empty(len(rows) + 1, np.int64), np.empty(weights.size + 1, np.int32)
    starts[0] = 0
    for number in range(len(rows)):
        starts[number + 1] = _list_nonzero(weights, number, codes, starts[number])
    bits, tile = _scratch(TILE).view(np.uint32), _scratch(TILE)
    sums = _scratch(2 * len(out) * TILE).view(np.float64).reshape(-1, TILE)
    stop = first_column + out.shape[1]
    for first in range(first_column - first_column % 4, stop, TILE):
        sums.fill(0.0)
        for number in range(len(rows)):
            bits_of_groups(words, rows[number], first // 4, bits)
            to_normals(bits, tile)
            for entry in range(starts[number], starts[number + 1]):
                code = codes[entry]
                weight = weights[code, number]
                for lane in range(TILE):
                    sums[code, lane] += weight * tile[lane]
        for code in range(len(out)):
            for column in range(max(first, first_column), min(first + TILE, stop)):
                place = column - first
                out[code, column - first_column] += sums[code, place % 4 * LANES + place // 4]


@kernel
def add_sparse_gram(values: np.ndarray, gram: np.ndarray) -> None:
    """Add the lower triangle of ``values @ values.T``, skipping the zero values."""
    n_codes, n_neurons = values.shape
    # Codes are taken in order, so a neuron's list holds the codes that pair with this one.
    counts = np.empty(n_neurons, np.int64)
    counts.fill(0)
    partners, amounts = np.empty((n_neurons, n_codes), np.uint32), np.empty((n_neurons, n_codes))
    firing = np.empty(n_neurons + 1, np.int32)
    for code in range(n_codes):
        for entry in range(_list_nonzero(values.T, code, firing, 0)):
            neuron = firing[entry]
            value, count = values[code, neuron], counts[neuron]
            partners[neuron, count], amounts[neuron, count] = code, value
            counts[neuron] = count + 1
            for other in range(count + 1):
                gram[code, partners[neuron, other]] += value * amounts[neuron, other]


@inlined
def _list_nonzero(matrix: np.ndarray, column: int, out: np.ndarray, end: int) -> int:
    """Append the rows at which a column is not zero to ``out[:end]``, and give the new end."""
    for row in range(len(matrix)):
        out[end] = row
        end += matrix[row, column] != 0
    return end
