import numpy as np
import pytest

from dask_uat.network.readout.ridge import choose_ridge


@pytest.mark.parametrize("n_rows", [25, 200])
def test_the_chosen_ridge_maximises_the_marginal_likelihood(n_rows):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(n_rows, 40)) * 0.8 ** np.arange(40)
    target = matrix @ random.normal(size=40) + random.normal(0, 0.3, n_rows)
    factor = np.linalg.qr(np.column_stack([matrix, target, np.zeros(n_rows)]), mode="r")

    def cost(ridge):
        covariance = np.eye(n_rows) + matrix @ matrix.T / ridge
        square = target @ np.linalg.solve(covariance, target)
        return n_rows * np.log(square) + np.linalg.slogdet(covariance)[1]

    best = min(np.geomspace(1e-4, 100, 120), key=cost)
    assert choose_ridge(factor, 40, n_rows) == pytest.approx(best, rel=0.25)
