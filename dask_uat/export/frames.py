"""Write a small frame of figures as CSV or Parquet."""

import os
from typing import Any

from dask_uat.export.destination import Destination
from dask_uat.export.names import distinct
from dask_uat.export.row_formats import WRITERS, Rows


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
    import pyarrow as pa

    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    rows = Rows(table.schema, table.num_columns, len(table), max(len(table), 1), table.to_batches())
    with destination.draft() as draft:
        WRITERS[destination.suffix](rows, draft)
