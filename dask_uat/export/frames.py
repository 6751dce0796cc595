"""Write a frame of figures as CSV or Parquet."""

import os
from typing import Any

from dask.base import is_dask_collection

from dask_uat.export.destination import Destination
from dask_uat.export.names import distinct

_GROUP_ROWS = 2**20


def frame_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    return Destination.checked(
        path,
        kind="table",
        suffixes=(".csv", ".parquet"),
        overwrite=overwrite,
        storage_options=storage_options,
    )


def flat(frame: Any) -> Any:
    """With any named index as its first columns, and ``figure_output`` for two levels of names."""
    ours = [name if isinstance(name, str) else "_".join(name[::-1]) for name in frame.columns]
    frame = frame.set_axis(ours, axis=1)
    if frame.index.names == [None]:
        return frame
    names = distinct([*ours, *frame.index.names])[len(ours) :]
    return frame.rename_axis(names).reset_index()


def write_frame(frame: Any, destination: Destination) -> None:
    """One of dask's is read a partition at a time."""
    import pyarrow as pa

    from dask_uat.export.row_formats import WRITERS, Rows

    def table(own: Any, schema: Any = None) -> Any:
        return pa.Table.from_pandas(own, schema, preserve_index=False).replace_schema_metadata()

    is_lazy = is_dask_collection(frame)
    schema = table(frame._meta if is_lazy else frame).schema
    parts = (each.compute() for each in frame.partitions) if is_lazy else [frame]
    batches = (batch for each in parts for batch in table(each, schema).to_batches())
    rows = Rows(schema, len(schema), 0, _GROUP_ROWS, batches)
    with destination.draft() as draft:
        WRITERS[destination.suffix](rows, draft)
