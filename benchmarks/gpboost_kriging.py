"""GPBoost's kriging, with Vecchia's approximation past a few thousand samples, as a peer."""

import numpy as np

from benchmarks.measure import timed

MATERN_SHAPES = (0.5, 1.5)
_MOST_EXACT = 2000


def gpboost_kriging(task, shape):
    """The seconds of the fit, and the mean and the spread of a new sample at each query."""
    import gpboost

    origin, size = task.X.min(axis=0), np.ptp(task.X, axis=0).max()
    centre, spread = task.y.mean(), task.y.std()
    model = gpboost.GPModel(
        gp_coords=(task.X - origin) / size,
        cov_function="matern",
        cov_fct_shape=shape,
        gp_approx="none" if len(task.y) <= _MOST_EXACT else "vecchia",
    )
    seconds, _ = timed(lambda: model.fit((task.y - centre) / spread, np.ones((len(task.y), 1))))
    found = model.predict(
        gp_coords_pred=(task.queries - origin) / size,
        X_pred=np.ones((len(task.queries), 1)),
        predict_var=True,
    )
    return seconds, centre + spread * found["mu"], spread * np.sqrt(found["var"])
