"""Samples as a file or an array holds them, before ``where``, ``nodata`` and parts of dates."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Protocol, Self

import numpy as np

from dask_uat.samples.base import Samples, Unread
from dask_uat.samples.layout import Column, Roles, make_schema

#: A column's least and greatest value, in its own type; None if the file does not say.
Range = np.ndarray | None


class Screen(Protocol):
    """Judges some rows by a file's index alone. It pickles."""

    def unread(self, ranges: Sequence[Range], n_rows: int) -> Unread | None:
        """How to count rows that need not be read, given a range for each column; else None."""
        ...


class StoredSamples(Samples):
    def __init__(
        self, columns: Roles[Column], flat_output: bool = True, crs: str | None = None
    ) -> None:
        self.columns, self.weighted = columns, bool(columns.weights)
        self.schema = make_schema(columns, flat_output, crs)

    def screened(self, screen: Screen) -> "StoredSamples":
        """The same pieces, passing over the rows that an index rules out, if there is one."""
        return self

    @abstractmethod
    def queries(self, input_names: Sequence[str] | None = None) -> "StoredSamples": ...

    def _without_outputs(self) -> Self:
        queries = copy(self)
        StoredSamples.__init__(queries, self.columns.for_queries(), crs=self.schema.crs)
        return queries
