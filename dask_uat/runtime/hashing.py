"""A fixed hash of 64-bit integers, for orders and shards that no chunking can change."""

import numpy as np

from dask_uat.runtime.jit import inlined, kernel


@inlined
def mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser. It is one-to-one, so distinct values never tie."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def hash_ids(ids: np.ndarray, seed: int = 0) -> np.ndarray:
    """A uint64 hash of (seed, id) for each id."""
    return _hash_ids(ids, np.uint64((seed + 1) % 2**64))


@kernel
def _hash_ids(ids: np.ndarray, seed: np.uint64) -> np.ndarray:
    hashes = np.empty(len(ids), np.uint64)
    salt = mix(seed)
    for row in range(len(ids)):
        hashes[row] = mix(np.uint64(ids[row]) ^ salt)
    return hashes
