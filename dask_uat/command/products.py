"""The files that one fit of a surface gives: all checked before it, and written after."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from dask_uat.command import preview
from dask_uat.command.locations import (
    check_store,
    map_files,
    options_for,
    protect_inputs,
    require_apart,
    require_writable_folder,
)
from dask_uat.command.options import refuse_given
from dask_uat.command.reading import Source, level_or_surface
from dask_uat.command.reporting import warn
from dask_uat.cubes.geometry.request import lengths
from dask_uat.export import contours, frames, grids, plots
from dask_uat.export.destination import Destination
from dask_uat.maps.covariates import check_maps
from dask_uat.maps.regions import hull_of, is_hull, opened_mask
from dask_uat.maps.template import read_template
from dask_uat.maps.variables import OF_GRADIENT, Question
from dask_uat.models.protocol import Model
from dask_uat.samples import Samples
from dask_uat.surface.effects.chances import thresholds
from dask_uat.surface.measuring import check_minus

#: Given to ``--out``, .zarr is a model.
_GRID_SUFFIXES = set(grids.SUFFIXES) - {".zarr"}
#: The tables that a fit gives, and the flag that each needs.
_TABLES = {"suspects": "robust", "offsets": "group", "throws": "faults"}


@dataclass(frozen=True)
class Products:
    source: Source
    models: list[str]
    #: Each with the variable that it holds, or None for its default.
    grids: list[tuple[Destination, str | None]]
    pictures: list[Destination]
    overwrite: bool
    variable: str | None
    #: The arguments that grids and pictures share, and those that choose a grid's cells.
    view: dict[str, Any]
    cells: dict[str, Any]
    #: The files that ``view`` was read from.
    map_paths: list[str]
    question: Question
    relief: bool | None
    #: ``interval`` and ``base``, and the files of contours.
    steps: dict[str, Any]
    contours: list[Destination] = field(default_factory=list)
    #: By the name of their flag.
    tables: dict[str, Destination] = field(default_factory=dict)

    @classmethod
    def checked(cls, source: Source, flags: dict[str, Any]) -> "Products":
        """From the command's flags, if every path can be written."""
        cells = {name: flags[name] for name in ("spacing", "bounds", "align")}
        cells["spacing"] = None if cells["spacing"] == "auto" else cells["spacing"]
        view = {name: flags[name] for name in ("max_distance", "like", "mask", "invert_mask")}
        view["covariates"] = flags["covariate_maps"]
        view["minus"] = level_or_surface(flags["minus"], source.storage)
        view["mask"] = opened_mask(view["mask"], source.storage)
        if view["like"] is not None:
            view["like"] = read_template(view["like"], source.storage)
        question = Question(flags["above"], flags["below"], flags["mean_over"])
        variable = flags["variable"] or ("probability" if question.has_thresholds else None)
        shown = variable, view, cells, map_files(flags), question, flags["relief"]
        steps = {"interval": flags["interval"], "base": flags["base"] or 0.0}
        products = cls(source, [], [], [], flags["overwrite"], *shown, steps)
        error_maps = [] if flags["error_map"] is None else [flags["error_map"]]
        tables = {name: flags[name] for name in _TABLES if flags[name] is not None}
        require_apart([*flags["outs"], *error_maps, *tables.values()], source.storage)
        for name, path in tables.items():
            if not (flags | {"group": source.group})[_TABLES[name]]:
                raise ValueError(f"--{name} needs --{_TABLES[name]}. Give that, or leave it out.")
            products._check_file(path)
            products.tables[name] = frames.frame_destination(path, **products._options(path))
        for path in flags["outs"]:
            products._add(path, None if variable in plots.OF_MODEL else variable)
        for path in error_maps:
            products._add_grid(path, "std")
        if not products.contours:
            refuse_given(steps, "no --out is .gpkg, .geojson, .fgb or .shp")
        unused = ("max_distance", "like", "mask", "minus", *vars(question))
        for name in () if products.has_maps else unused:
            if flags[name] is not None:
                flag = name.replace("_", "-")
                warn(f"--{flag} is not kept in a model. Give it when the model is used.")
        if flags["covariate_maps"] and not products.has_maps:
            warn("--covariate-map is not kept in a model. Give it when the model is used.")
        return products

    @property
    def has_maps(self) -> bool:
        return bool(self.grids or self.pictures or self.contours)

    def check_for(self, samples: Any, period: Any, transform: str | None) -> None:
        """Refuse what these samples, or this table, could not give."""
        schema, spacing, bounds = samples.schema, self.cells["spacing"], self.cells["bounds"]
        if self.view["max_distance"] is not None:
            lengths(self.view["max_distance"], schema, "max_distance", zero=True, infinite=True)
        grids.check_surface_grids(self.grids, schema, None, None)
        if self.contours:
            contours.check_contours(
                schema, **self.steps, variable=self.variable, transform=transform
            )
        if self.view["minus"] is not None and self.has_maps:
            check_minus(schema, transform, self.view["minus"])
        if self.grids or self.contours or self.source.crs is not None:
            preview.check_crs(samples, bounds)
        is_of_model = self.variable in plots.OF_MODEL
        variables = self.question.variables(None if is_of_model else self.variable, schema)
        if self.variable == "effects":
            plots.require_covariates(schema)
        if self.question.has_thresholds:
            thresholds(self.question.above, self.question.below, schema.n_outputs)
        if transform == "angle" and any(each is not None for each in vars(self.question).values()):
            raise ValueError("--above, --below and --mean-over do not go with --transform angle.")
        if transform == "angle" and self.variable in OF_GRADIENT:
            raise ValueError(
                f"--variable {self.variable} does not go with --transform angle. Leave one out."
            )
        sheet = preview.checked_sheet(samples, bounds, period, self.view)
        if self.grids or self.contours or (self.pictures and not is_of_model):
            maps = sheet.with_covariates(self.view["covariates"], self.source.storage).covariates
            check_maps(maps, None, variables)
        if sheet.template is not None and schema.n_inputs == 2:
            box, sides = np.empty((2, 2)), np.empty(2)
            box[sheet.axes], sides[sheet.axes] = sheet.template.bounds, sheet.template.sides
            grids.check_surface_grids(self.grids, sheet.schema, box, sides)
        if not self.grids or spacing is None or sheet.template is not None:
            return
        lengths(spacing, schema, "spacing")
        extent = preview.extent_of(samples, bounds, period)
        try:
            grids.check_surface_grids(self.grids, schema, extent, spacing, self.question.mean_over)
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
        for name, table in self.tables.items():
            found = getattr(model, f"{name}_")
            frames.write_frame(frames.flat(found) if name == "offsets" else found, table)
            yield table.name
        view, cells = dict(self.view), self.cells
        if is_hull(view["mask"]) and self.has_maps:
            view["mask"] = hull_of(model)
        if view["like"] is not None and model.schema_.n_inputs == 2:
            # The spacing and the bounds were for the fit.
            cells = {}
        for grid, variable in self.grids:
            options = cells | view | self._options(grid.name) | vars(self.question)
            options |= {} if variable == "probability" else {"above": None, "below": None}
            grids.write_grid(model, grid.name, variable=variable, **options)
            yield grid.name
        for lines in self.contours:
            options = cells | view | self._options(lines.name) | self.steps
            contours.write_contours(model, lines.name, variable=self.variable, **options)
            yield lines.name
        for picture in self.pictures:
            options = view | self._options(picture.name) | vars(self.question)
            plots.plot_model(
                model, picture.name, variable=self.variable, relief=self.relief, **options
            )
            yield picture.name

    def _add(self, path: str, variable: str | None) -> None:
        suffix, storage = PurePosixPath(path).suffix.lower(), self.source.storage
        if suffix in _GRID_SUFFIXES:
            self._add_grid(path, variable)
        elif contours.are_contours(path):
            self._check_file(path)
            self.contours.append(contours.contour_destination(path, **self._options(path)))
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
        protect_inputs(path, *self.source.paths, *self.map_paths, storage=self.source.storage)
        require_writable_folder(path)

    def _options(self, path: str) -> dict[str, Any]:
        storage = options_for(path, self.source.storage)
        return {"overwrite": self.overwrite, "storage_options": storage}
