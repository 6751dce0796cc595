import dask.array as da
import numpy as np

from dask_uat import UniformRegressor
from tests.reference import noisy_waves


def test_a_large_raster_is_lazy_and_equals_the_dataset(client, monkeypatch):
    monkeypatch.setattr("dask_uat.cubes.geometry.chunks._CHUNK_VALUES", 500)
    X, y = noisy_waves(300)
    model = UniformRegressor(q=(37, 21), smoothing=1, eps=2).fit(X, np.c_[y, -y])
    raster = model.raster(max_distance=0.03)
    assert isinstance(raster.variables["std"], da.Array)
    assert raster.variables["std"].npartitions > 2
    assert raster.to_xarray().compute().identical(model.to_xarray(max_distance=0.03))
