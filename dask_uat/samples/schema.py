"""What the columns of a set of samples are."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Schema:
    """The inputs and outputs of a set of samples, which tables and models remember."""

    n_inputs: int
    #: Zero when there is no target, as for the queries of a prediction.
    n_outputs: int
    #: y was one-dimensional, so results have no output axis.
    flat_output: bool = True
    input_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None
    #: The positions of the inputs that are dates, held as seconds since 1970 in UTC.
    time_inputs: tuple[int, ...] = ()
    #: The coordinate system, as text that ``pyproj.CRS`` reads.
    crs: str | None = None
    #: One entry for each column, or none at all where no column has one.
    input_units: tuple[str | None, ...] = ()
    output_units: tuple[str | None, ...] = ()
    periods: tuple[float | None, ...] = ()
    #: The positions of the inputs that are parts of a date, and so whole numbers.
    date_parts: tuple[int, ...] = ()
    covariate_names: tuple[str, ...] = ()
    #: "number", "date" (in seconds, like an input) or "text", for each covariate.
    covariate_kinds: tuple[str, ...] = ()
    covariate_units: tuple[str | None, ...] = ()
    group_name: str | None = None
    #: If the first two inputs were projected to ``crs``, the columns that they came from...
    source_names: tuple[str, ...] = ()
    #: ...and the system of those, unless the files had several.
    source_crs: str | None = None
    #: The positions of X and Y by the layout of a grid, for when their names do not say.
    map_axes: tuple[int, ...] = field(default=(), compare=False)

    def input_unit(self, axis: int) -> str | None:
        return self.input_units[axis] if self.input_units else None

    def output_unit(self, output: int) -> str | None:
        return self.output_units[output] if self.output_units else None

    def period(self, axis: int) -> float | None:
        return self.periods[axis] if self.periods else None

    def refuse_effects(self, owner: str) -> None:
        """For whatever cannot use covariates or a group, and must not pass over them."""
        given = [f"covariates={list(self.covariate_names)}"] if self.covariate_names else []
        given += [f"group={self.group_name!r}"] if self.group_name else []
        if given:
            raise ValueError(
                f"These samples were opened with {' and '.join(given)}, which {owner} cannot use. "
                "Open them without, or fit a SurfaceRegressor to the samples themselves "
                "(`dask-uat surface`)."
            )

    @property
    def input_labels(self) -> tuple[str, ...]:
        """The inputs' names, or x0, x1, ... where they have none."""
        return self.input_names or tuple(f"x{axis}" for axis in range(self.n_inputs))

    @property
    def output_labels(self) -> tuple[str, ...]:
        """The outputs' names, or y0, y1, ... where they have none."""
        return self.output_names or tuple(f"y{output}" for output in range(self.n_outputs))
