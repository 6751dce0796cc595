"""The random stream in plain NumPy, with library logarithms and sines in float64."""

import numpy as np


def philox(counter, key):
    c0, c1, c2, c3 = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    k0, k1 = key
    for _ in range(10):
        high0, low0 = divmod(c0 * 0xD2511F53, 2**32)
        high1, low1 = divmod(c2 * 0xCD9E8D57, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def box_muller(radial, angular):
    uniform = (radial.astype(np.float32) + np.float32(0.5)).astype(np.float64) / 2**32
    radius = np.sqrt(-2 * np.log(uniform)) * np.where(angular & 2, -1, 1)
    angle = ((angular.astype(np.uint32).view(np.int32) >> 8) + 0.5) * np.pi / 2**25
    angle = np.where(angular & 1, np.pi / 2 - angle, angle)
    return radius * np.cos(angle), radius * np.sin(angle)


def normals(seed, matrix, rows, n_columns):
    """Rows × columns."""
    rows = np.asarray(rows, np.uint64)[:, None]
    counter = rows % 2**32, rows >> 32, np.arange(-(-n_columns // 4)), int(matrix)
    a, b, c, d = philox(counter, (seed % 2**32, seed >> 32))
    groups = np.stack([*box_muller(a, b), *box_muller(c, d)], axis=-1)
    return groups.reshape(len(rows), -1)[:, :n_columns]
