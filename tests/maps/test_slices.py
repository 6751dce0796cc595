"""The dates of a grid's slices."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from dask_uat import SurfaceRegressor, denoise
from dask_uat.export import write_grid

DAYS = pd.date_range("2021-01-20 09:00", periods=45)


def fitted(dates):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(400), "time": rng.choice(dates, 400)})
    return SurfaceRegressor().fit(X, X.x + X.time.dt.day / 9)


@pytest.mark.parametrize("dates", [DAYS.delete([3, 4, 20]), DAYS[::7]], ids=["gaps", "weekly"])
def test_regular_samples_get_a_slice_at_each_step(dates):
    model, every = fitted(dates), pd.date_range(dates[0], dates[-1], freq=dates[1] - dates[0])
    assert list(model.to_xarray().indexes["time"]) == list(every)
    some = model.to_xarray(bounds=[(0, 1), ("2021-02-01", "2021-02-20")]).indexes["time"]
    assert list(some) == [day for day in every if "2021-02-01" < str(day) < "2021-02-20"]


def test_a_grid_steps_by_months_and_a_fit_refuses_to(tmp_path):
    model = fitted(DAYS + pd.to_timedelta(np.random.default_rng(0).integers(80_000, size=45), "s"))
    write_grid(model, tmp_path / "a.nc", spacing=[0.5, "1MS"])
    found = xr.load_dataset(tmp_path / "a.nc")
    assert list(found.indexes["time"]) == list(pd.date_range("2021-01", "2021-03", freq="MS"))
    at = pd.DataFrame({"x": [0.25], "time": pd.Timestamp("2021-02-01")})
    assert found.prediction[1, 0] == pytest.approx(model.predict(at)[0])
    with pytest.raises(ValueError, match="no duration of fixed length"):
        denoise(DAYS, np.zeros(45), spacing="1MS")
