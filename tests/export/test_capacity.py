import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from dask_uat import denoise
from dask_uat.export import write_grid
from dask_uat.export.grids import check_surface_grids, grid_destination
from tests.export.fields import MAP, Field

EXTENT = np.array([[0, 1000.0], [0, 1000.0]])


@pytest.fixture
def free(monkeypatch):
    disk = SimpleNamespace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    return disk


def test_a_grid_too_large_for_the_disk_is_refused_unwritten(tmp_path, free):
    free.free = 10_000
    with pytest.raises(ValueError, match=r"70 × 45 cells may need 49.22 kiB.*spacing of 5 or more"):
        write_grid(Field(), tmp_path / "new" / "a.nc")
    assert not list(tmp_path.iterdir())


def test_the_spacing_that_is_offered_fits_all_the_files(tmp_path, free):
    free.free = 20_000_000
    files = [(grid_destination(tmp_path / name, False, None), None) for name in ("a.nc", "b.nc")]
    check_surface_grids(files[:1], MAP, EXTENT, 1)
    with pytest.raises(ValueError, match="may need") as refusal:
        check_surface_grids(files, MAP, EXTENT, 1)
    offered = float(re.search(r"spacing of (\S+) or more", str(refusal.value))[1])
    assert offered == 2
    check_surface_grids(files, MAP, EXTENT, offered)


@pytest.mark.parametrize("spacing", [(1e-7, 1000), 1e-320])
def test_a_side_too_long_for_the_format_is_refused(tmp_path, free, spacing):
    pytest.importorskip("rasterio")
    free.free = 10**18
    files = [(grid_destination(tmp_path / "a.tif", False, None), None)]
    with pytest.raises(ValueError, match="at most 2,147,483,647 cells a side"):
        check_surface_grids(files, MAP, EXTENT, spacing)


def test_a_sparse_table_needs_room_for_what_it_holds(tmp_path, free):
    free.free = 1_000_000
    table = denoise(np.eye(2), np.ones(2), q=1000)
    write_grid(table, tmp_path / "a.nc")
    assert (tmp_path / "a.nc").stat().st_size < free.free
