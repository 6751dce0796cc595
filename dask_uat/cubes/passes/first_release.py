"""Resume a checkpoint of the first release, but only where that release read the rows rightly.

It knew fewer marks of missing values, and misread some LAZ chunks and INT96 dates. Its stamps
differ from today's for any source that may have those, so the rows are looked through. To keep all
of that out of the readers, this module reaches inside them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.samples import Samples
from dask_uat.samples.arrays.base import Array, Box, grown, tiles
from dask_uat.samples.arrays.cf import DecodedArray
from dask_uat.samples.arrays.grid import GridSamples
from dask_uat.samples.arrays.rows import PIECE_ROWS, RowSamples
from dask_uat.samples.errors import reading
from dask_uat.samples.formats import las
from dask_uat.samples.formats.laz import Chunks
from dask_uat.samples.formats.table import IndexedReader, IndexedSamples, TableSamples
from dask_uat.samples.opened import OpenedSamples
from dask_uat.samples.refining import RefinedSamples
from dask_uat.samples.stamps import digest

_BATCH_ROWS = 2**17
#: It read INT96 dates as nanoseconds, which wrap around beyond so many microseconds.
_MOST_MICROSECONDS = 2**63 // 1000


def first_stamps(samples: Samples, runs: Sequence[range]) -> list[str]:
    """Its stamps of the runs that it read rightly. The others get stamps that it never wrote."""
    match samples:
        case OpenedSamples():
            return samples._stamps(runs, first_stamps)
        case RefinedSamples():
            return samples._with_options(first_stamps(samples._stored, runs))
        case GridSamples() | RowSamples():
            return samples._stamps(runs, _array_stamps)
        case IndexedSamples(_indexed=reader) if reader.is_revised:
            pairs = zip(runs, TableSamples.stamps(samples, runs), strict=True)
            with reading(reader.file.label):
                return [digest(stamp) if _misread(reader, run) else stamp for run, stamp in pairs]
    return samples.stamps(runs)


def lost_no_longitude(arrays: Mapping[str, np.ndarray]) -> bool:
    """It took the other convention's longitudes for outside. Its parts have no suspects."""
    is_old = "tally" in arrays and "suspects" not in arrays
    return not (is_old and Tally.from_array(arrays["tally"]).outside)


def _array_stamps(array: Array, regions: Sequence[Sequence[Box]]) -> list[str]:
    if not isinstance(array, DecodedArray) or array._coding.marks == array._implied:
        return array.stamps(regions)
    stored, coding, known = array._inner, array._coding, array._implied
    slab = grown(array.chunks or (1,) * len(array.shape), array.shape, PIECE_ROWS)

    def missed_marks(boxes: Sequence[Box]) -> bool:
        slabs = (read(some) for box in boxes for _, some in tiles(box, slab))
        return not all(
            np.array_equal(coding.missing(values, coding.marks), coding.missing(values, known))
            for values in slabs
        )

    with stored.reader() as read:
        pairs = zip(regions, stored.stamps(regions), strict=True)
        return [digest(stamp) if missed_marks(boxes) else stamp for boxes, stamp in pairs]


def _misread(reader: IndexedReader, run: range) -> bool:
    if isinstance(reader, las.LasReader):
        return _misread_points(reader, run)
    return any(
        (np.abs(values.view(np.int64))[~np.isnat(values)] > _MOST_MICROSECONDS).any()
        for batch in reader.read(run, _BATCH_ROWS)
        if isinstance(batch, list)
        for values in batch
        if values.dtype == "M8[us]"
    )


def _misread_points(reader: las.LasReader, run: range) -> bool:
    """It sought wrongly among chunks of varying size, and used withheld and missing values."""
    with las._open(reader.file, reader.names) as (cloud, stream):
        header, markers = cloud.header, las._no_data(cloud.header)
        if run.start and header.are_points_compressed and Chunks.vary(header):
            return True
        return any(
            las._withheld(points, header).any()
            or any((points.array[n] == markers[n]).any() for n in reader.names if n in markers)
            for points in reader._points(cloud, stream, run, las.PIECE_POINTS, None)
        )
