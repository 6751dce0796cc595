"""What the columns of a set of samples are."""

from dataclasses import dataclass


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

    @property
    def input_labels(self) -> tuple[str, ...]:
        """The inputs' names, or x0, x1, ... where they have none."""
        return self.input_names or tuple(f"x{axis}" for axis in range(self.n_inputs))

    @property
    def output_labels(self) -> tuple[str, ...]:
        """The outputs' names, or y0, y1, ... where they have none."""
        return self.output_names or tuple(f"y{output}" for output in range(self.n_outputs))
