"""The steps of the demo: scatter, fit, score and draw."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zarr
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dask_uat import UniformRegressor, open_samples
from dask_uat.command.locations import check_store
from dask_uat.command.reporting import note, print_lines
from dask_uat.command.summaries import model_summary
from dask_uat.command.terrain import Terrain
from dask_uat.export.destination import KIND_ATTRIBUTE, ZARR_FORMAT, Destination

_NOISE = 50.0
_INPUTS, _TARGET = ["east", "north"], "height"
_CHUNK_ROWS = 500_000
_TEST_POINTS = 200_000
_DRAWN_SAMPLES = 30_000


def run_demo(folder: Path, n_samples: int, overwrite: bool) -> None:
    source, store, picture = (folder / name for name in ("samples.zarr", "model.zarr", "demo.png"))
    to_source = Destination.checked(source, kind="demo", suffixes=[".zarr"], overwrite=overwrite)
    to_picture = Destination.checked(picture, kind="plot", suffixes=[".png"], overwrite=overwrite)
    check_store(str(store), "model", (), overwrite, {})
    terrain, random = Terrain.jacksboro(), np.random.default_rng(0)

    note(f"Scattering {n_samples:,} samples over a terrain, with {_NOISE:g} m of noise...")
    with to_source.draft() as draft:
        _write_samples(terrain, n_samples, random, draft)
    note("Fitting with automatic settings (a first run also compiles the kernels)...")
    start = time.perf_counter()
    model = UniformRegressor().fit(open_samples(source, inputs=_INPUTS, target=_TARGET))
    seconds = time.perf_counter() - start
    model.save(store, overwrite=overwrite)

    points = terrain.scatter(_TEST_POINTS, random)
    errors = np.abs(model.predict(points) - terrain.height(points))
    rmse = float(np.sqrt(np.mean(errors**2)))
    bound = model.error_bound(lipschitz=terrain.steepest_slope, sigma=_NOISE)
    with to_picture.draft() as draft:
        _draw(terrain, zarr.open_group(source, mode="r"), model, rmse).savefig(draft, dpi=110)
    print_lines(
        {
            "model": model_summary(model.summary()),
            "fit time": f"{seconds:.1f} s",
            "noise": f"{_NOISE:g} m in each sample",
            "error": f"{rmse:.1f} m RMSE and {errors.max():.0f} m at worst, against the true "
            f"terrain at {_TEST_POINTS:,} new points",
            "error bound": f"{float(bound):.0f} m in every occupied cube, with probability 0.95",
            "bound assumes": f"that noise, and the terrain's steepest slope "
            f"({terrain.steepest_slope:.2f}) everywhere",
            "picture": picture,
            "next": f"dask-uat info {store}",
        }
    )


def _write_samples(
    terrain: Terrain, n_samples: int, random: np.random.Generator, path: Path
) -> None:
    root = zarr.create_group(path, zarr_format=ZARR_FORMAT, attributes={KIND_ATTRIBUTE: "demo"})
    arrays = [
        root.create_array(name, shape=(n_samples,), chunks=(_CHUNK_ROWS,), dtype="float32")
        for name in [*_INPUTS, _TARGET]
    ]
    for start in range(0, n_samples, _CHUNK_ROWS):
        points = terrain.scatter(min(_CHUNK_ROWS, n_samples - start), random).astype(np.float32)
        heights = terrain.height(points) + random.normal(0, _NOISE, len(points))
        for array, column in zip(arrays, [*points.T, heights], strict=True):
            array[start : start + len(points)] = column


def _draw(terrain: Terrain, samples: zarr.Group, model: UniformRegressor, rmse: float) -> Figure:
    width, depth = terrain.size
    pixels = np.stack(np.meshgrid(np.linspace(0, width, 700), np.linspace(0, depth, 700)), axis=-1)
    scale = Normalize(terrain.heights.min(), terrain.heights.max())
    figure = Figure(figsize=(13, 4.6), layout="compressed")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)

    east, north, height = (
        np.asarray(samples[name][:_DRAWN_SAMPLES])  # type: ignore[index]
        for name in [*_INPUTS, _TARGET]
    )
    panels[0].scatter(east / 1000, north / 1000, 2.5, height, norm=scale, cmap="terrain", lw=0)
    panels[0].set_title(f"{len(east):,} of {model.table_.n_samples:,} samples, {_NOISE:g} m noise")
    surfaces: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "truth": terrain.height,
        f"fit, {rmse:.1f} m RMSE": model.predict,
    }
    for panel, (title, surface) in zip(panels[1:], surfaces.items(), strict=True):
        image = panel.imshow(
            surface(pixels.reshape(-1, 2)).reshape(pixels.shape[:2]),
            origin="lower",
            extent=(0, width / 1000, 0, depth / 1000),
            norm=scale,
            cmap="terrain",
        )
        panel.set_title(title)
    for panel in panels:
        panel.set(xlabel="east (km)", aspect="equal")
    panels[0].set_ylabel("north (km)")
    figure.colorbar(image, ax=panels, label="height (m)")
    return figure
