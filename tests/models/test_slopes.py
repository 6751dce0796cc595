import re

import numpy as np
import pytest

from dask_uat import UniformRegressor, denoise
from dask_uat.models.assumptions import Assumptions
from dask_uat.models.slopes import Boxes, check_table_slope, warn_of_slopes
from tests.reference import noisy_waves

pytestmark = pytest.mark.filterwarnings("error:The samples refute")


def shown_slope(caught):
    return float(re.search(r"at least ([\d.e+-]*\d)", str(caught[0].message)).group(1))


def check(table, lipschitz, sigma):
    assumed = Assumptions.parse(table.schema, lipschitz, sigma, 0.05)
    check_table_slope(table, assumed, assumed.sigma)


def test_the_least_slope_allows_for_the_boxes_and_the_noise():
    boxes = Boxes(np.array([[0.5], [3.5]]), np.array([0.5]), np.array([[0], [10]]), np.ones((2, 1)))
    warn_of_slopes([boxes], np.array([2.0]))
    with pytest.warns(UserWarning, match="lipschitz=1.9:") as caught:
        warn_of_slopes([boxes], np.array([1.9]))
    assert shown_slope(caught) == (10 - 2) / (3 + 1)


@pytest.mark.parametrize("settings", [{}, {"q": 2000, "smoothing": 0}, {"q": None}])
@pytest.mark.filterwarnings("ignore:The points have more")
def test_a_model_refutes_a_gentle_slope_and_accepts_the_true_one(settings):
    model = UniformRegressor(**settings, max_clusters=50).fit(*noisy_waves(20_000))
    model.error_bound(lipschitz=6, sigma=0.5)
    with pytest.warns(UserWarning, match="refute lipschitz=0.01") as caught:
        model.error_bound(lipschitz=0.01, sigma=0.5)
    assert 1.5 < shown_slope(caught) < 6
    assert caught[0].filename == __file__


@pytest.mark.parametrize("q", [7, 100, (3, 5000), 2**20])
@pytest.mark.parametrize("sigma", [0, 0.01, 1])
def test_a_plane_of_exactly_the_given_slope_is_never_refuted(q, sigma):
    rng = np.random.default_rng(0)
    X = rng.random((5000, 2)) * [1, 100]
    y = X @ [3, 0.04] + rng.normal(0, sigma, len(X))
    table = denoise(X, y, q=q, sample_weight=rng.random(len(X)))
    check(table, np.sqrt(2) * np.array([3, 0.04]), sigma)
    with pytest.warns(UserWarning, match="times what it allows"):
        check(table, [0.01, 0.001], sigma)


def test_a_cliff_is_found_at_the_finest_scale():
    X = np.random.default_rng(0).random((100_000, 2))
    with pytest.warns(UserWarning, match="refute") as caught:
        check(denoise(X, 1.0 * (X[:, 0] > 0.5), q=200, bounds=[(0, 1)] * 2), 10, 0)
    assert shown_slope(caught) > 80


def test_pure_noise_does_not_refute_a_flat_field():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        check(denoise(rng.random((5000, 2)), rng.normal(0, 1, (5000, 3)), q=64), 0, 1)
