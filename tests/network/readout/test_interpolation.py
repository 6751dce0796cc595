import numpy as np
import pytest

from dask_uat import Encoder
from dask_uat.network.encoding import position_codes, spread_codes
from dask_uat.network.readout import solve_readout


def design_of(n_codes, seed=0):
    return Encoder(max(4096, 4 * n_codes), random_state=seed).design(spread_codes(n_codes, seed))


@pytest.mark.parametrize(
    ("n_codes", "n_seeds"), [(1, 3), (2, 20), (3, 20), (5, 10), (33, 5), (257, 1), (2048, 1)]
)
def test_the_default_width_interpolates(n_codes, n_seeds):
    for seed in range(n_seeds):
        design = design_of(n_codes, seed)
        values = np.random.default_rng(seed).normal(size=(n_codes, 2))
        readout = solve_readout(design, values)
        np.testing.assert_allclose(design @ readout.coefficients, values, atol=1e-9)
        np.testing.assert_allclose(readout.fitted, values, atol=1e-9)
        assert readout.rank == n_codes
        assert readout.residual < 1e-9


def test_offsets_and_scales_lose_nothing():
    wiggle = np.cos(np.arange(100))
    values = np.column_stack([1e9 + wiggle, 1e-300 * wiggle, 1e300 * wiggle, np.full(100, 7.0)])
    fitted = solve_readout(design_of(100), values).fitted
    np.testing.assert_array_equal(fitted[:, [0, 3]], values[:, [0, 3]])
    np.testing.assert_allclose(fitted[:, 1:3], values[:, 1:3], rtol=1e-8)


def test_values_that_overflow_the_coefficients_are_refused():
    with pytest.raises(ValueError, match="Rescale y"):
        solve_readout(design_of(100), 1.7e308 * np.cos(np.arange(100))[:, None])


@pytest.mark.parametrize(
    ("width", "codes"),
    [(8, spread_codes(30, 0)), (4096, position_codes(np.array([[0.1], [0.5], [0.5 + 1e-14]])))],
)
def test_a_fit_that_does_not_interpolate_names_the_remedy(width, codes):
    with pytest.raises(ValueError, match=r"does not interpolate.*width.*spread.*eps"):
        solve_readout(Encoder(width).design(codes), np.arange(len(codes))[:, None])


def test_a_singular_design_may_still_interpolate():
    design = Encoder(4096).design(spread_codes(2, 0)[[0, 1, 1]])
    readout = solve_readout(design, np.array([[1.0], [4.0], [4.0]]))
    np.testing.assert_allclose(readout.fitted[:, 0], [1, 4, 4])
    assert readout.rank == 2
