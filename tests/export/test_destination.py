import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from dask_uat.export import plot_model, write_grid, write_predictions
from dask_uat.store import swap
from tests.export.killing import contents
from tests.export.models import fit, surface, survey

NAMES = ["rows.parquet", "rows.csv", "rows.zarr", "grid.nc", "grid.zarr", "grid.tif", "plot.png"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's system calls")


def write(path, model=None, **options):
    model = surface() if model is None else model
    if path.suffix == ".tif":
        pytest.importorskip("rasterio")
    if path.stem == "rows":
        return write_predictions(model, survey()[["east", "north"]], path, **options)
    return (write_grid if path.stem == "grid" else plot_model)(model, path, **options)


@contextmanager
def files_limited_to(n_bytes):
    """Writes fail part of the way through a file, as they do on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_replaced_without_overwrite(tmp_path, name):
    path = tmp_path / "new [folder]" / name
    write(path)
    before = contents(path)
    with pytest.raises(FileExistsError, match="--overwrite"):
        write(path, surface(target=("a", "b")))
    assert contents(path) == before
    write(path, surface(target=("a", "b")), overwrite=True)
    assert contents(path) != before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["rows.csv", "rows.zarr", "grid.zarr"])
def test_a_folder_of_other_things_is_never_replaced(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "thesis.tex").write_text("years of work")
    with pytest.raises(FileExistsError, match="never overwritten"):
        write(tmp_path / name, overwrite=True)
    assert (tmp_path / name / "thesis.tex").read_text() == "years of work"


@pytest.mark.parametrize(
    "make",
    [
        lambda path: surface().save(path),
        lambda path: write_grid(surface(), path),
        lambda path: survey().to_xarray().to_zarr(path, zarr_format=2),
    ],
    ids=["model", "grid", "samples"],
)
def test_a_zarr_store_of_another_kind_is_never_replaced(tmp_path, make):
    make(path := tmp_path / "rows.zarr")
    before = contents(path)
    with pytest.raises(FileExistsError, match="not an earlier prediction output"):
        write(path, overwrite=True)
    assert contents(path) == before


def test_a_link_and_the_permissions_survive(tmp_path):
    (real := tmp_path / "real.csv").write_text("earlier")
    real.chmod(0o600)
    (link := tmp_path / "rows.csv").symlink_to(real)
    write(link, overwrite=True)
    assert link.is_symlink()
    assert "prediction" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_folder_is_replaced_where_there_is_no_exchange(tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    write(path := tmp_path / "grid.zarr")
    rename = os.rename

    def fail_for_the_draft(source, target):
        if Path(source).name == "draft.zarr":
            raise OSError(errno.EIO, "lost the server")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", fail_for_the_draft)
        with pytest.raises(OSError, match="lost the server"):
            write(path, variable="std", overwrite=True)
    assert "prediction" in xr.open_zarr(path)
    write(path, variable="std", overwrite=True)
    assert list(xr.open_zarr(path)) == ["std"]
    assert list(tmp_path.iterdir()) == [path]


@on_linux
@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, name):
    frame = survey()
    large = fit(frame[["east", "north"]], np.round(frame["depth"]) * np.pi, q=400)
    write(path := tmp_path / name)
    before = contents(path)
    with pytest.raises(OSError, match=f"no space to write .*{name}"), files_limited_to(2000):
        write(path, large, overwrite=True)
    assert contents(path) == before
    assert list(tmp_path.iterdir()) == [path]


@on_linux
def test_a_kill_at_any_step_leaves_the_earlier_output_or_the_new(tmp_path):
    paths = [tmp_path / name for name in ("rows.parquet", "rows.zarr", "grid.nc", "grid.zarr")]
    result = subprocess.run(
        [sys.executable, "-m", "tests.export.killing", *paths],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    kills = [int(line.split()[1]) for line in result.stdout.splitlines()]
    assert len(kills) == len(paths)
    assert min(kills) >= 4
