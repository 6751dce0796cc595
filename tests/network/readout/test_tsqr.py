import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_uat.network.readout.least_squares import solve_factor
from dask_uat.network.readout.tsqr import (
    diagonal_signs,
    factor_blocks,
    factor_if_well_conditioned,
    merge_factors,
    reduce_tree,
)

ROWS = np.random.default_rng(0).normal(size=(600, 7))


def unique(factor):
    return factor * diagonal_signs(factor)[:, None]


@given(st.lists(st.integers(0, len(ROWS)), max_size=20))
def test_any_blocks_give_numpys_factor(cuts):
    blocks = np.split(ROWS, sorted(cuts))
    parts = [dask.delayed(factor_blocks([block.copy()], 7)) for block in blocks]
    for factor in (
        factor_blocks([block.copy() for block in blocks], 7),
        factor_if_well_conditioned(blocks, 7),
        reduce_tree(parts, merge_factors, 7).compute(scheduler="sync"),
    ):
        np.testing.assert_allclose(unique(factor), unique(np.linalg.qr(ROWS, "r")), atol=1e-12)


def test_a_merge_leaves_its_inputs_alone():
    factors = [factor_blocks([block], 7) for block in np.split(ROWS, 2)]
    before = np.array(factors)
    merge_factors(*factors)
    np.testing.assert_array_equal(factors, before)


def test_cholesky_gives_up_early_on_nearly_equal_columns():
    blocks = iter([np.column_stack([ROWS[:, 0], ROWS[:, 0] + 1e-5 * ROWS[:, 1]])] * 5)
    assert factor_if_well_conditioned(blocks, 2) is None
    assert len(list(blocks)) == 4


def test_an_empty_block():
    rows = np.array([[1.0, 0, 1], [1, 1, 3], [1, 2, 5]])
    solution = solve_factor(factor_blocks([rows[:1], rows[1:1], rows[1:]], 3), 2)
    np.testing.assert_allclose(solution.coefficients[:, 0], [1, 2])


def test_a_rank_deficient_solve():
    rows = np.array([[1.0, 1, 2], [2, 2, 4], [3, 3, 6], [4, 4, 9]])
    solution = solve_factor(factor_blocks([rows], 3), 2)
    np.testing.assert_allclose(solution.coefficients[:, 0], [16 / 15, 16 / 15])
    assert solution.rank == 1


@pytest.mark.parametrize("size", [5, 300])
def test_the_condition_is_in_the_2_norm(size):
    rows = np.random.default_rng(0).normal(size=(size, size + 1))
    solution = solve_factor(factor_blocks([rows], size + 1), size)
    assert solution.condition == pytest.approx(np.linalg.cond(rows[:, :size]), rel=1e-5)
