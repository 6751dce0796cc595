import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from dask_uat import UniformRegressor, denoise, open_samples
from dask_uat.export import write_predictions
from tests.samples.reading import read

ROWS = pd.DataFrame(
    {
        "East": [0.0, 1, 2, 3],
        "time": pd.date_range("2024-01-01", periods=4, tz="Asia/Tokyo"),
        "z": [1, -9999, 3, 4],
        "site": ["a", "a", "b", "a"],
        7: 1.0,
    }
)
NAMED = ROWS.rename(columns=str)
KINDS = {
    "pandas": ROWS,
    "indexed": ROWS.set_index("time"),
    "backed by Arrow": NAMED.convert_dtypes(dtype_backend="pyarrow"),
    "dask": dd.from_pandas(NAMED, npartitions=3),
    "indexed dask": dd.from_pandas(NAMED.set_index("time"), npartitions=2),
    "Arrow": pa.Table.from_pandas(NAMED),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_is_a_source_like_any_other(kind):
    options = {"weight": "7", "where": "site == 'a'", "nodata": -9999, "crs": 32610}
    samples = open_samples(KINDS[kind], inputs=["east", "time"], target="z", **options)
    assert (samples.schema.input_names, samples.crs) == (("East", "time"), "EPSG:32610")
    seconds = [time.timestamp() for time in ROWS.time]
    assert_array_equal(read(samples), np.c_[ROWS.East, seconds, [1, np.nan, 3, 4], ROWS[7]])
    table = denoise(samples, q=1)
    assert (table.mean, table.dropped) == (2.5, {"missing": 1, "outside": 0, "filtered": 1})


@pytest.mark.parametrize("kind", ["pandas", "dask"])
def test_predictions_keep_its_columns_and_time_zone(kind, tmp_path):
    model = UniformRegressor(q=1).fit(ROWS[["East", "time"]], ROWS[7])
    assert isinstance(model.predict(open_samples(KINDS[kind])), np.ndarray) == (kind == "pandas")
    write_predictions(model, KINDS[kind], tmp_path / "p.parquet", keep="site")
    written = pd.read_parquet(tmp_path / "p.parquet")
    assert (list(written.site), list(written.time)) == (list(ROWS.site), list(ROWS.time))
    assert str(written.time.dt.tz) == "Asia/Tokyo"


@pytest.mark.parametrize("kind", ["pandas", "dask"])
def test_bad_columns_are_named_on_opening(kind):
    with pytest.raises(ValueError, match="'site' of the frame holds text"):
        open_samples(KINDS[kind], inputs="East", target="site")
    with pytest.raises(ValueError, match="'site' of the frame holds text"):
        UniformRegressor().fit(open_samples(KINDS[kind], inputs="site", target="z"))
    with pytest.raises(ValueError, match="the frame has no column 'depth'"):
        open_samples(KINDS[kind], inputs="East", target="depth")


def test_a_score_of_lazy_rows_leaves_out_missing_ones():
    X, y = np.arange(8.0)[:, None], np.c_[np.arange(8.0) ** 2, np.ones(8)]
    model = UniformRegressor(q=2, smoothing=0).fit(X, y)
    rows = pd.DataFrame(np.c_[X, y], columns=["a", "b", "c"])
    rows.loc[8], rows.loc[9] = (np.nan, 1, 1), (1, np.nan, 1)
    lazy = dd.from_pandas(rows, npartitions=3)
    assert model.score(lazy[["a"]], lazy[["b", "c"]]) == pytest.approx(model.score(X, y))
    with pytest.raises(ValueError, match=r"1 column.*has 2"):
        model.score(lazy[["a"]], lazy.b)
