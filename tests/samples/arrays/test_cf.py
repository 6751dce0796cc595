import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dask_uat.samples import open_samples
from tests.samples.reading import read

NOLEAP = {"units": "days since 1970-01-01", "calendar": "noleap"}


@pytest.mark.filterwarnings("error::xarray.SerializationWarning")
@pytest.mark.parametrize(
    ("dtype", "stored", "attributes", "expected"),
    [
        ("f8", [1, np.nan], NOLEAP, 86400),
        ("i4", [1, -1], NOLEAP | {"missing_value": -1}, 86400),
        ("f4", [1, -999.9], {"missing_value": -999.9}, 1),
        ("i4", [1], {}, 1),
        ("f4", [1], {"units": "mm since last reading"}, 1),
        ("i1", [-56, -1], {"_Unsigned": "true", "missing_value": 255}, 200),
    ],
)
def test_one_value_and_one_missing_cell(tmp_path, dtype, stored, attributes, expected):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        dataset.createDimension("row", 2)
        variable = dataset.createVariable("x", dtype, ("row",))
        variable.set_auto_maskandscale(False)
        variable[: len(stored)] = np.array(stored, dtype)
        variable.setncatts(attributes)
    assert_array_equal(read(open_samples(tmp_path / "a.nc", inputs="x")), [[expected], [np.nan]])
