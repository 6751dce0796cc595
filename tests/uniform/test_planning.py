import numpy as np
import pytest

from dask_uat import UniformRegressor, plan
from tests.reference import lattice, noisy_waves, waves


def test_fits_made_to_a_plan_meet_its_error():
    made = plan(error=0.5, lipschitz=6, sigma=0.5, d=2)
    assert made.n_samples < 300_000
    settings = {name: getattr(made, name) for name in ("q", "eps", "bounds", "max_clusters")}
    queries = lattice(181)
    for seed in range(5):
        model = UniformRegressor(**settings, smoothing=0).fit(*noisy_waves(made.n_samples, seed))
        assert np.abs(model.predict(queries) - waves(queries)).max() <= 0.5
        assert model.error_bound(lipschitz=6, sigma=0.5) <= 0.5


def test_without_noise_every_cube_needs_one_sample():
    made = plan(error=0.1, lipschitz=[1, 0], sigma=0, d=2, bounds=[(0, 10), (0, 5)])
    assert made.q == (106, 1)
    assert 106 * np.log(106) < made.n_samples < 3000


def test_a_plan_past_a_limit_warns():
    with pytest.warns(UserWarning, match="max-cubes|max_clusters") as caught:
        plan(error=0.001, lipschitz=6, sigma=1, d=3)
    assert len(caught) == 2


@pytest.mark.parametrize(
    "bad",
    [{"error": 0}, {"sigma": -1}, {"d": 0}, {"delta": 1.0}, {"lipschitz": np.nan}, {"d": 900}],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        plan(**{"error": 0.5, "lipschitz": 6, "sigma": 0.5, "d": 2} | bad)
