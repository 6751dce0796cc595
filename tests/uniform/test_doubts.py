import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from tests.reference import lattice, noisy_waves

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
QUICK = {"max_clusters": 20}


@pytest.mark.parametrize("settings", [{}, {"q": 64}])
def test_a_stray_position_draws_a_warning_unless_bounds_are_given(settings):
    X, y = noisy_waves(2000)
    X = np.r_[[[0, 0]], [500_000, 4_000_000] + 1000 * X[1:]]
    with pytest.warns(UserWarning, match=r"stray.*\(0, 0\).*bounds") as caught:
        UniformRegressor(**settings, **QUICK).fit(X, y)
    assert caught[0].filename == __file__
    UniformRegressor(**settings, **QUICK, bounds=[(0, 6e5), (0, 5e6)]).fit(X, y)


@pytest.mark.parametrize("settings", [{}, {"q": 40}])
def test_repeated_rows_draw_a_warning(settings):
    X, y = noisy_waves(2000)
    with pytest.warns(UserWarning, match="Rows are repeated: about 67%"):
        UniformRegressor(**settings, **QUICK).fit(np.tile(X, (3, 1)), np.tile(y, 3))


def test_replicates_and_flat_fields_are_no_repeats():
    X, y = noisy_waves(6000)
    UniformRegressor(**QUICK).fit(np.tile(X[:2000], (3, 1)), y)
    UniformRegressor(**QUICK).fit(denoise(X, X[:, 0] > 0.5, q=16))
    UniformRegressor(q=20, **QUICK).fit(lattice(40), np.floor(19.99 * lattice(40)[:, 0]))
