import hashlib

import numpy as np
import pytest
from scipy import stats

from dask_uat.network.backend import cpu, philox
from dask_uat.network.backend.stream import LARGEST_NORMAL, Matrix, Stream
from tests.network.backend import reference

# Philox4x32-10 in the known-answer file of Random123 (D. E. Shaw Research).
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]
FAR_ROWS = np.array([0, 1, 2**32 - 1, 2**32, 2**32 + 1, 2**62 - 1])


@pytest.fixture(scope="module")
def sample():
    """64 columns × 65,536 rows."""
    return cpu.normals(Stream(1, Matrix.FIRST_LAYER), np.arange(2**16), 64)


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_published_known_answers(counter, key, answer):
    row = np.uint64(counter[0] | counter[1] << 32).astype(np.int64)
    bits = np.empty(philox.TILE, np.uint32)
    philox.bits_of_rows((*key, counter[3]), np.full(philox.LANES, row), counter[2], bits)
    assert tuple(bits[:: philox.LANES]) == answer
    philox.bits_of_groups((*key, counter[3]), row, counter[2], bits)
    assert tuple(bits[:: philox.LANES]) == answer


def test_pinned_normals():
    """Stored models rest on these: a change here is a change of the format."""
    stream = Stream(2**40 + 7, Matrix.FIRST_LAYER)
    assert cpu.normals(stream, FAR_ROWS, 1)[0].tolist() == [
        -1.074812650680542,
        0.6916725635528564,
        -0.10830260068178177,
        1.7944300174713135,
        0.4005822241306305,
        -0.9097518920898438,
    ]
    many = cpu.normals(stream, np.arange(2**32 - 5000, 2**32 + 5000), 37).astype("<f4")
    assert hashlib.sha256(many).hexdigest()[:32] == "c94bbde4bec827b579ed47761b3389a9"
    assert [int(matrix) for matrix in Matrix] == [0, 1, 2, 3, 4, 5, 6, 7, 256]


@pytest.mark.parametrize("seed", [0, 5, 2**64 - 1])
def test_equals_box_muller_with_library_functions(seed):
    rows = np.concatenate([FAR_ROWS, np.arange(3000)])
    drawn = cpu.normals(Stream(seed, 3), rows, 11).T
    np.testing.assert_allclose(drawn, reference.normals(seed, 3, rows, 11), rtol=1e-6)


def test_the_extreme_words_give_finite_normals():
    bits = np.zeros(philox.TILE, np.uint32)
    bits[1 : philox.LANES] = 2**32 - np.arange(1, philox.LANES)
    tile = np.empty(philox.TILE, np.float32)
    philox.to_normals(bits, tile)
    assert 6.76 < np.abs(tile).max() < LARGEST_NORMAL


def test_an_entry_does_not_depend_on_what_else_is_drawn(sample):
    rows = np.array([40_000, 3, 257, 3])
    np.testing.assert_array_equal(cpu.normals(Stream(1, 1), rows, 6), sample[:6, rows])


def test_moments_and_distribution(sample):
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(sample**power) - mean) < 4 * np.sqrt(variance / sample.size)
    assert stats.kstest(sample[:8].ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize("level", [2, 3, 4, 4.5])
def test_tails(sample, level):
    expected = sample.size * stats.norm.sf(level)
    for count in (np.sum(sample > level), np.sum(sample < -level)):
        assert abs(count - expected) < 4 * np.sqrt(expected)


def test_rows_columns_seeds_and_matrices_are_uncorrelated(sample):
    rows = np.arange(2**16)
    others = [cpu.normals(Stream(1, 1), rows + lag, 64) for lag in (1, 2, 256, 2**32)]
    others += [cpu.normals(Stream(*name), rows, 64) for name in [(2, 1), (1 + 2**32, 1), (1, 2)]]
    others += [np.roll(sample, lag, axis=0) for lag in (1, 2, 4)]
    for other in others:
        assert abs(np.mean(sample * other)) < 4 / np.sqrt(sample.size)
        assert abs(np.mean((sample**2 - 1) * (other**2 - 1))) < 12 / np.sqrt(sample.size)
