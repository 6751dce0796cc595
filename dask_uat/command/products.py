"""The files that one fit of a surface gives: all checked before it, and written after."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from dask_uat.command import preview
from dask_uat.command.locations import (
    check_store,
    options_for,
    protect_inputs,
    require_apart,
    require_writable_folder,
)
from dask_uat.command.reading import Source
from dask_uat.command.reporting import warn
from dask_uat.cubes.geometry.request import lengths
from dask_uat.export import grids, plots
from dask_uat.export.destination import Destination
from dask_uat.models.protocol import Model
from dask_uat.samples import Samples

#: Given to ``--out``, .zarr is a model.
_GRID_SUFFIXES = set(grids.SUFFIXES) - {".zarr"}


@dataclass(frozen=True)
class Products:
    source: Source
    models: list[str]
    #: Each with the variable that it holds, or None for its default.
    grids: list[tuple[Destination, str | None]]
    pictures: list[Destination]
    overwrite: bool
    max_distance: Any
    #: The arguments of ``write_grid`` that choose its cells.
    cells: dict[str, Any]

    @classmethod
    def checked(cls, source: Source, flags: dict[str, Any]) -> "Products":
        """From the command's flags, if every path can be written."""
        cells = {name: flags[name] for name in ("spacing", "bounds", "align")}
        cells["spacing"] = None if cells["spacing"] == "auto" else cells["spacing"]
        products = cls(source, [], [], [], flags["overwrite"], flags["max_distance"], cells)
        error_maps = [] if flags["error_map"] is None else [flags["error_map"]]
        require_apart([*flags["outs"], *error_maps], source.storage)
        for path in flags["outs"]:
            products._add(path, flags["variable"])
        for path in error_maps:
            products._add_grid(path, "std")
        if flags["max_distance"] is not None and not (products.grids or products.pictures):
            warn("--max-distance is not kept in a model. Give it to `grid`, `plot` or `predict`.")
        return products

    def check_for(self, samples: Any, period: Any) -> None:
        """Refuse what these samples, or this table, could not give."""
        schema, spacing, bounds = samples.schema, self.cells["spacing"], self.cells["bounds"]
        if self.max_distance is not None:
            lengths(self.max_distance, schema, "max_distance", zero=True, infinite=True)
        grids.check_surface_grids(self.grids, schema, None, None)
        if self.grids or self.source.crs is not None:
            preview.check_crs(samples, bounds)
        if not self.grids or spacing is None:
            return
        lengths(spacing, schema, "spacing")
        extent = preview.extent_of(samples, bounds, period)
        try:
            grids.check_surface_grids(self.grids, schema, extent, spacing)
        except ValueError as error:
            if bounds is not None or not isinstance(samples, Samples):
                raise
            raise ValueError(
                f"{error} That is from some of the samples: all may need more."
            ) from None

    def write(self, model: Model) -> Iterator[str]:
        """Each path, once it is written. Models go first, since the rest can be made from one."""
        for path in self.models:
            model.save(path, **self._options(path))
            yield path
        reach = {"max_distance": self.max_distance}
        for grid, variable in self.grids:
            options = self.cells | reach | self._options(grid.name)
            grids.write_grid(model, grid.name, variable=variable, **options)
            yield grid.name
        for picture in self.pictures:
            plots.plot_model(model, picture.name, **reach, **self._options(picture.name))
            yield picture.name

    def _add(self, path: str, variable: str | None) -> None:
        suffix, storage = PurePosixPath(path).suffix.lower(), self.source.storage
        if suffix in _GRID_SUFFIXES:
            self._add_grid(path, variable)
        elif suffix in plots.SUFFIXES:
            self._check_file(path)
            self.pictures.append(plots.plot_destination(path, **self._options(path)))
        else:
            check_store(path, "surface", self.source.paths, self.overwrite, storage)
            self.models.append(path)

    def _add_grid(self, path: str, variable: str | None) -> None:
        self._check_file(path)
        self.grids.append((grids.grid_destination(path, **self._options(path)), variable))

    def _check_file(self, path: str) -> None:
        protect_inputs(path, *self.source.paths, storage=self.source.storage)
        require_writable_folder(path)

    def _options(self, path: str) -> dict[str, Any]:
        storage = options_for(path, self.source.storage)
        return {"overwrite": self.overwrite, "storage_options": storage}
