import numpy as np
import pandas as pd
import pytest

from dask_uat import denoise
from dask_uat.models.strays import warn_of_strays

CORNER = np.array([500_000, 4_000_000])


def table_of(X, q=2**24):
    return denoise(X, np.zeros(len(X)), q=q)


def survey(n_rows, rng):
    return CORNER + 1000 * rng.random((n_rows, 2))


@pytest.mark.parametrize("q", [32, 2**24])
@pytest.mark.parametrize(("n_rows", "n_strays"), [(100, 1), (20_000, 1), (20_000, 15)])
def test_a_stray_is_named_with_the_bounds_of_the_rest(q, n_rows, n_strays):
    X = survey(n_rows, np.random.default_rng(0))
    X[:n_strays] = 0
    table = table_of(X, q)
    with pytest.warns(UserWarning, match=r"at \(0, 0\).*bounds"):
        bounds = warn_of_strays(table)
    expected = np.c_[X[n_strays:].min(axis=0), X[n_strays:].max(axis=0)]
    assert (np.abs(bounds - expected) <= 1.001 * table.grid.sides[:, None]).all()


def test_strays_on_both_sides_and_on_one_axis_are_found():
    X = survey(5000, np.random.default_rng(0))
    X[0, 0], X[1, 0], X[2, 1] = 0, 5e6, 4.1e6
    with pytest.warns(UserWarning, match="Of 3 stray samples"):
        bounds = warn_of_strays(table_of(X))
    np.testing.assert_allclose(bounds, np.c_[CORNER, CORNER + 1000], atol=2)


def test_a_stray_date_is_given_as_a_date():
    times = pd.Series(pd.date_range("2024-01-01", periods=500, freq="h"))
    times[7] = pd.Timestamp("1970-01-01")
    with pytest.warns(UserWarning, match=r"at \(1970-01-01\)"):
        warn_of_strays(table_of(times.to_frame("time")))


HONEST = {
    "two surveys": lambda rng: np.r_[survey(3000, rng), survey(2000, rng) - CORNER],
    "a small second survey": lambda rng: np.r_[survey(60_000, rng), survey(50, rng) - CORNER],
    "a ship's track": lambda rng: np.cumsum(rng.standard_t(2, (5000, 2)), axis=0),
    "a ship in port": lambda rng: np.r_[rng.normal(0, 1e-4, (5000, 2)), rng.random((90, 2))],
    "Cauchy": lambda rng: rng.standard_cauchy((5000, 2)),
    "log-normal": lambda rng: rng.lognormal(0, 3, (5000, 2)),
    "a few samples": lambda rng: rng.standard_cauchy((30, 2)),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_data_has_no_strays(name):
    for seed in range(10):
        assert warn_of_strays(table_of(HONEST[name](np.random.default_rng(seed)))) is None
