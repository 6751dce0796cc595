"""The steps of the demo: scatter, fit, score and draw."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from dask.utils import format_bytes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from dask_uat import NetworkRegressor, SurfaceRegressor, UniformRegressor, open_samples
from dask_uat.command.locations import check_store
from dask_uat.command.reporting import note, print_lines
from dask_uat.command.terrain import Terrain
from dask_uat.export.destination import KIND_ATTRIBUTE, ZARR_FORMAT, Destination
from dask_uat.export.drawing.colours import relief

_NOISE = 50.0
_INPUTS, _TARGET = ["east", "north"], "height"
_CHUNK_ROWS = 500_000
_TEST_POINTS = 200_000
_DRAWN_SAMPLES = 30_000
#: Each estimator by its name in the report, with the name of its store.
_ESTIMATORS: dict[str, tuple[Any, str]] = {
    "surface": (SurfaceRegressor, "surface.zarr"),
    "network": (NetworkRegressor, "network.zarr"),
    "uniform": (UniformRegressor, "model.zarr"),
}


@dataclass(frozen=True)
class _Result:
    """One estimator's fit, scored against the true terrain."""

    name: str
    model: Any
    seconds: float
    rmse: float
    worst: float
    #: None for the network, which no theorem covers.
    bound: float | None
    n_bytes: int

    def lines(self) -> dict[str, str]:
        return {
            f"{self.name} error": f"{self.rmse:.1f} m RMSE and {self.worst:.0f} m at worst",
            f"{self.name} error bound": "none" if self.bound is None else f"{self.bound:.0f} m",
            f"{self.name} size": f"{format_bytes(self.n_bytes)}, fitted in {self.seconds:.1f} s",
        }


def run_demo(folder: Path, n_samples: int, overwrite: bool) -> None:
    source, picture = folder / "samples.zarr", folder / "demo.png"
    stores = {name: folder / store for name, (_, store) in _ESTIMATORS.items()}
    to_source = Destination.checked(source, kind="demo", suffixes=[".zarr"], overwrite=overwrite)
    to_picture = Destination.checked(picture, kind="plot", suffixes=[".png"], overwrite=overwrite)
    for store in stores.values():
        check_store(str(store), "model", (), overwrite, {})
    terrain, random = Terrain.jacksboro(), np.random.default_rng(0)

    note(f"Scattering {n_samples:,} samples over a terrain, with {_NOISE:g} m of noise...")
    with to_source.draft() as draft:
        _write_samples(terrain, n_samples, random, draft)
    samples = open_samples(source, inputs=_INPUTS, target=_TARGET)
    points, results = terrain.scatter(_TEST_POINTS, random), []
    for name, (estimator, _) in _ESTIMATORS.items():
        note(f"Fitting a {estimator.__name__} (a first run also compiles the kernels)...")
        start = time.perf_counter()
        model = estimator().fit(samples)
        seconds = time.perf_counter() - start
        model.save(stores[name], overwrite=overwrite)
        errors = np.abs(model.predict(points) - terrain.height(points))
        bound = None
        if estimator is not NetworkRegressor:
            bound = float(model.error_bound(lipschitz=terrain.steepest_slope, sigma=_NOISE))
        rmse, size = float(np.sqrt(np.mean(errors**2))), _bytes_in(stores[name])
        results.append(_Result(name, model, seconds, rmse, errors.max(), bound, size))

    with to_picture.draft() as draft:
        rows = zarr.open_group(source.absolute(), mode="r")
        _draw(terrain, rows, n_samples, results).savefig(draft, dpi=110)
    print_lines(
        {
            "samples": f"{n_samples:,} in {format_bytes(_bytes_in(source))}, with {_NOISE:g} m of "
            "noise in each",
            **{label: text for result in results for label, text in result.lines().items()},
            "errors are": f"against the true terrain, at {_TEST_POINTS:,} new points",
            "bounds assume": f"that noise, and the steepest slope ({terrain.steepest_slope:.2f}) "
            "everywhere; they hold with probability 0.95",
            "picture": picture,
            "next": f"dask-uat info {stores['surface']}",
        }
    )


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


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


def _draw(terrain: Terrain, samples: zarr.Group, n_samples: int, results: list[_Result]) -> Figure:
    width, depth = terrain.size
    pixels = np.stack(np.meshgrid(np.linspace(0, width, 500), np.linspace(0, depth, 500)), axis=-1)
    scale = Normalize(terrain.heights.min(), terrain.heights.max())
    figure = Figure(figsize=(17, 3.9), layout="compressed")
    panels = figure.subplots(1, 2 + len(results), sharex=True, sharey=True)

    east, north, height = (
        np.asarray(samples[name][:_DRAWN_SAMPLES])  # type: ignore[index]
        for name in [*_INPUTS, _TARGET]
    )
    panels[0].scatter(east / 1000, north / 1000, 2.5, height, norm=scale, cmap="terrain", lw=0)
    panels[0].set_title(f"{len(east):,} of {n_samples:,} samples")
    surfaces: dict[str, Callable[[np.ndarray], np.ndarray]] = {"truth": terrain.height}
    surfaces |= {f"{r.name}, {r.rmse:.1f} m RMSE": r.model.predict for r in results}
    place: dict[str, Any] = {"origin": "lower", "extent": (0, width / 1000, 0, depth / 1000)}
    for panel, (title, surface) in zip(panels[1:], surfaces.items(), strict=True):
        heights = surface(pixels.reshape(-1, 2)).reshape(pixels.shape[:2])
        image = panel.imshow(heights, norm=scale, cmap="terrain", **place)
        panel.imshow(relief(heights, depth / width), **place)
        panel.set_title(title)
    for panel in panels:
        panel.set(xlabel="east (km)", aspect="equal")
    panels[0].set_ylabel("north (km)")
    figure.colorbar(image, ax=panels, label="height (m)")
    return figure
